"""The scheduler, the service around it, metrics and alerts."""
