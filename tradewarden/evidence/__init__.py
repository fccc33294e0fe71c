"""Point-in-time news, filings, macro series, SQL and the manual."""
