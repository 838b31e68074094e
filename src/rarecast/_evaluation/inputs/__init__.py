"""From a caller's arrays or columns to checked labels, scores and weights."""
