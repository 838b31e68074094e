"""A model in use, period by period: its figures, what changed, when, and the remedy."""
