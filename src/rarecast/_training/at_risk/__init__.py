"""Rows that were not watched equally long, as weighted rows of the binary core."""
