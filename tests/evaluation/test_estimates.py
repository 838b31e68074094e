"""What `evaluate` takes and refuses: arrays, rules, costs, segments and table columns."""

import datetime as dt
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from rarecast import DataError, UsageError, choose_threshold, evaluate, evaluate_regression
from tests.evaluation.helpers import calibrated, findings, values
from tests.seams import main

Y, P = calibrated(2000)
LABELS = np.where(Y, "fraud", "ok")
AMOUNT = np.random.default_rng(3).lognormal(4, 1, len(Y))


@pytest.mark.parametrize(
    "convert", [list, pd.Series, pd.Categorical, pd.array, pl.Series, pa.array, pl.DataFrame]
)
@pytest.mark.parametrize("y", [Y, Y == 1, Y + 1, 2 * Y - 1, LABELS])
def test_any_library_and_any_two_labels(convert, y):
    found = evaluate(convert(y), convert(P), n_resamples=0)
    assert found.metrics.equals(evaluate(Y, P, n_resamples=0).metrics)


def test_predicted_labels_are_read_as_labels():
    assert values(evaluate([1, 1, 1, 2], [1, 1, 2, 2]), "tp", "fp") == [1, 1]
    assert values(evaluate([0, 0, 1], [0, 1, 1], pos_label=0), "tp", "fn") == [1, 1]
    assert values(evaluate(["ok", "ok", "ok", "bad"], [0, 0, 1, 1]), "tp", "fp") == [1, 1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y_proba": [0.1, np.nan, np.nan]}, r"y_proba\[1\]: found nan; 2 of 3 rows"),
        ({"y_proba": {"a": [0.1, 0.2, np.inf]}}, r"y_proba\['a'\]\[2\]: found inf"),
        ({"y_proba": pl.Series([0.1, None, 0.3])}, r"y_proba\[1\]"),
        ({"y_proba": np.ma.masked_equal([0.1, 0.2, 0.3], 0.2)}, r"y_proba\[1\]: found nothing"),
        ({"y_proba": [0.1, "high", 0.3]}, r'y_proba\[1\]: found "high"'),
        ({"y_proba": [0.1, 0.2]}, "y_proba has 2 rows, but y_true has 3"),
        ({"y_proba": np.ones((3, 2))}, "the event's column"),
        ({"y_true": [0, 1, 2]}, r"y_true\[2\]: found 2"),
        ({"y_true": [None, np.nan, " "]}, "y_true: every row is empty"),
        ({"y_true": [], "y_proba": []}, "y_true: there are no rows"),
        ({"y_true": "y"}, "y_true: found one str"),
        ({"y_proba": ["no", "yes", "maybe"]}, r'y_proba\[2\]: found "maybe"'),
        ({"sample_weight": [1, -2, 1]}, r"sample_weight\[1\]: found -2; 1 of 3 rows is negative"),
        ({"sample_weight": [0, 0, 0]}, "every weight is zero"),
        ({"groups": ["a", None, "b"]}, r"groups\[1\]"),
        ({"by": [1, 2]}, "by has 2 rows"),
        ({"y_proba": [1, 2, 3], "threshold": "cost_fp=1,cost_fn=9"}, "a cost rule needs"),
    ],
)
def test_bad_data_is_refused_with_its_position(changes, message):
    with pytest.raises(DataError, match=message):
        evaluate(**{"y_true": [0, 0, 1], "y_proba": [0.1, 0.2, 0.3], **changes})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"confidence_level": 95}, "confidence_level is 95"),
        ({"n_resamples": -1}, "n_resamples is -1"),
        ({"random_state": "x"}, "random_state is 'x'"),
        ({"threshold": "f2"}, "The rules are"),
        ({"threshold": 50}, "from 0 to 1"),
        ({"threshold": np.nan}, "The rules are"),
        ({"threshold": "cost_fp=1,cost_fn=amount"}, "arrays have no columns"),
        ({"y_proba": {}}, "at least one model"),
    ],
)
def test_bad_arguments_are_refused(changes, message):
    with pytest.raises(UsageError, match=message):
        evaluate(**{"y_true": [0, 0, 1], "y_proba": [0.1, 0.2, 0.3], **changes})


