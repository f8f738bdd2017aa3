"""Every decision the router makes. Pure: no I/O, and the clock is passed in."""
