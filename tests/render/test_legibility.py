"""Tables and charts that a reader can follow: segments, several models, scores and long names."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure

import rarecast
from rarecast._render.content import segments, tables
from rarecast._render.content.lookup import Lookup
from tests.render.samples import LONG, scaled_odds, true_probabilities
from tests.seams import main

Y, P = true_probabilities(3000, -2.0)
ROW = np.arange(3000)
BLURRED = scaled_odds(P, np.random.default_rng(1).lognormal(0, 2, 3000))
POINTS = 600 + 30 * np.log(P / (1 - P))


def evaluated(scores, **options):
    return rarecast.evaluate(Y, scores, n_resamples=0, **options)


def test_each_segment_marks_its_best_model_on_the_deciding_metric():
    is_east = ROW % 2 == 0
    models = {"a": np.where(is_east, P, BLURRED), "b": np.where(is_east, BLURRED, P)}
    report = evaluated(models, by=np.where(is_east, "east", "west"))
    table = tables.segment_table(Lookup(report._evidence))
    assert table.header[1] == "Average precision"
    assert [(row[0], row[1].best) for row in table.rows] == [
        *(("a", True), ("b", False), ("a", False), ("b", True))
    ]
    assert table.headings[2].startswith(f"west: 1,500 rows, {Y[~is_east].sum()} events")


def test_the_widest_gaps_are_in_points_and_name_only_segments_that_are_shown():
    by = np.minimum(ROW // 55, 49) + (ROW >= 2970) * (1 + ROW % 5)  # five small ones come last
    results = Lookup(evaluated(P, by=by, threshold=0.2)._evidence)
    gaps, shown = segments.gap_table(results), tables.segment_table(results)
    named = {name for row in gaps.rows for name in re.findall(r'"(\d+)"', row[-1])}
    assert max(map(int, named)) >= 50
    assert named <= {row[0] for row in shown.rows}
    assert re.fullmatch(r"[\d.]+ points", gaps.rows[0][1].text)


@pytest.mark.parametrize(
    "names",
    [
        ["under 18", "18-64", "65+", "not given"],
        ["< $500", "$500 to $999", "$1,000 to $9,999", "10k or more"],
        ["(-inf, -2.5]", "(-2.5, 0.0]", "(0.0, 10.0]", "(10.0, inf]"],
        ["Ward 2", "ward 9", "Ward 10", "Yard"],
    ],
)
def test_segments_come_in_reading_order(names):
    for by in (np.resize(names[::-1], 3000), pd.Categorical(np.resize(names, 3000))):
        assert [s["segment"] for s in evaluated(P, by=by).to_dict()["segments"]] == names


def test_a_terminal_gets_three_narrow_tables_for_long_names_by_segment():
    by = pl.Series("the_sales_area_of_the_customer_at_the_time_of_the_renewal", ROW % 3)
    for scores in (dict(zip(LONG, [P, BLURRED, P**2], strict=True)), P):
        lines = repr(evaluated(scores, by=by)).splitlines()
        assert sum(line.startswith("----") for line in lines) == 3
        assert max(map(len, lines)) <= 100


def test_a_forecast_of_zeros_does_not_win_on_rare_amounts():
    claims = Y * np.random.default_rng(2).gamma(2, 500, 3000)
    report = rarecast.evaluate_regression(claims, {"nothing": 0 * P, "expected": 1000 * P})
    assert '"expected" has the best root mean squared error' in repr(report)
    report = rarecast.evaluate_regression(claims, {"nothing": 0 * P, "wild": 9000 * P})
    assert "None of the models beats guessing the mean." in repr(report)


def test_no_model_is_painted_over_the_others():
    report = rarecast.evaluate_regression(P, {"a": BLURRED, "b": P**2, "c": P**3})
    layers = report.plot("actual", Figure().add_subplot()).lines[:-1]
    colours = [line.get_color() for line in layers for _ in line.get_xdata()]
    for part in (colours, colours[-300:]):
        assert np.unique(part, return_counts=True)[1].tolist() == [len(part) // 3] * 3


@pytest.mark.parametrize("scores", [POINTS, np.log(P)], ids=["points", "negative"])
def test_no_threshold_is_assumed_for_scores_that_are_not_probabilities(scores, tmp_path):
    report = evaluated(scores, by=ROW % 2)
    assert (report.to_dict()["threshold"], report.to_dict()["threshold_rule"]) == (None, None)
    metrics = {row["metric"]: row for row in report.metrics.to_dicts()}
    assert metrics["roc_auc"]["estimate"] > 0.8
    assert "no threshold was given" in metrics["recall"]["reason"]
    for name in ("r.html", "r.md"):
        report.save(tmp_path / name)
        assert not re.search("are flagged|Rightly passed", (tmp_path / name).read_text())
    for name in ("roc", "thresholds", "gain"):
        report.plot(name, Figure().add_subplot())
    assert evaluated(scores, threshold=0.5).to_dict()["threshold"] == 0.5


def test_probabilities_keep_their_threshold_beside_scores(tmp_path, capsys):
    assert evaluated({"p": P, "points": POINTS}).to_dict()["thresholds"] == {
        "p": 0.5,
        "points": None,
    }
    pl.DataFrame({"y": Y, "points": POINTS}).write_csv(path := tmp_path / "scores.csv")
    main(["evaluate", str(path), "--target", "y", "--probability", "points"])
    assert "No threshold was given" in capsys.readouterr().out


@pytest.mark.usefixtures("few_resamples", "one_thread")
@pytest.mark.parametrize("calibration", ["beta", "sigmoid"])
def test_the_shapes_and_the_calibrations_curve_span_what_the_scores_do(calibration, tmp_path):
    rows = pl.DataFrame({"band": np.clip(np.log(P).round(), -6, 0), "y": Y})
    model = rarecast.train(rows, "y", learner="additive", calibration=calibration)
    model.save(tmp_path / "model")
    report = rarecast.load(tmp_path / "model").report
    [shape], curve = (
        getattr(report._evidence.explanation, n) for n in ("shapes", "calibration_curve")
    )
    odds = np.log(model.predict_proba(rows)) @ [-1, 1]
    assert np.ptp(curve.after if curve else shape.effect) == pytest.approx(np.ptp(odds), rel=0.02)
    report.save(tmp_path / "page.html")
    is_drawn = "Then the calibration" in (tmp_path / "page.html").read_text()
    assert is_drawn == (calibration == "beta")
