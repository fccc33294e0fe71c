"""Model clients, the tool loop, tools, budgets, replay, traces and memory."""
