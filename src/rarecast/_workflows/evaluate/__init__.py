"""Evaluate: saved models on labelled rows, any predictions, or a threshold for them."""
