"""A decoder for each engine: `recognises` says if an event is its own, and `read` reads it."""
