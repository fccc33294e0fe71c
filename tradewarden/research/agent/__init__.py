"""The research agent: its router, tools, durable runs and workers."""
