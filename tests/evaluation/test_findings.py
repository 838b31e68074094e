import re

import numpy as np
import pytest
from scipy.special import expit, logit

from rarecast import DataError, evaluate, evaluate_regression
from tests.evaluation.helpers import calibrated, findings, rows, values

Y, P = calibrated(20_000)


def test_a_sound_model_gets_no_warning():
    assert [f for f in evaluate(Y, P, threshold=0.2).findings if f.level == "warning"] == []


@pytest.mark.parametrize(
    ("scores", "code", "words"),
    [
        (P / 4, "accuracy-no-better", "always saying no"),
        (P / 4, "nothing-flagged", "every event is missed"),
        (P / 4, "probabilities-too-low", "too low"),
        (expit(2 * logit(P) + 2), "calibration-slope", "too extreme"),
        (expit(logit(P) / 2 - 1), "calibration-slope", "too moderate"),
        (1 - P, "auc-below-half", "pos_label"),
        (np.sqrt(np.sqrt(P)), "worse-than-constant", "log loss"),
        (P.round(1), "certain-and-wrong", f"on {(Y[P < 0.05] == 1).sum()} rows"),
        (logit(P), "not-probabilities", "scores run from"),
        (P > 0.2, "hard-labels", "only 0 and 1"),
    ],
)
def test_each_flaw_is_named_for_its_model(scores, code, words):
    report = evaluate(Y, {"flawed": scores, "sound": P}, n_resamples=0)
    [message] = [f.message for f in report.findings if f.code == code]
    assert message.startswith('Model "flawed": ')
    assert words in message


def test_under_sampling_is_traced_to_its_keep_rate():
    message = findings(evaluate(Y, expit(logit(P) - np.log(0.05))))["probabilities-too-high"]
    assert float(re.search(r"rate=([\d.]+)", message)[1]) == pytest.approx(0.05, rel=0.1)


def test_few_events_are_counted_by_their_groups():
    y, p = Y[:300], P[:300]
    assert f"only {y.sum()} events." in findings(evaluate(y, p))["few-events"]
    groups = np.arange(300).repeat(10)
    assert "few-events" not in findings(evaluate(y[groups], p[groups]))
    report = evaluate(y[groups], p[groups], groups=groups)
    assert (
        f"{10 * y.sum()} events, which count as only {y.sum()} events"
        in findings(report)["few-events"]
    )


def test_an_auc_below_half_is_reported_only_if_significant():
    noise = [np.random.default_rng(seed).random(2000) for seed in range(20)]
    reports = [evaluate(Y[:2000], scores, n_resamples=0) for scores in noise]
    assert sum(values(report, "roc_auc")[0] < 0.5 for report in reports) >= 5
    assert sum("auc-below-half" in findings(report) for report in reports) <= 1


@pytest.mark.parametrize(("third", "remedy"), [(2, "stray labels"), (80, "real classes")])
def test_stray_labels_and_a_real_third_class_get_different_advice(third, remedy):
    labels = ["ok"] * 500 + ["late"] * 100 + ["lost"] * third
    with pytest.raises(DataError, match=remedy):
        evaluate(labels, np.zeros(len(labels)))


def test_one_class_leaves_metrics_undefined_with_the_reason():
    report = evaluate([0, 0, 0], [0.1, 0.2, 0.7])
    assert values(report, "tp", "fp", "tn", "fn", "precision") == [0, 1, 2, 0, 0]
    for name in ("average_precision", "roc_auc", "recall", "calibration_slope"):
        assert rows(report)[name]["reason"] == "there are no events"
    assert 'no events ("1")' in findings(report)["one-class"]


def test_labels_and_raw_scores_give_only_the_metrics_defined_for_them():
    def defined(report):
        return {name for name, row in rows(report).items() if row["estimate"] is not None}

    full, raw = evaluate(Y, P, threshold=0.2), evaluate(Y, logit(P), threshold=logit(0.2).item())
    labels = evaluate(Y, P >= 0.2)
    assert defined(raw) - defined(labels) == {"roc_auc", "average_precision", "ks"}
    assert values(raw, "roc_auc", "f1") == values(full, "roc_auc", "f1")
    assert values(labels, "mcc", "event_rate") == values(full, "mcc", "event_rate")
    assert "not probabilities" in rows(raw)["log_loss"]["reason"]
    assert "labels" in rows(labels)["roc_auc"]["reason"]


def test_regression_with_zero_or_constant_actuals_or_negative_r2():
    report = evaluate_regression([0, 10], [1, 10])
    assert values(report, "mape", "wape") == [0, 0.1]
    assert "1 of 2 rows" in findings(report)["mape-skips-zeros"]
    constant = evaluate_regression([0.1, 0.1, 0.1], [0.1, 0.2, 0.3])
    assert rows(constant)["r2"]["reason"] == "the actual values do not vary"
    assert "R² is -3" in findings(evaluate_regression([1, 2], [2, 1]))["worse-than-constant"]


def test_many_events_in_a_few_dozen_alike_districts_are_not_few():
    rng = np.random.default_rng(0)
    p = rng.uniform(0, 0.2, 20_000)
    y, district = rng.random(20_000) < p, rng.integers(0, 30, 20_000)
    assert "few-events" not in findings(evaluate(y, p, groups=district))
    assert "few-events" in findings(evaluate(y | (district < 3), p, groups=district))
