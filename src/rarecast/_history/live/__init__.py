"""History for a service: earlier rows in memory, which grow as records and labels arrive."""
