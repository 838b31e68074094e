import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import rarecast
from rarecast._metrics.scores import Scored
from rarecast._thresholds.choose import decide

ROW = st.tuples(
    st.integers(0, 6).map(lambda n: n / 6), st.booleans(), st.integers(0, 5).map(lambda n: n / 3)
)


@st.composite
def tables(draw):
    """Draw rows with tied scores, both classes, and weights of which some are zero."""
    rows = [
        (draw(ROW)[0], True, 1.0),
        (draw(ROW)[0], False, 1.0),
        *draw(st.lists(ROW, max_size=25)),
    ]
    score, event, weight = map(np.array, zip(*rows, strict=True))
    return Scored(score, event, weight if draw(st.booleans()) else None)


def measured(table, threshold):
    flagged, event, weight = table.score >= threshold, table.event, table.weights
    tp, fp = weight[flagged & event].sum(), weight[flagged & ~event].sum()
    fn, tn = weight[~flagged & event].sum(), weight[~flagged & ~event].sum()
    margins = (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)
    return {
        "f1": 2 * tp / (2 * tp + fp + fn),
        "fbeta=2": 5 * tp / (5 * tp + fp + 4 * fn),
        "fbeta=0.5": 5 * tp / (5 * tp + 4 * fp + fn),
        "mcc": (tp * tn - fp * fn) / margins**0.5 if margins else 0,
        "youden": tp / (tp + fn) + tn / (tn + fp) - 1,
        "accuracy": (tp + tn) / weight.sum(),
        "precision": tp / (tp + fp) if tp else 0,
        "recall": tp / (tp + fn),
        "fpr": fp / (fp + tn),
        "flag_rate": (tp + fp) / weight.sum(),
    }


def every_cut(table):
    return [measured(table, threshold) for threshold in {*table.score.tolist(), 2}]


@pytest.mark.parametrize("rule", ["f1", "fbeta=2", "fbeta=0.5", "mcc", "youden", "accuracy"])
@given(tables())
def test_an_optimum_equals_brute_force_and_ties_go_to_the_highest_threshold(rule, table):
    cuts = every_cut(table)
    best = max(cut[rule] for cut in cuts)
    fewest = min(cut["flag_rate"] for cut in cuts if cut[rule] > best - 1e-9)
    threshold = decide(rule, table)[0].threshold
    found = measured(table, threshold)
    assert (found[rule], found["flag_rate"]) == pytest.approx((best, fewest))
    assert decide(rule, table.pooled())[0].threshold == threshold
    assert np.isfinite(threshold)


@pytest.mark.parametrize(
    ("rule", "bounded", "sign", "wanted", "best"),
    [
        ("min_precision={},confidence=none", "precision", 1, "recall", max),
        ("min_recall={},confidence=none", "recall", 1, "flag_rate", min),
        ("max_fpr={},confidence=none", "fpr", -1, "recall", max),
        ("max_flag_rate={}", "flag_rate", -1, "flag_rate", max),
    ],
)
@given(table=tables(), bound=st.sampled_from([0.1, 0.25, 0.5, 0.8, 1]))
def test_a_bound_without_confidence_equals_brute_force(
    rule, bounded, sign, wanted, best, table, bound
):
    allowed = [cut for cut in every_cut(table) if sign * (cut[bounded] - bound) > -1e-9]
    if not allowed:
        with pytest.raises(rarecast.DataError, match="No threshold meets"):
            decide(rule.format(bound), table)
        return
    found = measured(table, decide(rule.format(bound), table)[0].threshold)
    assert found in allowed
    assert found[wanted] == pytest.approx(best(cut[wanted] for cut in allowed))


def test_the_public_function_takes_text_labels_and_weights():
    random = np.random.default_rng(0)
    event = random.random(300) < 0.2
    score, weight = random.normal(size=300) + 2 * event, random.random(300)
    labels = np.where(event, "fraud", "ok")
    best = max(score, key=lambda t: metrics.f1_score(event, score >= t, sample_weight=weight))
    assert rarecast.choose_threshold(labels, score, sample_weight=weight) == best


def test_a_threshold_that_flags_nothing_is_warned_of_and_is_itself_a_rule():
    with pytest.warns(rarecast.DataWarning, match="flags nothing"):
        threshold = rarecast.choose_threshold([0, 0, 1], [1.0, 1.0, 0.2], "accuracy")
    with warnings.catch_warnings(action="ignore"):
        assert rarecast.choose_threshold([0, 1], [0.1, 0.2], threshold) == threshold > 1


def test_f1_says_that_it_is_only_a_default():
    table = Scored(np.array([0.1, 0.9]), np.array([False, True]))
    assert [finding.code for finding in decide("f1", table)[1]] == ["default-threshold"]
    assert decide("mcc", table)[1] == []


@pytest.mark.parametrize(
    ("y_true", "y_proba", "rule", "cause"),
    [
        ([0, 0], [0.1, 0.2], "f1", "hold 0 events"),
        ([0, 1], [0.1, np.nan], "f1", "y_proba"),
        ([0, 1], [-3, 2], "cost_fp=1,cost_fn=9", "costs need probabilities"),
        ([0, 1], [0.1, 0.2], "cost_fp=1,cost_fn=amount", "no single threshold"),
    ],
)
def test_what_cannot_give_a_threshold_is_refused(y_true, y_proba, rule, cause):
    with pytest.raises(ValueError, match=cause):
        rarecast.choose_threshold(y_true, y_proba, rule)
