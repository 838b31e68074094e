"""Lengths of time, time zones, and the span of a column's times."""
