"""A small table to save in each format, and the message that a faulty file gets."""

from datetime import datetime

import polars as pl
import pytest

from rarecast import DataError, read_table

ROWS = [
    [k, f"ward {k % 3}", k / 4 if k % 5 else None, datetime(2024, 1, k, 6)] for k in range(1, 9)
]

NAMES = ["bed", "ward", "dose", "seen"]

FRAME = pl.DataFrame(ROWS, NAMES, orient="row")


def failure(path):
    with pytest.raises(DataError) as caught:
        read_table(path)
    return str(caught.value).replace(str(path), "")
