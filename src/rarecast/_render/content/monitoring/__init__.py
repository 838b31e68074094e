"""The content of a monitoring report."""
