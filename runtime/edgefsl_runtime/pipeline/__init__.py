"""From frames to predictions and events."""
