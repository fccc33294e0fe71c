"""Values, events, errors and small protocols that every other package shares."""
