"""The journal, leases and queues, in memory, on SQLite or on Redis."""
