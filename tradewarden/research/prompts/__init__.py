"""Versioned prompts: those that ship, saving and restoring, and comparing two."""
