"""Reports on the register. The database does the counting, so intake is not held up."""