@pytest.mark.parametrize("rule", ["f1", "mcc", "min_recall=0.8", "max_flag_rate=0.02"])
def test_a_searched_threshold_is_each_models_own_and_optimistic(rule):
    report = evaluate(Y, {"a": P, "b": P / 2}, threshold=rule, n_resamples=0)
    cut = choose_threshold(Y, P, rule)
    assert report.to_dict()["thresholds"] == pytest.approx({"a": cut, "b": cut / 2})
    assert rule in findings(report)["optimistic-threshold"]


def test_an_unreachable_floor_names_its_model():
    with pytest.raises(DataError, match='Model "b"'):
        evaluate(Y, {"a": (Y + P) / 2, "b": 1 - P}, threshold="min_precision=0.8")


def totals(results):
    return {cost["policy"]: cost["total"] for cost in results["costs"]}


def costs_by_hand(flagged, miss, weight=1):
    policies = {"rule": flagged, "flag_nothing": 0, "flag_everything": 1, "cut_at_half": P >= 0.5}
    return pytest.approx(
        {name: np.sum(weight * np.where(Y, (1 - f) * miss, f * 5)) for name, f in policies.items()}
    )


def test_fixed_costs_are_totalled_beside_the_alternatives():
    report = evaluate(Y, P, threshold="cost_fp=5,cost_fn=95", sample_weight=AMOUNT)
    assert totals(report.to_dict()) == costs_by_hand(P >= 0.05, 95, AMOUNT)
    assert "optimistic-threshold" not in findings(report)


@pytest.mark.parametrize(
    ("levels", "names"),
    [
        (["b", None, "a"], ["a", "b", "(missing)"]),
        ([10.0, np.nan, 9.0], ["9", "10", "(missing)"]),
        (
            [dt.date(2024, 2, 1), None, dt.date(2024, 1, 1)],
            ["2024-01-01", "2024-02-01", "(missing)"],
        ),
    ],
)
def test_a_segment_is_its_rows_evaluated_alone(levels, names):
    index = np.arange(len(Y)) % 3
    by = pl.Series(levels).gather(index)
    for run, keywords in ((evaluate, {"threshold": 0.2}), (evaluate_regression, {})):
        segments = run(Y, P, by=by, **keywords).to_dict()["segments"]
        assert [segment["segment"] for segment in segments] == names
        assert segments[0]["metrics"] == run(Y[2::3], P[2::3], **keywords).to_dict()["metrics"]


def test_too_many_segments_are_refused():
    with pytest.raises(DataError, match="by: found 2,000 distinct"):
        evaluate(Y, P, by=P)


@pytest.fixture
def table(tmp_path):
    columns = {
        "label": LABELS,
        "p": P,
        "biased": 10 * P / (9 * P + 1),
        "said": np.where(P >= 0.2, "fraud", "ok"),
        "amount": AMOUNT,
        "loss": AMOUNT * Y,
        "customer": 10**18 + np.arange(len(Y)) // 4,
        "shop": np.arange(len(Y)) % 2,
    }
    pl.DataFrame(columns).write_csv(tmp_path / "t.csv")
    return tmp_path / "t.csv"


