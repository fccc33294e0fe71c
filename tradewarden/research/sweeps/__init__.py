"""Sweeps: many backtests of one strategy on the real engine."""
