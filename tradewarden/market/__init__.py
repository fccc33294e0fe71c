"""Calendar, bars, their sources, the as-of view and indicators."""
