"""One source for each kind of file or frame."""
