"""Matplotlib drawings of the curves. One drawing serves both `Report.plot` and the page."""
