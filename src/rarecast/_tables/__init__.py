"""Reading and writing tables.

``table.open_table`` is the entry point. ``formats/`` gives each file's cells as they are stored,
and ``parsing/`` converts them to numbers, categories, dates and times. To add a file format, see
``formats/source.py``. To add a column kind, see ``parsing/kinds.py``.
"""
