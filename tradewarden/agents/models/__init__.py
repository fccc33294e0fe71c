"""Model providers: their table, their two wire formats, their prices and the client."""
