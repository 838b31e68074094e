"""Maps from log-odds to probabilities."""
