"""One attempt to tell an owner something, on one channel. The way in is `delivery.py`."""
