"""History features of labels that have their own times, against a count row by row."""

import math

import numpy as np
import polars as pl
from hypothesis import given, settings
from msgspec import structs

from rarecast import scan_table
from rarecast._core.column import Column, LabelColumns
from rarecast._core.label import Classes
from rarecast._core.runner import Threads, silent
from rarecast._history.live.entities import EntityIndex
from rarecast._history.scoring import extend_for_scoring
from tests.history.test_index import NUMBER, numbered, one_by_one
from tests.history.test_statistics import INPUTS, SCHEMA, spec_of, tables, windows

LABELS = LabelColumns(Column("came", "number"), blocked=Column("blocked", "category"))


def with_label_times(rows):
    timed = [row for row in rows if row["t"] is not None] or [rows[0] | {"t": 0.0}]
    return [
        row
        | {"came": row["t"] + row["id"] % 4 if row["y"] else None, "blocked": row["id"] % 5 == 0}
        for row in timed
    ]


def spec(window):
    every = spec_of(window, None)
    features = tuple(feature for feature in every.features if feature.reads == "labels")
    return structs.replace(every, features=features, labels=LABELS)


def as_table(rows):
    frame = pl.DataFrame(rows, schema=SCHEMA | {"came": float, "blocked": bool})
    return scan_table(frame, allow="history-short")


def computed(rows, window, history=None):
    tables = as_table(rows), history and as_table(history)
    table, _ = extend_for_scoring(spec(window), INPUTS, Classes(0, 1), *tables, Threads(), silent)
    columns = [Column(feature.name, "number") for feature in spec(window).features]
    return pl.concat(b.frame for part in table.parts for b in part.batches(columns)).to_numpy()


def by_definition(row, rows, window):
    if row["card"] is None:
        return [math.nan] * 3
    now = row["t"]
    own = [r for r in rows if r["card"] == row["card"] and not r["blocked"] and r["t"] < now]
    reports = [r["came"] for r in own if r["y"] and now - window <= r["came"] < now]
    rate = (len(reports) + 0.5) / (sum(r["t"] >= now - window for r in own) + 2)
    if not reports:
        return [rate, math.nan, math.nan]
    return [rate, now - max(reports), sum(r["t"] > max(reports) for r in own)]


@settings(max_examples=30)
@given(tables.map(with_label_times), windows)
def test_an_event_counts_from_its_report(rows, window):
    expected = [by_definition(row, rows, window) for row in rows]
    np.testing.assert_allclose(computed(rows, window), expected, rtol=1e-6)
    stored = numbered(rows, SCHEMA | {"came": float, "blocked": bool})
    index = EntityIndex(spec(window), INPUTS, Classes(0, 1), stored, NUMBER)
    np.testing.assert_array_equal(one_by_one(index, rows), computed(rows, window))


@settings(max_examples=15)
@given(tables.map(with_label_times), windows)
def test_a_label_that_has_not_come_changes_no_feature(rows, window):
    now, whole = rows[0]["t"], computed(rows, window)
    as_then = [r | {"y": None, "came": None} if r["y"] and r["came"] >= now else r for r in rows]
    earlier = [row["t"] <= now for row in rows]
    np.testing.assert_array_equal(computed(as_then, window)[earlier], whole[earlier])


def test_a_report_in_the_data_replaces_an_older_copy_in_the_history():
    first = {"t": 0.0, "card": "a", "amount": 1.0, "shop": "s", "id": 0.0, "blocked": False}
    rows = [first | {"y": 1, "came": 1.0}, first | {"t": 2.0, "id": 1.0, "y": 0, "came": None}]
    stale = [first | {"y": 0, "came": None}]
    np.testing.assert_array_equal(computed(rows, 3.0, stale), computed(rows, 3.0))
