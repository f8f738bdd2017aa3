"""From a failure to a verdict: its class, its cause, and whether it may have applied."""
