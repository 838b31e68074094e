"""Intervals and comparisons, under weights, groups and pooling."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rarecast import Report, evaluate, evaluate_regression
from rarecast._core.label import Classes
from rarecast._evaluation.classification import evaluate_scored
from rarecast._evaluation.results import Decisions
from rarecast._metrics.catalogue import METRICS
from rarecast._metrics.scores import Scored
from tests.evaluation.helpers import bounds, calibrated, comparison, findings, rows, values

COUNTS = ("tp", "fp", "tn", "fn")
Y, P = calibrated()
WEIGHT = np.random.default_rng(1).exponential(size=len(Y))
NOISY = P ** np.random.default_rng(2).uniform(0.7, 1.3, len(Y))


def numbers(report, skip=()):
    kept = report.metrics.filter(~report.metrics["metric"].is_in(skip))
    return kept.select("estimate", "lower", "upper").to_numpy()


def width(report, name):
    return np.ptp(bounds(report, name))


def test_proportions_have_exact_binomial_intervals():
    report = evaluate(Y, P, threshold=0.2, confidence_level=0.9)
    tp, fp, tn, fn = map(int, values(report, *COUNTS))
    for name, hits, trials, scale in (
        ("precision", tp, tp + fp, 1),
        ("recall", tp, tp + fn, 1),
        ("specificity", tn, tn + fp, 1),
        ("npv", tn, tn + fn, 1),
        ("accuracy", tp + tn, len(Y), 1),
        ("flag_rate", tp + fp, len(Y), 1),
        ("event_rate", tp + fn, len(Y), 1),
        ("fn", fn, len(Y), len(Y)),
    ):
        exact = stats.binomtest(hits, trials).proportion_ci(0.9)
        assert bounds(report, name) == pytest.approx(np.multiply(exact, scale)), name


def test_two_correct_alerts_and_a_perfect_ranking_have_wide_intervals():
    report = evaluate([1, 1] + [0] * 50, [0.9, 0.8] + [0.1] * 50)
    for name in ("precision", "roc_auc", "average_precision", "ks"):
        assert bounds(report, name) == pytest.approx([0.025**0.5, 1])
    assert bounds(report, "mcc")[0] < 0.7


def test_an_empty_false_positive_cell_takes_the_weight_of_the_non_events():
    y, p = np.repeat([1, 0], [20, 200]), np.repeat([0.9, 0.1], [20, 200])
    report = evaluate(y, p, sample_weight=np.where(y, 1, 10))
    assert bounds(report, "precision") == pytest.approx([0.025**0.5, 1])


@pytest.mark.parametrize("groups", [None, np.arange(len(Y)) // 7])
@pytest.mark.parametrize(("weight", "scale"), [(WEIGHT, 1e6), (WEIGHT, 1e-6), (None, 0.3)])
def test_the_scale_of_the_weights_changes_nothing(weight, scale, groups):
    scaled = scale * (np.ones(len(Y)) if weight is None else weight)
    first, second = (
        evaluate(Y, {"a": P, "b": NOISY}, threshold=0.2, sample_weight=w, groups=groups)
        for w in (weight, scaled)
    )
    assert numbers(second, COUNTS) == pytest.approx(numbers(first, COUNTS), rel=1e-6)
    tests = ([c["p_value"] for c in r.to_dict()["comparisons"]] for r in (first, second))
    assert next(tests) == pytest.approx(next(tests), rel=1e-6)


def test_a_weight_of_zero_is_a_row_left_out():
    kept = np.arange(len(Y)) % 3 > 0
    weighted = evaluate(Y, np.where(kept, P, 7), threshold=0.2, sample_weight=kept)
    assert numbers(weighted) == pytest.approx(numbers(evaluate(Y[kept], P[kept], threshold=0.2)))


@pytest.mark.parametrize("weight", [None, WEIGHT])
def test_pooled_entries_give_what_their_rows_do(weight):
    scored = Scored(P.round(2).clip(0.01), Y == 1, weight)
    decisions = Decisions(thresholds={"m": 0.2})
    whole, pooled = (
        Report(evaluate_scored({"m": s}, decisions=decisions, classes=Classes(0, 1)))
        for s in (scored, scored.pooled())
    )
    assert numbers(pooled) == pytest.approx(numbers(whole), rel=1e-9 if weight is None else 0.01)


def test_repeating_rows_within_groups_does_not_narrow_intervals():
    groups = np.arange(len(Y)).repeat(9)
    plain, naive, grouped = (
        evaluate(Y[index], P[index], threshold=0.2, groups=g)
        for index, g in ((slice(None), None), (groups, None), (groups, groups))
    )
    for name in set(rows(plain)) - {*COUNTS, "miscalibration", "ece"}:
        assert width(grouped, name) == pytest.approx(width(plain, name), rel=0.2), name
        assert width(naive, name) < 0.45 * width(plain, name), name


def test_one_group_gives_no_intervals():
    report = evaluate(Y, {"a": P, "b": NOISY}, groups=np.zeros(len(Y)))
    assert report.metrics["lower"].is_null().all()
    assert comparison(report, "roc_auc")["p_value"] is None
    assert "only 1 group," in findings(report)["few-groups"]


def test_resampling_can_be_seeded_or_skipped():
    first, again, other = (evaluate(Y, P, threshold=0.2, random_state=s) for s in (0, 0, 1))
    assert first.metrics.equals(again.metrics)
    assert bounds(first, "mcc") != bounds(other, "mcc")
    skipped = rows(evaluate(Y, P, threshold=0.2, n_resamples=0))
    for name, row in rows(first).items():
        assert skipped[name]["lower"] == (None if row["method"] == "bootstrap" else row["lower"])


def test_a_difference_of_means_is_a_paired_t_test():
    report = evaluate(Y, {"a": P, "b": NOISY})
    reference = stats.ttest_rel((Y - NOISY) ** 2, (Y - P) ** 2)
    test = comparison(report, "brier")
    assert (test["model"], test["baseline"]) == ("b", "a")
    assert [test["lower"], test["upper"]] == pytest.approx(reference.confidence_interval(), rel=0.1)
    assert comparison(evaluate(Y, {"a": P, "b": P}), "roc_auc")["p_value"] == 1


def test_a_perfect_precision_on_two_alerts_is_not_significantly_better():
    y = np.repeat([1, 0, 1, 0], [140, 60, 20, 500])
    many, few = (np.where(np.arange(len(y)) < alerts, 0.9, 0.1) for alerts in (200, 2))
    assert comparison(evaluate(y, {"many": many, "few": few}), "precision")["p_value"] > 0.3


def test_equally_good_models_seldom_differ():
    random, p_values = np.random.default_rng(0), []
    for _ in range(150):
        y = np.arange(600) < 60
        a, b = 1 / (1 + np.exp(3.3 - 1.5 * (1.5 * y + random.normal(size=(2, 600)))))
        report = evaluate(y, {"a": a, "b": b}, threshold=0.25, n_resamples=0)
        p_values.append([c["p_value"] for c in report.to_dict()["comparisons"]])
    rejected = (np.array(p_values) < 0.05).mean(axis=0)
    assert rejected.max() < 0.12
    assert 0.025 < rejected.mean() < 0.07


def test_regression_intervals_cover():
    random = np.random.default_rng(0)

    def draw(size):
        actual = random.uniform(5, 15, size)
        return actual, actual + random.laplace(0.3, 1, size)

    truth = evaluate_regression(*draw(500_000)).metrics["estimate"].to_numpy()
    groups = np.arange(150).repeat(3)
    covered = []
    for _ in range(300):
        actual, predicted = draw(150)
        found = numbers(evaluate_regression(actual[groups], predicted[groups], groups=groups))
        covered.append((found[:, 1] <= truth) & (truth <= found[:, 2]))
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.04)


SCORES = st.sampled_from([0, 1e-300, 1e-9, 0.2, 0.5, 0.9, 1 - 1e-16, 1])
TINY_TABLES = st.lists(
    st.tuples(st.booleans(), SCORES, SCORES, st.sampled_from([1, 0.01, 50]), st.integers(0, 3)),
    min_size=1,
    max_size=9,
)


@pytest.mark.filterwarnings("error")
@given(TINY_TABLES, st.booleans(), st.booleans())
def test_any_tiny_table_gives_sound_results(table, weighted, grouped):
    y, a, b, weight, group = zip(*table, strict=True)
    keywords = {"sample_weight": weight if weighted else None, "groups": group if grouped else None}
    for report in (
        evaluate(y, {"a": a, "b": b}, n_resamples=20, **keywords),
        evaluate_regression(weight, {"a": a, "b": b}, **keywords),
    ):
        for row in report.metrics.iter_rows(named=True):
            assert (row["estimate"] is None) == (row["reason"] is not None)
            least, most = METRICS[row["metric"]].range
            chain = [row[key] for key in ("lower", "estimate", "upper") if row[key] is not None]
            assert np.isfinite(chain).all()
            assert [least, *chain, most] == sorted([least, *chain, most])
        assert all(0 <= (c["p_value"] or 0) <= 1 for c in report.to_dict()["comparisons"])