@pytest.fixture
def results(table, capsys):
    """Return a function that gives the command's JSON results for the table."""

    def run(options):
        assert main(["evaluate", str(table), "--json", *options.split()]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def refusal(path, options, capsys):
    assert main(["evaluate", str(path), *options.split()]) == 1
    message = " ".join(capsys.readouterr().err.split())
    assert "Unexpected" not in message  # as a fault in rarecast also gives status 1
    return message


def estimate(results, name):
    [row] = [row for row in results["metrics"] if row["metric"] == name]
    return row["estimate"]


def test_columns_give_what_arrays_do(table, results):
    roles = "--sample-weight amount --groups customer --by shop"
    found = results(f"--target Label --probability p --prediction said {roles}")
    frame = pl.read_csv(table)
    arrays = {"sample_weight": frame["amount"], "groups": frame["customer"], "by": frame["shop"]}
    expected = evaluate(LABELS, {"p": P, "said": frame["said"]}, **arrays)
    upper = [row["upper"] for row in found["metrics"]]
    assert upper == pytest.approx(expected.metrics["upper"].to_list())
    assert [segment["segment"] for segment in found["segments"]] == ["0", "1"]
    regression = results("--target loss --prediction amount --regression")
    assert estimate(regression, "bias") == pytest.approx(np.mean(AMOUNT * (1 - Y)))


def test_a_keep_rate_is_corrected_for(results):
    found = results("--target label --probability biased --negative-keep-rate 0.1")
    assert estimate(found, "mean_probability") == pytest.approx(P.mean())


def test_a_cost_column_decides_row_by_row(table, results, capsys):
    options = "--target label --probability p --threshold cost_fp=5,cost_fn="
    found = results(f"{options}amount")
    flagged = P * AMOUNT >= (1 - P) * 5
    assert totals(found) == costs_by_hand(flagged, AMOUNT)
    assert estimate(found, "flag_rate") == pytest.approx(flagged.mean())
    assert "after the outcome" in refusal(table, f"{options}loss", capsys)


def test_a_bad_cell_is_named_by_its_line(tmp_path, capsys):
    (tmp_path / "t.csv").write_text("y,p\n0,0.1\n1,0.9\n0,\n")
    message = refusal(tmp_path / "t.csv", "--target y --probability p", capsys)
    assert 't.csv, line 4, column "p": found' in message


def test_the_evidence_in_a_model_file_needs_no_heavy_import():
    code = (
        "import sys, rarecast._evaluation.results, rarecast._metrics.catalogue;"
        "sys.exit(bool({'scipy', 'polars', 'numba', 'sklearn'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_segments_may_be_pandas_intervals_and_keep_their_order():
    import pandas as pd

    age = pd.Series([5, 50, 500] * 10)
    by = pd.cut(age, [0, 9, 100, 1000])
    segments = evaluate([0, 1] * 15, [0.2, 0.7] * 15, by=by).to_dict()["segments"]
    assert [each["segment"] for each in segments] == ["(0, 9]", "(9, 100]", "(100, 1000]"]


@pytest.mark.parametrize("rule", ["min_recall=0.9", "max_fpr=0.01", "accuracy", "f1"])
def test_a_rule_does_not_change_predicted_labels(rule):
    rng = np.random.default_rng(0)
    event = rng.random(3000) < 0.1
    score = rng.normal(size=3000) + 1.5 * event
    labels = (score > 1).astype(int)
    report = evaluate(event, {"old": labels, "new": score}, threshold=rule)
    counts = dict(report.metrics.filter(model="old").select("metric", "estimate").rows())
    assert (counts["tp"], counts["fp"]) == (labels[event].sum(), labels[~event].sum())
    with pytest.raises(DataError, match="needs scores to choose from"):
        evaluate(event, labels, threshold=rule)


def test_single_precision_scores_reach_a_threshold_that_they_equal():
    def caught(scores, threshold):
        report = evaluate([0, 1, 1, 1], scores, threshold=threshold)
        return report.metrics.filter(metric="tp")["estimate"].item()

    assert caught(np.array([0.1, 0.7, 0.7, 0.9], np.float32), 0.7) == 3
    assert caught([0.1, 0.5, 0.5, 0.9], 0.5 + 1e-12) == 1


@pytest.mark.parametrize("unit", ["ns", "s"])
def test_durations_are_refused_as_their_unit_is_ambiguous(unit):
    waits = np.array([1, 2, 3], f"m8[{unit}]")
    with pytest.raises(DataError, match="Convert them to numbers"):
        evaluate_regression(waits, waits)
