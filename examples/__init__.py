"""Workflows that use the router from outside, through its public contract alone."""
