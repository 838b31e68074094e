"""A category's levels in training: which spellings are one level, and which levels are kept."""
