"""Evaluate: saved models on labelled rows, or any predictions."""
