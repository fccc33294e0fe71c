"""Settings, and the wiring of a run from them."""
