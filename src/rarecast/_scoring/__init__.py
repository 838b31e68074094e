"""Running a model over a table: on threads, or part by part on a cluster."""
