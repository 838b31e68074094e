"""The steps that give a training table its features: text, history, and derived ones."""
