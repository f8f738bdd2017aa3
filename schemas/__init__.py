"""The public contract: events, packets, headers, topics and the policy file."""
