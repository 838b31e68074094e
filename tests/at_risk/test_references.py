"""The report's figures against scikit-learn and scikit-survival."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from sksurv.metrics import cumulative_dynamic_auc
from sksurv.nonparametric import cumulative_incidence_competing_risks, kaplan_meier_estimator
from sksurv.util import Surv

import rarecast
from tests.at_risk.tables import NEW_MACHINES, NEW_POLICIES, scores
from tests.synthetic import estimate
from tests.times_at_risk import FOLLOW_UP, HORIZON, claims, machines

OF_COUNTS = {
    "poisson_deviance": metrics.mean_poisson_deviance,
    "mse": metrics.mean_squared_error,
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "r2": metrics.r2_score,
}
# No column predicts the censoring of these, so the textbook estimates apply.
SOLD = machines(5000, seed=2, base=0.2, follows=0)[0]
UNSOLD = machines(5000, seed=3, base=0.2, follows=0, sold=0)[0]
IN_FIFTHS = SOLD.with_columns((pl.col("days") / 73).ceil() * 73)  # ties, also at the horizon


def aalen_johansen(table, at=HORIZON):
    cause = table["status"].replace_strict({"running": 0, "failed": 1, "sold": 2})
    times, incidence = cumulative_incidence_competing_risks(
        cause.to_numpy(), table["days"].to_numpy()
    )
    return np.append(0, incidence[1])[times.searchsorted(at, "right")]


def with_weights(table):
    return table.with_columns(w=1 + pl.int_range(pl.len()) % 3)


def test_the_metrics_of_counts_are_scikit_learns(of_claims):
    report, counts = of_claims.evaluate(NEW_POLICIES), NEW_POLICIES["claims"].to_numpy()
    expected = scores(of_claims, NEW_POLICIES, "rate") * NEW_POLICIES["years"].to_numpy()
    for name, reference in (
        OF_COUNTS | {"median_absolute_error": metrics.median_absolute_error}
    ).items():
        assert estimate(report, name) == pytest.approx(reference(counts, expected)), name
    assert estimate(report, "expected_over_observed") == pytest.approx(
        expected.sum() / counts.sum()
    )
    probability = scores(of_claims, NEW_POLICIES)
    assert estimate(report, "log_loss") == pytest.approx(metrics.log_loss(counts > 0, probability))


def test_the_metrics_of_weighted_counts_are_scikit_learns():
    table, new = (with_weights(claims(3000, seed, base=0.3)[0]) for seed in (0, 1))
    model = rarecast.train(table, "claims", exposure="years", sample_weight="w", learner="logistic")
    report, expected = model.evaluate(new), scores(model, new, "rate") * new["years"].to_numpy()
    for name, reference in OF_COUNTS.items():
        wanted = reference(new["claims"], expected, sample_weight=new["w"])
        assert estimate(report, name) == pytest.approx(wanted), name


@pytest.mark.parametrize(
    ("curve", "by"), [("counts_by_risk", "rate"), ("counts_by_exposure", "years")]
)
def test_each_band_of_counts_has_the_totals_of_its_rows(of_claims, curve, by):
    rows = NEW_POLICIES.with_columns(rate=scores(of_claims, NEW_POLICIES, "rate"))
    bands = of_claims.evaluate(NEW_POLICIES).curve(curve)
    assert bands["rows"].sum() == rows.height
    assert bands["lowest"].is_sorted(descending=by == "rate")
    for band in bands.iter_rows(named=True):
        own = rows.filter(pl.col(by).is_between(band["lowest"] - 1e-12, band["highest"] + 1e-12))
        expected, observed = own["rate"].dot(own["years"]), own["claims"].sum()
        wanted = [own.height, own["years"].sum(), expected, observed, expected / observed]
        names = "rows", "exposure", "expected", "observed", "expected_over_observed"
        assert [band[name] for name in names] == pytest.approx(wanted)
        assert band["lower"] < expected / observed < band["upper"]


def test_with_no_competing_cause_the_event_rate_is_kaplan_meiers(of_failures):
    times, survival = kaplan_meier_estimator(
        (UNSOLD["status"] == "failed").to_numpy(), UNSOLD["days"].to_numpy()
    )
    found = estimate(of_failures.evaluate(UNSOLD), "event_rate")
    assert found == pytest.approx(1 - survival[times <= HORIZON][-1])


@pytest.mark.parametrize("table", [SOLD, IN_FIFTHS], ids=["distinct times", "tied times"])
def test_the_event_rate_is_aalen_johansens(of_failures, table):
    found = estimate(of_failures.evaluate(table), "event_rate")
    assert found == pytest.approx(aalen_johansen(table))


def test_a_models_own_event_rate_is_aalen_johansens_with_weights_as_repeats():
    table = with_weights(SOLD)
    model = rarecast.train(table, "status", sample_weight="w", learner="logistic", **FOLLOW_UP)
    repeated = table[np.repeat(np.arange(table.height), table["w"])]
    assert estimate(model.report, "event_rate") == pytest.approx(aalen_johansen(repeated))


def test_the_auc_is_the_time_dependent_one(of_failures):
    ends = Surv.from_arrays((UNSOLD["status"] == "failed").to_numpy(), UNSOLD["days"].to_numpy())
    [wanted], _ = cumulative_dynamic_auc(ends, ends, scores(of_failures, UNSOLD), [HORIZON])
    assert estimate(of_failures.evaluate(UNSOLD), "roc_auc") == pytest.approx(wanted)


def test_each_band_of_incidence_is_aalen_johansens_and_ends_at_its_mean_risk(of_failures):
    curve = of_failures.evaluate(NEW_MACHINES).curve("incidence")
    risk, above = scores(of_failures, NEW_MACHINES), np.inf
    assert curve["band"].unique().to_list() == [1, 2, 3, 4]
    for band in curve.partition_by("band"):
        lowest = band["threshold"][0] - 1e-12
        members, above = (risk >= lowest) & (risk < above), lowest
        followed = band.drop_nulls("observed")
        assert followed.height > band.height / 2
        wanted = aalen_johansen(NEW_MACHINES.filter(members), followed["time"].to_numpy())
        assert followed["observed"].to_numpy() == pytest.approx(wanted)
        assert (band["time"][-1], band["predicted"][0]) == (HORIZON, 0)
        assert band["predicted"][-1] == pytest.approx(risk[members].mean())


def test_each_monitored_period_has_its_own_aalen_johansen_estimate(of_failures):
    table = SOLD.with_columns(month=pl.int_range(pl.len()) // 2500)
    periods = of_failures.monitor(table, time="month", every=1).periods
    found = periods.filter(metric="event_rate", basis="observed")["estimate"].to_list()
    assert found == pytest.approx([aalen_johansen(rows) for rows in table.partition_by("month")])
