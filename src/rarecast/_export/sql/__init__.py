"""A graph as one SQL query."""
