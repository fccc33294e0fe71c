"""Factors: an expression over bars, ranked across symbols and traded at the next open."""
