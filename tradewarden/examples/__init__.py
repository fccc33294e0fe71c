"""Strategies that run by name."""
