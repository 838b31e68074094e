"""What is done with a trained model that has a time at risk."""

import pickle

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import expit

import rarecast
from tests.at_risk.tables import (
    NEW_MACHINES,
    NEW_POLICIES,
    TRUE_RISKS,
    censored_at,
    fleet,
    policies,
    scores,
)
from tests.synthetic import estimate
from tests.times_at_risk import FOLLOW_UP, claims, machines

DOUBLED, DOUBLED_RATES = policies(10_000, seed=2, base=0.3)


def curve_of(model):
    return model.report.curve("counts_by_exposure" if "years" in model.features else "incidence")


def findings_of(report):
    return {finding.code for finding in report.findings}


def by_period(report, metric, basis="observed"):
    return report.periods.filter(metric=metric, basis=basis)["estimate"].to_numpy()


def test_scoring_needs_the_exposure_but_no_duration(of_claims, of_failures):
    rows = NEW_MACHINES[:100]
    scored = of_failures.predict_table(rows.drop("days", "status"))
    assert scored.columns == ["probability", "prediction"]
    assert_frame_equal(scored, of_failures.predict_table(rows))
    with pytest.raises(rarecast.DataError, match='"years"'):
        of_claims.predict_table(NEW_POLICIES[:100].drop("years"))


def test_contributions_add_up_to_the_probability(case):
    model, rows = case[0], case[1][:100]
    total = model.contributions(rows).sum_horizontal().to_numpy()
    assert expit(total) == pytest.approx(model.predict_proba(rows)[:, 1])


def test_the_reasons_are_the_causes_and_never_the_time_at_risk(case):
    model, rows = case[0], case[1][:1000]
    scored = model.predict_table(rows, reasons=3)
    assert scored["probability"].to_numpy() == pytest.approx(scores(model, rows))
    assert {name for i in (1, 2, 3) for name in scored[f"reason_{i}"]} <= {*"abc", "kind", None}
    extreme = scored.filter(rows["a"] < -1.5)
    assert (extreme["reason_1"] == "a").mean() > 0.9
    assert (extreme["reason_1_effect"] < 0).all()


@pytest.mark.parametrize("how", ["file", "pickle"])
def test_a_saved_model_scores_reports_and_evaluates_the_same(case, how, tmp_path):
    model, rows = case[0], case[1][:2000]
    if how == "file":
        model.save(tmp_path / "model")
    again = (
        rarecast.load(tmp_path / "model") if how == "file" else pickle.loads(pickle.dumps(model))
    )
    assert_frame_equal(again.predict_table(rows), model.predict_table(rows), check_exact=True)
    assert_frame_equal(curve_of(again), curve_of(model))
    assert str(again.report) == str(model.report)
    assert_frame_equal(again.evaluate(rows).metrics, model.evaluate(rows).metrics)


@pytest.mark.parametrize(
    ("make", "target", "options"),
    [(claims, "claims", {"exposure": "years"}), (machines, "status", FOLLOW_UP)],
)
def test_like_repeats_the_time_at_risk(make, target, options):
    table = make(2000, base=0.2)[0]
    model = rarecast.train(table, target, learner="logistic", **options)
    again = rarecast.train(table, like=model)
    assert_frame_equal(again.predict_table(table), model.predict_table(table), check_exact=True)


def test_like_with_an_exposure_drops_the_follow_up(of_failures):
    table = claims(2000, base=0.2)[0].with_columns(
        status=pl.when(claims=0).then(pl.lit("running")).otherwise(pl.lit("failed"))
    )
    model = rarecast.train(
        table.drop("claims"), like=of_failures, exposure="years", learner="logistic"
    )
    options = model.recipe["options"]
    assert [options[name] for name in ("duration", "horizon", "competing")] == [None, None, []]


def test_evaluate_warns_where_the_counts_have_doubled(of_claims):
    report = of_claims.evaluate(DOUBLED)
    assert estimate(report, "expected_over_observed") == pytest.approx(0.5, rel=0.07)
    assert "counts-off" in findings_of(report) - findings_of(of_claims.evaluate(NEW_POLICIES))


def test_retuning_on_new_rows_moves_the_rate_and_beats_the_old_model(of_claims):
    model, years = of_claims.retune(DOUBLED), DOUBLED["years"].to_numpy()
    assert scores(model, DOUBLED, "rate") @ years == pytest.approx(DOUBLED_RATES @ years, rel=0.05)
    assert scores(model, DOUBLED).mean() == pytest.approx((DOUBLED["claims"] > 0).mean(), rel=0.01)
    report = of_claims.evaluate(policies(3000, seed=3, base=0.3)[0], against={"new": model})
    old, new = report.metrics.filter(metric="poisson_deviance")["estimate"]
    assert new < 0.95 * old


def test_retuning_on_censored_rows_gives_their_true_risk(of_failures):
    table, true = fleet(15_000, seed=2, base=0.4)
    assert scores(of_failures, table).mean() < 0.7 * true.mean()
    assert scores(of_failures.retune(table), table).mean() == pytest.approx(true.mean(), rel=0.05)


def test_a_new_threshold_keeps_the_scores_and_the_curves(case):
    model, rows = case[0], case[1][:200]
    retuned = model.retune(threshold="min_recall=0.9")
    assert retuned.threshold < model.threshold
    assert_frame_equal(*(each.predict_table(rows).drop("prediction") for each in (model, retuned)))
    assert_frame_equal(curve_of(retuned), curve_of(model))
    assert retuned.report.metrics["metric"].to_list() == model.report.metrics["metric"].to_list()


def test_a_prevalence_is_refused_as_it_does_not_settle_the_rates(of_claims):
    with pytest.raises(rarecast.UsageError, match="prevalence cannot be combined with exposure"):
        of_claims.retune(prevalence=0.01)


def test_monitoring_sees_the_period_in_which_claims_doubled(of_claims):
    table = pl.concat([NEW_POLICIES[:10_000], DOUBLED[:5000]])
    table = table.with_columns(month=pl.int_range(pl.len()) // 5000)
    report = of_claims.monitor(table, time="month", every=1)
    observed = table.group_by("month").agg((pl.col("claims") > 0).mean()).sort("month")["claims"]
    assert by_period(report, "event_rate") == pytest.approx(observed.to_numpy())
    ratios = by_period(report, "event_rate") / by_period(report, "mean_probability")
    assert ratios[:2] == pytest.approx(1, abs=0.1)
    assert ratios[2] > 1.5


def test_monitoring_allows_for_each_periods_own_censoring(of_failures):
    month = np.arange(NEW_MACHINES.height) // 10_000
    cut = np.where(month, np.random.default_rng(0).exponential(300, len(month)), np.inf)
    table = censored_at(NEW_MACHINES, cut).with_columns(month=month)
    report = of_failures.monitor(table, time="month", every=1)
    assert by_period(report, "event_rate") == pytest.approx([TRUE_RISKS.mean()] * 2, rel=0.12)


def test_monitoring_needs_neither_labels_nor_durations(of_failures):
    table = NEW_MACHINES[:4000].drop("days", "status").with_columns(month=np.arange(4000) // 2000)
    report = of_failures.monitor(table, time="month", every=1)
    wanted = scores(of_failures, table).reshape(2, -1).mean(axis=1)
    assert by_period(report, "event_rate", "expected") == pytest.approx(wanted, rel=1e-3)
