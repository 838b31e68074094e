"""Threshold rules, and the search for the threshold that each one asks for."""
