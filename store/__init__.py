"""All the SQL: deduplication keys, cases, history, timers, source positions and the outbox."""
