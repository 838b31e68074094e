"""The features of a related table against their definitions, computed one row at a time."""

import math
from statistics import fmean

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from rarecast import scan_table
from rarecast._core.column import Column
from rarecast._core.label import Classes
from rarecast._core.runner import Threads, silent
from rarecast._history.live.related import RelatedIndex
from rarecast._history.rows import as_read
from rarecast._history.scoring import extend_for_scoring
from rarecast._history.spec import HistorySpec, RelatedSpec, UsualRows
from rarecast._history.statistics import HistoryFeature
from tests.history.test_index import NUMBER, numbered
from tests.history.test_statistics import AMOUNT, CARD, SCHEMA, SHOP, TIME, tables, windows
from tests.seams import set_limits

ORIGIN = -2.0


def spec_of(window):
    def of(statistic, column=None, level=None):
        return HistoryFeature.of(statistic, CARD, window, TIME, column, level=level, table="t")

    features = (
        *(of(name) for name in ("count", "recency")),
        *(of(name, AMOUNT) for name in ("sum", "mean", "min", "max", "last")),
        *(of(name, SHOP, "A1") for name in ("count", "recency", "fraction")),
        structs.replace(of("count"), name="pro rata", origin=ORIGIN),
    )
    shares = {feature.name: 0.0 for feature in features}
    usual = UsualRows(0, 0, 99, 99, 1, 0, 0, 0, 1, shares, {}, (1, 0, 1), (0, 0, 0), 1, (1, 0.5), 1)
    related = RelatedSpec("t", CARD, CARD, TIME, (), features, usual=usual)
    return HistorySpec(TIME, Column("y", "category"), None, related=(related,))


def as_table(rows, parts=1):
    table = scan_table(pl.DataFrame(rows, schema=SCHEMA), allow="history-short")
    pieces = (scan_table(pl.DataFrame(rows, schema=SCHEMA)[k::parts]) for k in range(parts))
    table.parts = tuple(piece.parts[0] for piece in pieces)
    return table


def computed(rows, others, window, parts=1):
    spec, table = spec_of(window), as_table(rows).with_related({"t": as_table(others, parts)})
    table, _ = extend_for_scoring(spec, [], Classes(0, 1), table, None, Threads(), silent)
    columns = [Column(feature.name, "number") for feature in spec.all_features]
    return pl.concat(b.frame for part in table.parts for b in part.batches(columns)).to_numpy()


def by_definition(row, others, window):
    if (now := row["t"]) is None or row["card"] is None:
        return [math.nan] * 11
    timed = [r for r in others if r["card"] == row["card"] and r["t"] is not None]
    past = [r for r in timed if now - window <= r["t"] < now]
    matching = [r for r in past if r["shop"] == "a1"]
    valued = [(r["t"], r["amount"]) for r in past if r["amount"] is not None]
    amounts = [amount for _, amount in valued]

    def since(rows):
        return now - max((r["t"] for r in rows), default=math.nan)

    return [
        len(past),
        since(past),
        sum(amounts),
        fmean(amounts or [math.nan]),
        min(amounts, default=math.nan),
        max(amounts, default=math.nan),
        fmean([amount for t, amount in valued if t == max(valued)[0]] or [math.nan]),
        len(matching),
        since(matching),
        len(matching) / len(past) if past else math.nan,
        len(past) * (window / (now - ORIGIN) if 0 < now - ORIGIN < window else 1),
    ]


@settings(max_examples=30)
@given(tables, tables, windows)
def test_a_table_and_a_record_get_the_defined_values(rows, others, window):
    found = computed(rows, others, window)
    np.testing.assert_allclose(found, [by_definition(r, others, window) for r in rows], rtol=1e-6)
    spec, half = spec_of(window), len(others) // 2
    stored = numbered(others[:half])
    index = RelatedIndex(spec, spec.related[0], stored.with_related({"t": stored}), NUMBER)
    for number, row in enumerate(others[half:], half + 1):
        index.rows.put(number, index.row(row))
    records = [as_read(row, TIME, [CARD], {}) for row in rows]
    np.testing.assert_array_equal([index.features_of_row(row) for row in records], found)


@settings(max_examples=20)
@given(tables, tables, tables, windows, st.integers(-2, 9))
def test_rows_at_or_after_a_rows_time_change_nothing(rows, others, more, window, now):
    rows = [rows[0] | {"t": float(now), "card": "a0"}, *rows]
    kept = [r for r in others if r["t"] is not None and r["t"] < now]
    added = [r | {"t": now + abs(r["t"] or 0)} for r in more]
    expected = computed(rows, others, window)[0]
    np.testing.assert_array_equal(computed(rows, [*added, *kept], window)[0], expected)


@settings(max_examples=15)
@given(tables, tables, windows, st.randoms())
def test_order_parts_buckets_and_batches_do_not_matter(rows, others, window, random):
    others = [r | {"amount": r["amount"] and 10 ** random.uniform(-6, 12)} for r in others]
    expected, cut = computed(rows, others, window), random.randrange(len(rows))
    with pytest.MonkeyPatch.context() as patch:
        set_limits(patch, history_task_rows=11)
        found = computed(rows[cut:][::-1], random.sample(others, len(others)), window, parts=3)
    np.testing.assert_array_equal(found[::-1], expected[cut:])
