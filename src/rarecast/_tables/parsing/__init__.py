"""Converting stored cells to numbers, categories, dates and times.

``column_stats`` summarises a column, ``kinds`` chooses its kind from that summary, and ``reader``
converts it. ``cells`` does the same conversion for a single value.
"""
