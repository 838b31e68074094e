"""Related tables: joined by a key, or looked back on as of each row's time."""
