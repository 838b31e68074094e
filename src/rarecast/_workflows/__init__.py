"""One file for each use case. The command line and the Python interface both call these."""
