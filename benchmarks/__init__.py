"""Speed measurements. They run on loopback, and never as part of the tests."""
