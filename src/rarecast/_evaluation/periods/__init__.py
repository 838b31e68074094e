"""Results period by period: as a frame, and whether they hold up."""
