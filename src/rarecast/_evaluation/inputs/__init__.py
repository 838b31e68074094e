"""Converting and validating the labels, scores and weights that a caller gives."""
