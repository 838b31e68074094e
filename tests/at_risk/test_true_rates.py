"""Rates and probabilities with an exposure, against the truth of synthetic tables.

A tolerance is about three standard errors of the training rows' own count of events.
"""

import numpy as np
import polars as pl
import pytest

import rarecast
from tests.at_risk.tables import (
    NEW_POLICIES,
    TRUE_CHANCES,
    TRUE_COUNTS,
    TRUE_RATES,
    ratios_by,
    scores,
)
from tests.synthetic import codes, estimate
from tests.times_at_risk import claims

YEARS = NEW_POLICIES["years"].to_numpy()


def fit(table, **options):
    return rarecast.train(table, "claims", exposure="years", learner="logistic", **options)


def rates_at(model, *exposures):
    rows = NEW_POLICIES[[0] * len(exposures)].with_columns(years=np.array(exposures, float))
    return scores(model, rows, "rate")


def test_overdispersed_counts_get_both_their_rate_and_their_probability(of_claims):
    rate, probability = (scores(of_claims, NEW_POLICIES, name) for name in ("rate", "probability"))
    assert rate @ YEARS == pytest.approx(TRUE_COUNTS.sum(), rel=0.03)
    assert probability.mean() == pytest.approx(TRUE_CHANCES.mean(), rel=0.03)
    assert -np.expm1(-TRUE_COUNTS).mean() > 1.1 * TRUE_CHANCES.mean()  # were they Poisson
    assert ratios_by(TRUE_RATES, rate * YEARS, TRUE_COUNTS) == pytest.approx(1, abs=0.08)
    assert ratios_by(TRUE_CHANCES, probability, TRUE_CHANCES) == pytest.approx(1, abs=0.08)


def test_events_that_are_not_proportional_are_right_at_each_exposure(of_claims):
    rate, probability = (scores(of_claims, NEW_POLICIES, name) for name in ("rate", "probability"))
    edges = (0.15, 0.4, 0.7)
    assert ratios_by(YEARS, rate * YEARS, TRUE_COUNTS, edges) == pytest.approx(1, abs=0.1)
    assert ratios_by(YEARS, probability, TRUE_CHANCES, edges) == pytest.approx(1, abs=0.1)
    short, long = rates_at(of_claims, 0.2, 2)
    assert np.log10(long / short) == pytest.approx(0.6 - 1, abs=0.05)


def test_a_departure_that_is_no_power_is_followed():
    table, rate = claims(20_000, base=0.3)
    years = table["years"].to_numpy()
    true = rate * (years + 0.3)  # as where a claim comes with the signing
    model = fit(table.with_columns(claims=np.random.default_rng(1).poisson(true)))
    found = ratios_by(years, scores(model, table, "rate") * years, true, (0.1, 0.3, 0.6))
    assert found == pytest.approx(1, abs=0.1)


def test_more_exposure_never_lowers_the_probability(of_claims):
    rows = NEW_POLICIES[[0] * 200].with_columns(years=np.geomspace(1e-4, 50, 200))
    assert (np.diff(scores(of_claims, rows)) >= 0).all()


@pytest.mark.parametrize("base", [0.02, 1.5], ids=["rare", "several to a row"])
def test_proportional_events_get_their_true_rate(base):
    table, true = claims(20_000, base=base)
    model, years = fit(table), table["years"].to_numpy()
    expected, error = scores(model, table, "rate") * years, 3 / np.sqrt(true @ years)
    assert expected.sum() == pytest.approx(true @ years, rel=error)
    assert ratios_by(true, expected, true * years) == pytest.approx(1, abs=0.05 + 2 * error)
    assert estimate(model.report, "expected_over_observed") == pytest.approx(1)


