"""Histories that overlap or are in another unit, and rows to score with a mistyped time."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import rarecast
from rarecast import DataError, DataWarning
from tests.seams import scorer_of

TIME = pl.col("timestamp")
pytestmark = pytest.mark.usefixtures("few_resamples")


def scores(model, data, history, **options):
    return model.predict_proba(data, history=history, **options)[:, 1]


@pytest.fixture(scope="module")
def day(later):
    return later.filter(TIME.min() + timedelta(1) > TIME)


@pytest.fixture(scope="module")
def overlapping(earlier):
    """Three exports, of which the older ones have no labels yet for their last rows."""
    return pl.concat([earlier[:-300], earlier[-4000:].with_columns(fraud=None), earlier[-5000:]])


def test_rows_of_overlapping_exports_count_once(model, earlier, day, overlapping):
    expected = scores(model, day, earlier)
    np.testing.assert_array_equal(scores(model, day, overlapping), expected)
    np.testing.assert_array_equal(scores(model, day[:1], overlapping), expected[:1])
    whole = pl.concat([overlapping, day, day])
    for history in (whole, whole.clone(), pl.concat([earlier, day])):
        np.testing.assert_array_equal(scores(model, whole, history)[-len(day) :], expected)


def test_a_burst_of_equal_rows_counts_in_full(model, earlier, day):
    row = day[:1]
    past = row.with_columns(TIME - timedelta(minutes=5), amount=pl.lit(500.0))
    once, often = (pl.concat([earlier, *[past] * n], how="vertical_relaxed") for n in (1, 50))
    assert scores(model, row, once) != scores(model, row, often)


def test_rows_that_repeated_in_training_all_count(earlier, options):
    twice = pl.concat([earlier[:12000]] * 2)
    assert rarecast.train(twice, "fraud", **options)._model.history.repeats_rows


@pytest.mark.parametrize("factor", [100, 0.001])
def test_a_history_in_another_unit_is_refused(model, earlier, day, factor):
    other = pl.col("amount") * factor
    pairs = [(rows, earlier.with_columns(other)) for rows in (day, day[:1])]
    for rows, history in [*pairs, (day.with_columns(other), earlier)]:
        with pytest.raises(DataError, match='"amount"') as caught:
            scores(model, rows, history)
        assert caught.value.code == "mixed-units"
    assert len(scores(model, *pairs[1], allow="mixed-units")) == 1


def test_the_largest_payments_are_not_in_another_unit(model, payments, later):
    assert len(scores(model, later.top_k(25, by="amount"), payments)) == 25


def test_the_service_judges_its_history_likewise(model, earlier, day, overlapping):
    def scorer(history):
        return scorer_of(model, history)

    record = day[:1].with_columns(TIME.cast(pl.String)).to_dicts()
    [answer] = scorer(overlapping).score(record, 0, None)
    assert answer.probability == pytest.approx(scores(model, day[:1], earlier)[0])
    with pytest.raises(DataError, match="another unit"):
        scorer(earlier.with_columns(pl.col("amount") * 100))
    in_cents = day.with_columns(TIME.cast(pl.String), pl.col("amount") * 100).to_dicts()
    with pytest.raises(DataError, match="another unit"):
        scorer(earlier).score(in_cents, 0, None)


def test_only_a_row_that_is_days_ahead_has_no_score(model, earlier, day):
    rows = pl.concat([day, day[:1].with_columns(TIME + timedelta(6))])
    with pytest.warns(DataWarning, match="far from all others"):
        found = model.predict_table(rows, history=earlier)["probability"]
    assert found[-1] is None
    np.testing.assert_array_equal(found[:-1], scores(model, day, earlier))
    with pytest.raises(DataError) as caught:
        model.predict_table(day.with_columns(TIME + timedelta(6)), history=earlier)
    assert caught.value.code == "history-short"


@pytest.mark.parametrize("blank", [0.0, None])
def test_a_history_with_a_quarter_of_a_column_blank_is_refused(model, earlier, day, options, blank):
    def blanked(one_in):
        is_blank = pl.int_range(pl.len()) % one_in == 0
        return earlier.with_columns(amount=pl.when(is_blank).then(blank).otherwise("amount"))

    with pytest.raises(DataError, match='"amount" in many recent rows') as caught:
        scores(model, day, blanked(4))
    assert caught.value.code == "history-short"
    assert len(scores(model, day, blanked(50))) == len(day)
    used_to_blanks = rarecast.train(blanked(4), "fraud", **options)
    assert len(scores(used_to_blanks, day, blanked(4))) == len(day)


@pytest.mark.parametrize("one_in", [1, 4])
def test_rows_copied_a_little_later_are_refused(earlier, options, one_in):
    copies = earlier.gather_every(one_in)
    lag = pl.duration(seconds=pl.int_range(pl.len()) % 50 + 1)
    table = pl.concat([earlier, copies.with_columns(TIME + lag)])
    with pytest.raises(DataError, match="from just before them") as caught:
        rarecast.train(table, "fraud", **options | {"label_delay": 0})
    assert caught.value.code == "duplicate-rows"


def test_bursts_of_events_are_no_copies(earlier, options):
    tests = [
        earlier.filter(pl.col("fraud") == 1).with_columns(TIME + timedelta(seconds=n))
        for n in (2, 4)
    ]
    retries = earlier.gather_every(40).with_columns(TIME + timedelta(seconds=9))
    table = pl.concat([earlier, *tests, retries])
    model = rarecast.train(table, "fraud", **options | {"label_delay": 0})
    assert model._model.history.uses_labels
