"""Exposures and durations as they come: with codes, leaks, staggered starts and respelt labels."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import rarecast
from rarecast import DataError, UsageError
from tests.synthetic import estimate
from tests.times_at_risk import FOLLOW_UP, claims, machines

QUICK = {"learner": "logistic", "n_jobs": 1}


def with_cells(table, name, rows, value):
    values = table[name].to_numpy().copy()
    values[rows] = value
    return table.with_columns(pl.Series(name, values))


def staggered(rows, seed=0):
    """Return machines that started over four years, as a table drawn at their end shows them."""
    table, risk = machines(rows, seed, follows=0)
    start = np.random.default_rng(seed).integers(0, 1460, rows)
    age = pl.Series(1461.0 - start)
    return table.with_columns(
        start=pl.Series(np.datetime64("2020-01-01") + start),
        days=pl.min_horizontal(pl.col("days").ceil(), age),
        status=pl.when(pl.col("days") < age).then("status").otherwise(pl.lit("running")),
    ), risk


@pytest.fixture(scope="module")
def policies():
    table, _ = claims(8000, base=0.2)
    return table.with_columns(day=pl.int_range(pl.len()) // 20)


@pytest.fixture(scope="module")
def of_counts(policies):
    return rarecast.train(policies, "claims", exposure="years", time="day", **QUICK)


@pytest.fixture(scope="module")
def of_machines():
    return rarecast.train(staggered(12_000)[0], "status", time="start", **FOLLOW_UP, **QUICK)


@pytest.mark.parametrize(("column", "code"), [("years", 9999), ("claims", 999)])
def test_a_code_among_the_exposures_or_counts_is_refused(policies, of_counts, column, code):
    table = with_cells(policies, column, [5, 700], code)
    message = f'column "{column}": the .* of 2 rows is {code:,} or more'
    with pytest.raises(DataError, match=message):
        rarecast.train(table, "claims", exposure="years", **QUICK)
    with pytest.raises(DataError, match=f'"{column}".* 2 '):
        of_counts.retune(table)


def test_a_yes_or_no_with_very_unequal_exposures_gives_the_true_rate():
    random = np.random.default_rng(0)
    x, years = random.normal(size=30_000), random.lognormal(0, 2, 30_000)
    rate = np.exp(0.8 * x - 4)
    table = pl.DataFrame({"x": x, "years": years, "any": random.poisson(rate * years) > 0})
    predicted = rarecast.train(table, "any", exposure="years", **QUICK).predict_table(table)["rate"]
    for rows in np.array_split(years.argsort(), 3):
        assert predicted.to_numpy()[rows].sum() / rate[rows].sum() == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("spread", [0.5, 1.5])
def test_an_exposure_that_ends_at_the_event_is_refused(spread):
    random = np.random.default_rng(0)
    x, watched = random.normal(size=10_000), random.lognormal(0, spread, 10_000)
    until = random.exponential(np.exp(3 - 0.8 * x))
    table = pl.DataFrame({"x": x, "years": np.minimum(until, watched), "died": until < watched})
    with pytest.raises(DataError, match="as if it ended at the event"):
        rarecast.train(table, "died", exposure="years", **QUICK)


def ratio(report):
    return report.metrics.filter(metric="expected_over_observed")["estimate"].item()


def later_policies():
    return claims(8000, 1, base=0.2)[0].with_columns(day=400 + pl.int_range(pl.len()) // 20)


def test_a_model_of_counts_is_not_faulted_for_a_table_of_yes_or_no(of_counts):
    table = later_policies().with_columns(pl.col("claims") > 0)
    assert ratio(of_counts.evaluate(table)) == pytest.approx(1, abs=0.08)


def test_monitoring_sees_counts_that_rise_in_the_same_rows(of_counts):
    table = later_policies()
    assert "Check the counts" not in str(of_counts.monitor(table))
    tripled = of_counts.monitor(table.with_columns(pl.col("claims") * 3))
    assert ratio(tripled) == pytest.approx(1 / 3, rel=0.08)
    assert "Check the counts" in str(tripled)


def test_a_backtest_gives_the_figures_of_counts(policies):
    options = {"exposure": "years", "time": "day", "every": 100, "periods": 2}
    report = rarecast.backtest(policies, "claims", **options, **QUICK)
    assert report.curve("counts_by_exposure")["observed"].sum() == policies[4000:]["claims"].sum()
    assert ratio(report) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("column", "dropped"),
    [
        (pl.col("start") + pl.duration(days="days"), []),
        (pl.col("start") + pl.duration(days="days"), ["start"]),
        ((pl.col("days") / 30.4).round(1), []),
        (pl.col("days") // 365, []),
        (pl.col("days") * np.random.default_rng(0).lognormal(0, 0.5, 8000), []),
        (pl.col("age") + pl.col("days") / 365, []),
    ],
    ids=["end date", "end date alone", "months", "whole years", "total paid", "age at the end"],
)
def test_a_column_that_tells_the_duration_is_refused(column, dropped):
    table = staggered(8000)[0].with_columns(age=np.random.default_rng(1).uniform(0, 60, 8000))
    with pytest.raises(DataError, match=r'tells how long each row .* Leave out "extra"'):
        rarecast.train(table.with_columns(extra=column).drop(dropped), "status", **FOLLOW_UP)


def test_retuning_on_staggered_starts_keeps_the_true_risk(of_machines):
    table, risk = staggered(30_000, 1)
    predicted = of_machines.retune(table).predict_table(table)["probability"]
    assert predicted.mean() == pytest.approx(risk.mean(), rel=0.08)


@pytest.mark.parametrize("label", ["sold", "failed"])
def test_a_respelt_label_is_not_taken_for_censoring(of_machines, label):
    table = staggered(3000, 1)[0].with_columns(pl.col("status").replace(label, "gone"))
    with pytest.raises(DataError, match=f'no row has the label "{label}", and those with "gone"'):
        of_machines.evaluate(table)


@pytest.mark.parametrize("delay", [None, "7d"])
def test_a_backtest_may_not_learn_ends_from_its_own_period(delay):
    options = {"time": "start", "every": "1y", "label_delay": delay}
    with pytest.raises(UsageError, match=r"as label_delay \(--label-delay\), such as 365d"):
        rarecast.backtest(staggered(3000)[0], "status", **options, **FOLLOW_UP)


def test_history_does_not_read_ends_that_may_not_have_come_yet():
    table, _ = staggered(8000)
    owner = (table["a"].rank("ordinal") // 20).cast(pl.String)
    table = table.with_columns(owner=owner).drop("a")
    options = {"time": "start", "entities": "owner", "label_delay": "7d"}
    model = rarecast.train(table, "status", **options, **FOLLOW_UP, **QUICK)
    last = date(2023, 12, 31) - timedelta(30)
    new, past = table.filter(pl.col("start") > last), table.filter(pl.col("start") <= last)
    unended = past.with_columns(status=pl.lit("running"))
    with_ends, without = (model.predict_proba(new, history=rows) for rows in (past, unended))
    np.testing.assert_array_equal(with_ends, without)


def test_censoring_that_follows_the_risk_closely_leaves_the_event_rate_true():
    table, _ = machines(8000, follows=0)
    model = rarecast.train(table, "status", **FOLLOW_UP, **QUICK)
    table, risk = machines(200_000, 1, follows=1.2)
    report = model.evaluate(table)
    mean = report.metrics.filter(metric="mean_probability")["estimate"].item()
    assert mean == pytest.approx(model.predict_table(table)["probability"].mean(), rel=0.005)
    rate = report.metrics.filter(metric="event_rate")["estimate"].item()
    assert rate == pytest.approx(risk.mean(), rel=0.05)


def test_a_risk_that_lies_in_rows_that_all_leave_early_is_not_guessed():
    table, _ = machines(20_000, follows=3, shape=3, signal=1.5)
    with pytest.raises(DataError, match=r"the riskiest rows, which hold .* too little of the hor"):
        rarecast.train(table, "status", **FOLLOW_UP, **QUICK)


def test_the_same_roads_may_be_judged_on_another_years_counts():
    random = np.random.default_rng(0)
    roads = pl.DataFrame({"width": random.normal(size=1500), "km": random.uniform(1, 9, 1500)})
    first, second = (roads.with_columns(crashes=random.poisson(0.3 * roads["km"])) for _ in "12")
    model = rarecast.train(first, "crashes", exposure="km", **QUICK)
    assert ratio(model.evaluate(second)) == pytest.approx(1, abs=0.08)
    with pytest.raises(DataError, match="seen-rows"):
        model.evaluate(first)


def test_equal_exposures_are_not_taken_for_a_worse_ranking_but_a_lost_column_is():
    model = rarecast.train(
        claims(10_000, base=0.3, signal=0)[0], "claims", exposure="years", **QUICK
    )
    counts = np.random.default_rng(0).poisson(0.3, 10_000)
    new = claims(10_000, 1)[0].with_columns(years=1.0, claims=counts)
    assert "ranking-decayed" not in {finding.code for finding in model.evaluate(new).findings}
    model = rarecast.train(claims(10_000, base=0.3)[0], "claims", exposure="years", **QUICK)
    assert "ranking-decayed" in {finding.code for finding in model.evaluate(new).findings}


def test_many_long_exposures_with_a_low_rate_are_a_kind_of_their_own():
    random = np.random.default_rng(0)
    is_truck = random.random(8000) < 0.05
    km = np.where(is_truck, 1e5, 2e3) * random.uniform(0.5, 1.5, 8000)
    rate = np.where(is_truck, 2e-6, 1e-4)
    table = pl.DataFrame({"truck": is_truck, "km": km, "claims": random.poisson(rate * km)})
    predicted = rarecast.train(table, "claims", exposure="km", **QUICK).predict_table(table)["rate"]
    assert predicted.to_numpy() @ km == pytest.approx(rate @ km, rel=0.05)


def loans(rows, oldest):
    """Return loans that are repaid at their term, or default at some month before it."""
    random = np.random.default_rng(oldest)
    x, term = random.normal(size=rows), random.choice([6, 12, 24, 36], rows)
    default = np.where(random.random(rows) < 0.05 * np.exp(x), term * random.random(rows), np.inf)
    ends = np.array([np.ceil(default), term, random.integers(1, oldest, rows)])
    end = np.array(["default", "repaid", "open"])[ends.argmin(axis=0)]
    return pl.DataFrame({"x": x, "term": term, "months": ends.min(axis=0), "end": end})


def test_a_loans_term_is_a_sound_column_and_young_loans_cannot_judge_a_model():
    options = {"pos_label": "default", "duration": "months", "horizon": 24, "competing": "repaid"}
    model = rarecast.train(loans(8000, 100), "end", **options, **QUICK)
    assert "term" in model.features
    with pytest.raises(DataError, match="followed for too little of the horizon"):
        model.evaluate(loans(4000, 13))


def test_a_horizon_that_no_row_reaches_is_fine_if_every_row_has_ended():
    random = np.random.default_rng(0)
    x = random.normal(size=4000)
    died = random.random(4000) < 0.05 * np.exp(x)
    table = pl.DataFrame({"x": x, "stay": random.exponential(3, 4000), "end": died})
    options = {"pos_label": True, "duration": "stay", "horizon": 60, "competing": False}
    model = rarecast.train(table, "end", **options, **QUICK)
    assert model.predict_proba(table)[:, 1].mean() == pytest.approx(died.mean(), rel=0.02)


def test_single_precision_does_not_leave_rows_short_of_the_horizon():
    table = machines(4000)[0].with_columns((pl.col("days") / 365).clip(upper_bound=0.7))
    options = FOLLOW_UP | QUICK | {"horizon": 0.7}
    rates = [
        estimate(
            rarecast.train(table.cast({"days": kind}), "status", **options).report, "event_rate"
        )
        for kind in (pl.Float32, pl.Float64)
    ]
    assert rates[0] == pytest.approx(rates[1], rel=1e-3)
