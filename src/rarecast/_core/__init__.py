"""Vocabulary that every stage shares."""
