"""Judging finished models on labelled rows."""
