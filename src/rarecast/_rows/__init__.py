"""A table whose roles are settled, and its rows with their targets and scores."""
