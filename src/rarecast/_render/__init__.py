"""Charts, HTML and text. Nothing here computes a statistic."""
