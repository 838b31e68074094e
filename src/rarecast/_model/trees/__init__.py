"""Decision trees: their arrays, and two ways to score them."""
