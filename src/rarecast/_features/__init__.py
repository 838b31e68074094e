"""From typed columns to the float matrix that models read."""
