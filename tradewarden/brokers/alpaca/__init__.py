"""The Alpaca adapter. Its statuses, leg ids and errors go no further than this package."""
