"""The history features against their definitions, computed one row at a time."""

import math
from statistics import fmean

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rarecast import scan_table
from rarecast._core.column import Column
from rarecast._core.label import Classes
from rarecast._core.runner import Threads, silent
from rarecast._history.scoring import extend_for_scoring
from rarecast._history.spec import HistorySpec
from rarecast._history.statistics import STATISTICS, HistoryFeature
from tests.seams import set_limits

TIME, CARD = Column("t", "number"), Column("card", "category")
AMOUNT, SHOP = Column("amount", "number"), Column("shop", "category")
INPUTS = [TIME, CARD, AMOUNT, SHOP, Column("id", "number")]
SCHEMA = {"t": float, "card": str, "amount": float, "shop": str, "y": int, "id": float}


def random_rows(seed):
    """Return rows with many ties and gaps. Their names differ only in the last letters."""
    rng = np.random.default_rng(seed)
    choices = {
        "t": [None, *map(float, range(-4, 10))],
        "card": ["a0", "a0", "a1", "a2", "a3", None],
        "amount": [None, None, *(n / 4 for n in range(-3, 9))],
        "shop": ["a0", "a1", "a2", "a3", None],
        "y": [0, 1, None],
    }
    return [
        {name: values[rng.integers(len(values))] for name, values in choices.items()} | {"id": k}
        for k in range(rng.integers(1, 50))
    ]


tables = st.integers(0, 10**6).map(random_rows)
windows, delays = st.sampled_from([1.0, 3.0, 50.0]), st.sampled_from([0.0, 1.0, 2.5])


def spec_of(window, delay):
    features = tuple(
        HistoryFeature.of(
            name,
            CARD,
            window,
            TIME,
            {"number": AMOUNT, "category": SHOP}.get(
                statistic.reads, SHOP if name == "fraction" else None
            ),
            window / 2,
            (0.5, 2.0),
            "A1" if name == "fraction" else None,
        )
        for name, statistic in STATISTICS.items()
    )
    return HistorySpec(TIME, Column("y", "category"), delay, features)


def as_table(rows):
    """Open some rows, which are too ragged to pass for a sound history."""
    return scan_table(pl.DataFrame(rows, schema=SCHEMA), allow="history-short")


def computed(rows, window, delay, history=None):
    """Return each row's features, in the order of STATISTICS."""
    spec = spec_of(window, delay)
    table, earlier = (None if each is None else as_table(each) for each in (rows, history))
    table, _ = extend_for_scoring(spec, INPUTS, Classes(0, 1), table, earlier, Threads(), silent)
    columns = [Column(feature.name, "number") for feature in spec.features]
    return pl.concat(b.frame for part in table.parts for b in part.batches(columns)).to_numpy()


def by_definition(row, rows, window, delay):
    now, own = row["t"], row["amount"] if row["amount"] is not None else math.nan
    if now is None or row["card"] is None:
        return [math.nan] * len(STATISTICS)
    earlier = [r for r in rows if r["card"] == row["card"] and r["t"] is not None and r["t"] < now]
    past = [r for r in earlier if r["t"] >= now - window]
    last_time = max((r["t"] for r in past), default=math.nan)
    last = [r for r in past if r["t"] == last_time]
    known = [r for r in earlier if r["y"] is not None and 0 <= now - delay - r["t"] <= window]
    last_event = max((r["t"] for r in known if r["y"]), default=math.nan)

    def mean(values):
        present = [value for value in values if value is not None]
        return fmean(present) if present else math.nan

    typical, shop = mean(r["amount"] for r in past), row["shop"]
    recent = mean(r["amount"] for r in past if r["t"] >= now - window / 2)
    amounts = [(r["t"], r["amount"]) for r in past if r["amount"] is not None]
    values = {
        "fraction": mean(r["shop"] == "a1" for r in past),
        "min": min((amount for _, amount in amounts), default=math.nan),
        "max": max((amount for _, amount in amounts), default=math.nan),
        "last": mean(amount for t, amount in amounts if t == max(amounts)[0]),
        "count": len(past),
        "recency": now - last_time,
        "sum": sum(r["amount"] or 0 for r in past),
        "mean": typical,
        "ratio": own / typical if typical else math.nan,
        "deviation": own - typical,
        "trend": recent / typical if typical else math.nan,
        "change": own - mean(r["amount"] for r in last),
        "share": mean(r["shop"] == shop for r in past),
        "changed": all(r["shop"] != shop for r in last) if last else math.nan,
        "event_rate": (sum(r["y"] for r in known) + 0.5) / (len(known) + 2),
        "event_recency": now - last_event,
        "rows_since_event": sum(r["t"] > last_event for r in known) + 0 * last_event,
    }
    return [float(values[name]) for name in STATISTICS]


