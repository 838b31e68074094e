"""From stored cells to numbers, categories, dates and times."""
