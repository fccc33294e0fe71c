"""The simulated-time driver and its result files."""
