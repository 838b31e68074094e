"""The service's store of records, decisions, labels and related rows, in SQLite or PostgreSQL."""
