"""Risks within a horizon, and the figures about them, against the truth of synthetic tables.

A tolerance is about three standard errors of the censored rows' own estimate.
"""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import rarecast
from rarecast._rows import censoring
from tests.at_risk.tables import (
    MACHINES,
    NEW_MACHINES,
    TRUE_RISKS,
    censored_at,
    fleet,
    ratios_by,
    scores,
)
from tests.synthetic import estimate
from tests.times_at_risk import FOLLOW_UP, HORIZON, machines


def fit(table, **options):
    return rarecast.train(table, "status", **{"learner": "logistic", **FOLLOW_UP, **options})


def true_figures(model, table, risk):
    probability = scores(model, table)
    flagged, weight = probability >= model.threshold, np.append(risk, 1 - risk)
    event = np.repeat([1, 0], len(risk))
    return {
        "event_rate": risk.mean(),
        "recall": risk @ flagged / risk.sum(),
        "precision": risk[flagged].mean(),
        "flag_rate": flagged.mean(),
        "roc_auc": roc_auc_score(event, np.tile(probability, 2), sample_weight=weight),
    }


def errors_from(report, name, true):
    """Return how many standard errors an estimate is from the truth."""
    [row] = report.metrics.filter(metric=name).iter_rows(named=True)
    return abs(row["estimate"] - true) / ((row["upper"] - row["lower"]) / 3.92)


@pytest.fixture
def strata(monkeypatch):
    """Record the number of strata in each estimate of the censoring."""
    counts, find = [], censoring.find_strata

    def recorded(*arguments):
        counts.append((found := find(*arguments)).count)
        return found

    monkeypatch.setattr(censoring, "find_strata", recorded)
    return counts


def test_the_risk_is_true_on_average_and_in_each_band(of_failures):
    risk = scores(of_failures, NEW_MACHINES)
    assert (MACHINES["status"] == "failed").mean() < 0.85 * TRUE_RISKS.mean()  # the naive answer
    assert risk.mean() == pytest.approx(TRUE_RISKS.mean(), rel=0.04)
    assert ratios_by(TRUE_RISKS, risk, TRUE_RISKS) == pytest.approx(1, abs=0.1)


def test_a_column_that_only_hastens_the_competing_cause_lowers_the_risk(of_failures):
    risk, c = scores(of_failures, NEW_MACHINES), NEW_MACHINES["c"].to_numpy()
    assert TRUE_RISKS[c > 0.5].mean() < 0.7 * TRUE_RISKS[c < -0.5].mean()
    assert ratios_by(c, risk, TRUE_RISKS) == pytest.approx(1, abs=0.08)


def test_a_kind_that_fails_early_is_not_taken_to_fail_more_where_follow_up_is_short():
    table, true = machines(30_000, base=0.2, sold=0, follows=0)
    table = censored_at(table, HORIZON * np.random.default_rng(100).exponential(0.4, table.height))
    risk = scores(fit(table, competing=()), table)
    early, late = (
        risk[m].sum() / true[m].sum() for m in (table["kind"] == "p", table["kind"] != "p")
    )
    assert early / late == pytest.approx(1, abs=0.12)


def test_the_learners_find_the_risk_before_any_calibration():
    table, true = machines(20_000, base=0.6)
    risk = scores(fit(table, calibration="none", learner="lightgbm"), table)
    assert risk.mean() == pytest.approx(true.mean(), rel=0.03)


def test_a_cause_that_is_not_named_as_competing_is_censored():
    table, true = fleet(10_000)
    unsold = fleet(10_000, sold=0)[1].mean()
    assert unsold > 1.4 * true.mean()
    assert scores(fit(table, competing=()), table).mean() == pytest.approx(unsold, rel=0.1)


def test_what_happens_after_the_horizon_does_not_count():
    table = machines(3000, base=0.2)[0]
    assert table.filter(pl.col("days") > HORIZON + 1)["status"].n_unique() == 3
    whole, cut = (fit(each).report for each in (table, censored_at(table, HORIZON + 1)))
    assert cut.to_dict()["events"] == whole.to_dict()["events"]
    assert estimate(cut, "event_rate") == pytest.approx(estimate(whole, "event_rate"), rel=0.01)


@pytest.mark.parametrize("of_new_rows", [False, True], ids=["own report", "evaluate"])
def test_the_figures_allow_for_censoring_that_follows_the_risk(of_failures, of_new_rows):
    report = of_failures.evaluate(NEW_MACHINES) if of_new_rows else of_failures.report
    for name, true in true_figures(of_failures, NEW_MACHINES, TRUE_RISKS).items():
        assert errors_from(report, name, true) < 3, name


def test_rows_that_are_never_followed_to_the_horizon_still_count(of_failures):
    table, true = fleet(30_000, seed=4, follows=0)
    table = censored_at(table, np.where(table["a"] > 0, HORIZON / 2, np.inf))
    assert estimate(of_failures.evaluate(table), "event_rate") == pytest.approx(
        true.mean(), rel=0.06
    )


@pytest.mark.parametrize(("name", "floor"), [("recall", 0.7), ("precision", 0.22)])
def test_a_floor_holds_on_the_true_risks_without_much_to_spare(of_failures, name, floor):
    model = of_failures.retune(threshold=f"min_{name}={floor},confidence=0.99")
    assert floor <= true_figures(model, NEW_MACHINES, TRUE_RISKS)[name] < 1.2 * floor


def test_predicted_incidence_follows_the_observed_over_time(of_failures):
    curve = of_failures.evaluate(NEW_MACHINES).curve("incidence").drop_nulls()
    gaps = (curve["predicted"] - curve["observed"]).abs()
    assert gaps.mean() < 0.012
    assert curve["observed"].max() > 0.25


@pytest.mark.parametrize("seed", range(3))
def test_noise_has_an_auc_of_a_half_though_a_column_predicts_the_censoring(seed):
    table, true = machines(6000, seed, base=0.2, signal=0)
    report = fit(table, learner="lightgbm").report
    assert errors_from(report, "roc_auc", 0.5) < 3
    assert errors_from(report, "event_rate", true.mean()) < 3


def test_censoring_has_several_strata_only_where_a_column_predicts_it(of_failures, strata):
    for seed in range(5):
        of_failures.evaluate(fleet(4000, 10 + seed, follows=0)[0], allow="out-of-range")
    assert set(strata) == {1}
    of_failures.evaluate(NEW_MACHINES[:4000])
    assert strata[-1] > 2


def test_survivors_of_half_the_horizon_count_by_their_chance_of_surviving_the_rest():
    model = fit(machines(8000, base=0.6, sold=0, follows=0)[0], competing=())
    table, true = machines(20_000, 1, base=0.6, sold=0, follows=0)
    wanted = np.average(scores(model, table) < model.threshold, weights=1 - true)
    table = table.with_columns(safe=table["a"] < -1.5)  # these cannot stand for the rest
    cut = np.where(table["safe"], np.inf, HORIZON / 2)
    report = model.evaluate(censored_at(table, cut), by="safe", allow="out-of-range")
    assert errors_from(report, "specificity", wanted) < 3
