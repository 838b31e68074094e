"""Policies: how a threshold rule turns the probabilities of one table into decisions."""
