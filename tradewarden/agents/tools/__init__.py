"""The tools that models call: the registry, the built-in ones and the user's own."""
