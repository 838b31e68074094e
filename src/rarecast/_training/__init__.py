"""Training as passes over a table's parts: split, sample, bag, blend, calibrate."""
