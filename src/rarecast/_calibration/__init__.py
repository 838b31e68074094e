"""Calibration, and the correction of probabilities for under-sampling or a new event rate."""
