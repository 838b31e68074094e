"""Decision rules and the search for their thresholds."""
