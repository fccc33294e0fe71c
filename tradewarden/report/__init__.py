"""Statistics, decision stories and the tear sheet."""
