"""Logistic regression and the additive model."""