@given(tables, windows, delays)
def test_every_statistic_equals_its_definition(rows, window, delay):
    expected = [by_definition(row, rows, window, delay) for row in rows]
    np.testing.assert_allclose(computed(rows, window, delay), expected, rtol=1e-6)


@given(tables, tables, windows, delays, st.integers(-2, 9))
def test_later_rows_rows_of_the_same_time_and_young_labels_change_nothing(
    rows, others, window, delay, now
):
    row = {"t": float(now), "card": "a0", "amount": 2.0, "shop": "a0", "y": 1, "id": -1}
    changed = [
        r | {"y": 1 - (r["y"] or 0)} if r["t"] is not None and r["t"] > now - delay else r
        for r in rows
    ]
    changed += [r | {"t": now + abs(r["t"] or 0)} for r in others]
    expected = computed([row, *rows], window, delay)[0]
    np.testing.assert_array_equal(computed([row | {"y": 0}, *changed], window, delay)[0], expected)


@given(tables, windows, delays, st.randoms())
def test_order_and_the_number_of_tasks_do_not_matter(rows, window, delay, random):
    rows = [
        r | {"amount": r["amount"] and r["amount"] * 10 ** random.uniform(-6, 12)} for r in rows
    ]
    order = random.sample(range(len(rows)), len(rows))
    expected = computed(rows, window, delay)[order]
    with pytest.MonkeyPatch.context() as patch:
        set_limits(patch, history_task_rows=11)
        np.testing.assert_array_equal(computed([rows[k] for k in order], window, delay), expected)


@given(tables, windows, delays, st.randoms())
def test_rows_get_the_same_features_however_they_are_shared_with_history(
    rows, window, delay, random
):
    sides = [random.choice(["data", "history", "both", "both, unlabelled"]) for _ in rows]
    wanted = [k for k, side in enumerate(sides) if side != "history"]
    data = [rows[k] | {"y": None} if sides[k] == "both, unlabelled" else rows[k] for k in wanted]
    history = [row for row, side in zip(rows, sides, strict=True) if side != "data"]
    expected = computed(rows, window, delay)[wanted]
    np.testing.assert_array_equal(computed(data, window, delay, history), expected)


def test_pairs_of_entity_and_category_are_never_confused():
    pairs = np.random.default_rng(0).integers(0, 60, (3000, 2))
    rows = [
        {"t": float(k), "card": f"C{a:05}", "amount": 1.0, "shop": f"T{b:04}", "y": 0, "id": k}
        for k, (a, b) in enumerate(pairs)
    ]
    is_repeat = ~pl.DataFrame(pairs).select(pl.struct(pl.all()).is_first_distinct()).to_series()
    share = computed(rows, 5000.0, 0.0)[:, list(STATISTICS).index("share")]
    np.testing.assert_array_equal(share > 0, is_repeat)


def test_equal_rows_within_one_table_all_count():
    twin = {"t": 1.0, "card": "a", "amount": 1.0, "shop": "a", "y": 0, "id": 0}
    later = twin | {"t": 2.0}
    counts = computed([twin, later], 9.0, 0.0, history=[twin, twin, twin])[:, 0]
    assert counts.tolist() == [0, 3]
