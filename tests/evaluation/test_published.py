"""Values from textbooks, and those that other packages publish for their own data."""

import json

import numpy as np
import polars as pl
import pytest

from rarecast import evaluate, evaluate_regression, metrics
from tests.evaluation.helpers import bounds, comparison, values


def test_a_hundred_emails():
    counts = [5, 5, 5, 85]
    spam = np.repeat(["spam", "spam", "ham", "ham"], counts)
    filed = np.repeat(["spam", "ham", "spam", "ham"], counts)
    report = evaluate(spam, filed)
    assert values(report, "tp", "fn", "fp", "tn") == counts
    assert values(report, "accuracy", "precision", "recall") == [0.9, 0.5, 0.5]


@pytest.mark.parametrize(
    ("threshold", "expected"),
    [(0.75, [3, 0, 100, 50]), (0.62, [4, 1, 80, 67]), (0.5, [4, 3, 57, 67])],
)
def test_six_events_at_three_thresholds(threshold, expected):
    score = [0.95, 0.85, 0.75, 0.7, 0.65, 0.55, 0.5, 0.4, 0.3, 0.2, 0.1, 0.05]
    report = evaluate([1, 1, 1, 0, 1, 0, 0, 1, 0, 1, 0, 0], score, threshold=threshold)
    tp, fp, precision, recall = values(report, "tp", "fp", "precision", "recall")
    assert [tp, fp, round(100 * precision), round(100 * recall)] == expected


def asah(table):
    def report(scores, **keywords):
        return evaluate(table["outcome"], scores, pos_label="Poor", **keywords)

    test = comparison(report({name: table[name] for name in ("s100b", "wfns")}), "roc_auc")
    z = test["difference"] / (test["upper"] - test["difference"]) * 1.959963984540054
    youden = report(table["s100b"], threshold="youden")
    threshold = youden.to_dict()["threshold"]
    assert threshold == 0.22
    midpoint = (threshold + table["s100b"].filter(table["s100b"] < threshold).max()) / 2
    return {
        "auc.wfns": values(report(table["wfns"]), "roc_auc"),
        "auc.s100b": values(youden, "roc_auc"),
        "paired_delong.wfns.s100b": [z, test["p_value"], test["lower"], test["upper"]],
        "youden.s100b": [midpoint, *values(youden, "recall", "specificity", "tp", "fp")],
    }


def niamey(table):
    parts = "miscalibration", "discrimination", "uncertainty"
    ens, emos = (evaluate(table["obs"], table[name]) for name in ("ENS", "EMOS"))
    return {
        "corp.ENS": values(ens, *parts),
        "corp.EMOS": values(emos, *parts),
        "corp.EMOS.readme": values(emos, "brier", *parts),
    }


def two_class(table):
    names = {
        "roc_auc": "roc_auc",
        "roc-auc": "roc_auc",
        "brier": "brier",
        "accuracy": "accuracy",
        "average-precision": "average_precision",
        "bal-accuracy": "balanced_accuracy",
        "f_meas": "f1",
        "mcc": "mcc",
        "mn_log_loss": "log_loss",
        "npv": "npv",
        "precision": "precision",
        "recall": "recall",
    }
    found = {}
    for suffix, weight in (("", None), (".weighted", table["weight"])):
        keywords = {"pos_label": "Class1", "sample_weight": weight}
        report = evaluate(table["truth"], table["Class1"], **keywords)
        found |= {theirs + suffix: values(report, ours) for theirs, ours in names.items()}
        half = metrics.fbeta(table["truth"], table["predicted"], beta=0.5, **keywords)
        found[f"f_meas_beta_.5{suffix}"] = [half]
    return found


def solubility(table):
    found = {}
    for suffix, weight in (("", None), (".weighted", table["weight"])):
        report = evaluate_regression(table["solubility"], table["prediction"], sample_weight=weight)
        for theirs, ours in (("rmse", "rmse"), ("mae", "mae"), ("rsq_trad", "r2")):
            found[theirs + suffix] = values(report, ours)
    return found


def dcurves(table):
    curve = evaluate(table["cancer"], table["famhistory"]).curve("net_benefit")
    curve = curve.filter(pl.col("threshold").is_in([step / 100 for step in range(100)]))
    return {
        "net_benefit.all": curve["flag_everything"].to_list(),
        "net_benefit.famhistory": curve["net_benefit"].to_list()[1:],
    }


def calib(table):
    report = evaluate(table["y"], table["p"])
    names = {
        "slope": "calibration_slope",
        "intercept": "calibration_intercept",
        "auc": "roc_auc",
        "brier": "brier",
        "brier_scaled": "brier_skill",
    }
    return {theirs: values(report, ours) for theirs, ours in names.items()} | {
        f"{theirs}_ci": bounds(report, ours) for theirs, ours in names.items()
    }


def test_every_published_value(shared):
    folder = shared / "reference"
    published = json.loads((folder / "values.json").read_text())["values"]
    assert len(published) >= 39
    sources = {f.__name__: f for f in (asah, niamey, two_class, solubility, dcurves, calib)}
    found = {}
    for entry in published:
        source, name = entry["id"].split(".", 1)
        if source not in found:
            found[source] = sources[source](pl.read_csv(folder / entry["data"]))
        expected = pytest.approx(np.ravel(entry["value"]), rel=0, abs=entry["tolerance"])
        assert found[source][name] == expected, entry["id"]
