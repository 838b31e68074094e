"""The catalogue of findings: the code, level and words of each, by topic, and what they imply."""
