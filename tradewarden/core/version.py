"""The version of this release, and of the results folder that it writes."""

__version__ = "0.1.0"
RESULTS_FORMAT = 1
