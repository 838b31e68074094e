"""Checks on a training table for what would make its figures false."""
