"""Segments: their rows, their calibration, and the disparities between them."""
