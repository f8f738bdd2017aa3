"""From bytes, as people really send them, to events."""
