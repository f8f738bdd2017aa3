"""What people are not shown of a case, and how it comes back when they correct a payload."""
