"""Gradient-boosted trees, fitted here or imported."""
