"""What the router is compared with. Each prints a line when it starts to read."""
