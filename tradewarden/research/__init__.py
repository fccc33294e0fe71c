"""Factors, sweeps, the experiment log and durable research runs."""
