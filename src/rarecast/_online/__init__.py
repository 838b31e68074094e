"""Scoring records as they arrive, and keeping them, their answers and their labels in a store."""
