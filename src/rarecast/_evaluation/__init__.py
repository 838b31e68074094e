"""Evaluating predictions: estimates, intervals, curves and findings."""
