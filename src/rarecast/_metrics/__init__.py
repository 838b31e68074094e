"""The metrics as computations on arrays, each with its influence function."""
