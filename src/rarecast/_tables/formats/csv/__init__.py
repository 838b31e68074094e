"""CSV and other delimited text. ``file.py`` has the source, and the other modules serve it."""
