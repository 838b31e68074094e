"""From a labelled table to a profile, a split and a sample of its rows."""
