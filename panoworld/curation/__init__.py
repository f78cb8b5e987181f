"""From a recorded flight to level, evenly spaced clips."""
