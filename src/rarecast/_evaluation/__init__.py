"""Estimates, intervals, curves and findings."""
