"""Reading and writing tables.

``table.open_table`` is the entry point. ``formats/`` gives each file's cells as they are stored,
and ``parsing/`` converts them to numbers, categories, dates and times.
"""
