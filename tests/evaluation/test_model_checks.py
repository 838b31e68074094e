import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from rarecast import train
from rarecast._evaluation.classification import evaluate_scored
from rarecast._evaluation.decisions import decisions_section
from rarecast._evaluation.model_checks import calibration_findings, promise_findings
from rarecast._metrics.scores import Scored
from rarecast._thresholds.choose import decide
from rarecast._thresholds.decisions import Decision
from tests.synthetic import claims


def month(seed, truth=lambda z: z, rows=20_000):
    random = np.random.default_rng(seed)
    z = random.normal(-5, 2.5, rows)
    return Scored(expit(z), random.random(rows) < expit(truth(z)))


def checked(decision, rows):
    evidence = evaluate_scored(
        {"model": rows},
        decisions=decisions_section({"model": decision}, "model"),
        classes=None,
        n_resamples=0,
    )
    return {f.code: f for f in calibration_findings(evidence) + promise_findings(decision, rows)}


@pytest.mark.parametrize("rule", ["min_precision=0.6", "min_recall=0.8", "max_fpr=0.02"])
def test_an_unchanged_population_seldom_draws_a_warning(rule):
    decision, _ = decide(rule, month(0))
    months = [checked(decision, month(seed, rows=4_000)) for seed in range(1, 41)]
    assert sum(any(f.level == "warning" for f in found.values()) for found in months) <= 4
    assert sum(found.keys() == {"calibration-holds", "promise-holds"} for found in months) >= 20


def test_fewer_events_break_a_precision_floor_and_point_to_prevalence():
    found = checked(decide("min_precision=0.6", month(0))[0], month(1, lambda z: z - 1))
    assert found.keys() == {"calibration-drift", "promise-broken"}
    assert "retune(prevalence=0.02" in found["calibration-drift"].message


@pytest.mark.parametrize("rule", ["min_recall=0.8", "max_fpr=0.02"])
def test_a_weaker_signal_breaks_the_other_floors_and_points_to_a_refit(rule):
    found = checked(decide(rule, month(0))[0], month(1, lambda z: 0.3 * z - 1.5))
    assert found.keys() == {"calibration-drift", "promise-broken"}
    assert "slope" in found["calibration-drift"].message
    assert "prevalence" not in found["calibration-drift"].message


@pytest.mark.parametrize(
    ("real", "code"),
    [(10, "promise-holds"), (8, "promise-unclear"), (6, "promise-unclear"), (5, "promise-broken")],
)
def test_a_promise_is_broken_only_beyond_the_binomial_tail(real, code):
    # Of 10 alerts at precision 0.8, at most 6 are real with chance 12%, and at most 5 with 3%. At a
    # precision that is a fifth lower, all 10 are real with chance 1%, and 8 or more with 24%.
    rows = Scored(np.repeat([0.7, 0.01], 10), np.arange(20) < real)
    assert code in checked(Decision("min_precision=0.95", 0.5, promised=0.8), rows)


def test_nothing_is_claimed_without_alerts_events_or_a_promise():
    rows = Scored(np.full(20, 0.01), np.zeros(20, bool))
    assert checked(Decision("min_precision=0.8", 0.5, 0.8), rows).keys() == {"promise-unclear"}
    assert checked(Decision("f1", 0.5), rows) == {}


@pytest.mark.parametrize("weight", [None, 1e-6, 1e6])
@pytest.mark.parametrize("group", [None, np.arange(80) // 2])
@pytest.mark.parametrize(
    ("rule", "all_events", "code"),
    [
        ("min_precision=0.8", False, "promise-broken"),
        ("min_recall=0.8", False, "promise-unclear"),
        ("max_fpr=0.01", False, "promise-broken"),
        ("min_precision=0.8", True, "promise-holds"),
        ("min_recall=0.8", True, "promise-broken"),
        ("max_fpr=0.01", True, "promise-unclear"),
    ],
)
def test_a_promise_is_checked_on_rows_of_one_class(rule, all_events, code, group, weight):
    weights = None if weight is None else np.full(80, weight)
    rows = Scored(np.repeat([0.7, 0.01], [20, 60]), np.full(80, all_events), weights, group=group)
    decision = Decision(rule, 0.5, promised=float(rule.partition("=")[2]))
    assert [finding.code for finding in promise_findings(decision, rows)] == [code]


def test_a_precision_floor_is_broken_by_a_test_period_or_a_table_without_events():
    random, day = np.random.default_rng(0), np.arange(3_000)
    x = random.normal(size=3_000)
    event = (random.random(3_000) < expit(4 * x - 5)) & (day < 2_300)
    table = pl.DataFrame({"day": day, "x": x, "y": event})
    options = {"time": "day", "test_size": 0.2, "refit": False, "learner": "logistic"}
    model = train(table, "y", threshold="min_precision=0.5", allow="labels-immature", **options)
    for report in (model.report, model.evaluate(table[2_300:])):
        assert report.to_dict()["events"] == 0
        assert "promise-broken" in {finding.code for finding in report.findings}


@pytest.mark.filterwarnings("ignore::rarecast.DataWarning")
def test_retuning_is_advised_against_for_a_broken_feed_where_a_column_has_moved():
    model, new = train(claims()[0], "y", learner="logistic"), claims(seed=1)[0]
    broken = {f.code: f.message for f in model.evaluate(new.with_columns(a=new["a"] + 2)).findings}
    assert "mend that and do not retune" in broken["calibration-drift"]
    assert "Once these rows have labels" not in broken["alert-rate-drift"]
    commoner = {f.code: f.message for f in model.evaluate(claims(6000, 1, -2.5)[0]).findings}
    assert "do not retune" not in commoner["calibration-drift"]
