"""The service: its intake, timer and publisher loops, and what it tells operators."""
