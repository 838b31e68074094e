"""One ``Source`` subclass for each file format or frame. ``source.py`` says how to add one."""
