"""The figures of rows that were not watched equally long."""
