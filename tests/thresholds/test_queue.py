"""The queue's order, ranks and counts, against a row-by-row reference."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest

from rarecast import UsageError, scan_table
from rarecast._core.column import Column
from rarecast._core.time.duration import Duration
from rarecast._metrics.scores import Scored
from rarecast._policies import ranks as queue_ranks
from rarecast._policies.order import candidates
from rarecast._policies.policy import Setting
from rarecast._policies.queue import Queue
from rarecast._policies.tally import QueueTally
from rarecast._thresholds.rules import parse_rule
from tests.queues import counts_by_period, ranks_of


def drawn(seed, rule):
    """Return rows with many tied scores and some missing values, and the rule's columns."""
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(1, 300))
    frame = pl.DataFrame(
        {
            "day": pl.Series(rng.choice(["a", "b", "c", None], rows).tolist(), dtype=pl.String),
            "card": pl.Series(rng.choice([*"pqrstuvw", None], rows).tolist(), dtype=pl.String),
            "p": rng.integers(0, 12, rows) / 11,
            "y": rng.random(rows) < 0.15,
        }
    )
    queue = Queue.of(parse_rule(rule), Setting(scan_table(frame)))
    period = frame["day"] if queue.period else [0] * rows
    entity = frame["card"] if queue.entity else [None] * rows
    pieces = np.array_split(np.arange(rows), rng.integers(1, min(rows, 6) + 1))
    return frame, queue, period, entity, pieces


RULES = ["top=5", "top=5,per=day", "top=3,one_per=card", "top=4,per=day,one_per=card"]


@pytest.mark.parametrize("in_memory", [1_000_000, 40])
@pytest.mark.parametrize("rule", RULES)
def test_ranks_match_the_reference_in_memory_and_on_disk(rule, in_memory, monkeypatch):
    monkeypatch.setattr(queue_ranks, "MAX_ROWS_IN_MEMORY", in_memory)
    for seed in range(10):
        frame, queue, period, entity, pieces = drawn(seed, rule)
        frame = frame.with_columns(pl.col("p") - 6 / 11)  # an expected saving may be negative
        batches = (
            candidates(rows, *queue.keys(frame[rows], len(rows)), frame["p"][rows].to_numpy())
            for rows in pieces
        )
        expected = [rank or 0 for rank in ranks_of(frame["p"], period, entity)]
        assert queue_ranks.queue_ranks(batches).tolist() == expected


def tally_of(queue, frame, rows):
    scored = Scored(frame["p"][rows].to_numpy(), frame["y"][rows].to_numpy())
    return QueueTally.of(queue, frame[rows], rows, scored)


@pytest.mark.parametrize("rule", RULES)
def test_merged_tallies_count_as_the_reference_does(rule):
    for seed in range(10):
        frame, queue, period, entity, pieces = drawn(seed, rule)
        tally = QueueTally.merge([tally_of(queue, frame, rows) for rows in pieces[::-1]])
        expected = counts_by_period(frame["p"], frame["y"], period, entity, queue.size)
        if None in expected:  # rows with no period get no place
            expected[None] = (0, 0, expected[None][0] + expected[None][2])
        overall = [each.estimate for each in tally.flags().estimates(("tp", "fp", "fn"), 0.95)]
        assert overall == np.sum(list(expected.values()), axis=0).tolist()
        if timeline := tally.timeline({"model": tally}, 0.95):
            found = {p.start: tuple(e.estimate for e in p.estimates[:3]) for p in timeline.periods}
            assert found == expected


def test_one_periods_precision_has_the_exact_binomial_interval():
    frame, queue, period, entity, _ = drawn(0, "top=6,per=day,one_per=card")
    tally = tally_of(queue, frame, np.arange(frame.height))
    timeline = tally.timeline({"model": tally}, 0.95)
    tp, fp, _ = counts_by_period(frame["p"], frame["y"], period, entity, 6)["a"]
    precision = next(e for e in timeline.periods[0].estimates if e.metric == "precision")
    assert (precision.lower, precision.upper) == pytest.approx(
        binomtest(tp, tp + fp).proportion_ci()
    )


@pytest.mark.parametrize("every", ["6h", "1d", "3d", "1w", "2w", "1mo", "1q", "1y"])
def test_periods_start_where_polars_truncates(every):
    seconds = np.random.default_rng(0).integers(-(10**9), 10**9, 500).tolist()
    times = pl.Series([datetime(1990, 1, 1) + timedelta(seconds=each) for each in seconds])
    instants = times.to_physical().cast(pl.Float64).to_numpy()
    starts = Duration(every).period_start(instants, Column("t", "date"))
    assert starts.tolist() == times.dt.truncate(every).to_physical().to_list()


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        ("top=1e2", "top=100"),
        (" One-Per = card , TOP=100, per=1D", "top=100,per=1d,one_per=card"),
        ("top=5,per=Branch, region", "top=5,per=Branch, region"),
    ],
)
def test_the_rule_has_a_canonical_form(written, canonical):
    assert str(parse_rule(written)) == canonical
    assert parse_rule(canonical) == parse_rule(written)


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("per=1d", "top is missing"),
        ("top=0", "1 or more"),
        ("top=2.5", "whole number"),
        ("top=100%", "max_flag_rate"),
        ("top=5,per=", "per needs"),
        ("top=5,one_per=", "one_per needs"),
        ("top=5,min_recall=0.9", "one rule at a time"),
    ],
)
def test_a_mistake_gets_its_cause(written, cause):
    with pytest.raises(UsageError, match=cause):
        parse_rule(written)


@pytest.mark.parametrize(
    ("per", "time", "cause"),
    [
        ("1d", None, "no time column"),
        ("1d", Column("t", "number"), "holds numbers"),
        ("7", Column("t", "date"), "holds dates"),
        ("1mo2d", Column("t", "date"), "mixes months"),
    ],
)
def test_a_duration_must_suit_the_time_column(per, time, cause):
    with pytest.raises(UsageError, match=cause):
        parse_rule(f"top=5,per={per}").measured_on(time)
