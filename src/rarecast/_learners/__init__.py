"""Fitting one model and reducing it to plain arrays."""