@pytest.mark.parametrize(
    ("base", "yes_or_no"),
    [
        (0.3, False),
        (1.5, False),
        (0.5, True),
    ],
)
def test_proportional_events_have_one_rate_at_any_exposure(base, yes_or_no):
    table = claims(20_000, base=base)[0]
    model = fit(table.with_columns(pl.col("claims") > 0) if yes_or_no else table)
    assert rates_at(model, 0.05, 0.5, 2) == pytest.approx(rates_at(model, 1)[0])


@pytest.fixture(scope="module")
def yes_or_no():
    """Return a model that was told only whether there was a claim, its table and the true rates."""
    table, true = claims(20_000, base=0.5)
    return fit(table.with_columns(claims=np.where(table["claims"] > 0, "yes", "no"))), table, true


def test_a_yes_or_no_target_gives_the_probability_and_a_rate_above_it(yes_or_no):
    model, table, true = yes_or_no
    years, probability = table["years"].to_numpy(), scores(model, table)
    assert model.classes == ("no", "yes")
    assert probability.mean() == pytest.approx(-np.expm1(-true * years).mean(), rel=0.03)
    assert estimate(model.report, "expected_over_observed") == pytest.approx(1, abs=0.01)
    implied = -np.expm1(-scores(model, table, "rate") * years)
    assert implied.mean() == pytest.approx(probability.mean(), rel=0.02)


def test_a_yes_or_no_target_gives_the_rate_of_the_events_that_it_hides(yes_or_no):
    model, table, true = yes_or_no
    years = table["years"].to_numpy()
    assert scores(model, table, "rate") @ years == pytest.approx(true @ years, rel=0.03)


def test_the_learners_find_the_rate_before_any_calibration():
    table, true = claims(20_000, base=0.5)
    model, chance = fit(table, calibration="none"), -np.expm1(-true * table["years"].to_numpy())
    assert ratios_by(true, scores(model, table), chance) == pytest.approx(1, abs=0.06)


def test_the_unit_of_exposure_only_scales_the_rate():
    table = claims(4000, base=0.2)[0]
    in_hours = table.with_columns(pl.col("years") * 8766)
    of_years, of_hours = fit(table), fit(in_hours)
    assert scores(of_hours, in_hours) == pytest.approx(scores(of_years, table), rel=1e-4)
    wanted = scores(of_years, table, "rate") / 8766
    assert scores(of_hours, in_hours, "rate") == pytest.approx(wanted, rel=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_noise_gives_one_rate_and_no_departure_from_proportion(seed):
    table = claims(6000, seed, base=0.1, signal=0)[0]
    model = rarecast.train(table, "claims", exposure="years", learner="lightgbm")
    assert rates_at(model, 0.05, 0.5, 2) == pytest.approx(rates_at(model, 1)[0])
    assert scores(model, table, "rate").std() < 0.15 * 0.1
    assert "counts-off" not in codes(model)


def test_noise_with_equal_exposures_has_an_auc_of_a_half():
    table = claims(8000, base=0.1, signal=0)[0].with_columns(years=1.0)
    report = rarecast.train(table, "claims", exposure="years", learner="lightgbm").report
    [(lower, upper)] = report.metrics.filter(metric="roc_auc").select("lower", "upper").rows()
    assert lower < 0.5 < upper < lower + 0.05


@pytest.fixture(scope="module")
def power_found():
    """Return the power found for counts that grow as the root of an exposure that "c" predicts."""
    random, table = np.random.default_rng(1), claims(30_000)[0]
    years = np.exp(table["c"].to_numpy() + 0.5 * random.normal(size=table.height))
    counts = random.poisson(0.3 * np.exp(0.5 * table["a"].to_numpy()) * np.sqrt(years))
    short, long = rates_at(fit(table.with_columns(years=years, claims=counts)), 0.3, 3)
    return 1 + np.log10(long / short)


def test_most_of_a_departure_is_found_though_a_column_predicts_the_exposure(power_found):
    assert abs(power_found - 0.5) < abs(power_found - 1)


def test_all_of_a_departure_is_found_though_a_column_predicts_the_exposure(power_found):
    assert power_found == pytest.approx(0.5, abs=0.06)
