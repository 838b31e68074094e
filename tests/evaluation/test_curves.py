import numpy as np
import polars as pl
import pytest
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import precision_recall_curve, roc_curve

from rarecast import evaluate, evaluate_regression
from rarecast._evaluation.curves import CURVES, available_curves, curve
from tests.evaluation.helpers import calibrated, rows, values
from tests.render.samples import altered

Y, P = calibrated(1500)
TIED, WEIGHT = P.round(2), np.arange(1500) % 5 + 0.5


def test_small_tables_give_every_point():
    report = evaluate(Y, TIED, threshold=0.2, sample_weight=WEIGHT)
    expected = roc_curve(Y, TIED, sample_weight=WEIGHT, drop_intermediate=False)
    found = report.curve("roc").select("fpr", "tpr", "threshold").to_numpy().T
    assert found == pytest.approx(np.array(expected))
    precision, recall, _ = precision_recall_curve(Y, TIED, sample_weight=WEIGHT)
    found = report.curve("precision_recall").select("precision", "recall").to_numpy()[::-1].T
    assert found == pytest.approx(np.array([precision[:-1], recall[:-1]]))
    at_cut = report.curve("thresholds").filter(threshold=0.2).drop("model", "threshold")
    assert at_cut.row(0) == pytest.approx(values(report, *at_cut.columns))
    gain = report.curve("gain")
    assert gain.row(0)[2:] == (0, 0, None)
    assert gain.row(-1)[2:] == pytest.approx((1, 1, 1))


def test_reliability_has_predicted_on_x_and_observed_on_y():
    points = evaluate(Y, np.sqrt(TIED), sample_weight=WEIGHT).curve("reliability")
    fit = IsotonicRegression().fit(np.sqrt(TIED), Y, sample_weight=WEIGHT)
    line, bins = points.filter(kind="isotonic"), points.filter(kind="bin")
    assert line["observed"].to_numpy() == pytest.approx(fit.predict(line["predicted"]))
    assert (line["observed"] < line["lower"]).mean() > 0.5
    assert (bins["rows"].sum(), bins["events"].sum()) == (1500, Y.sum())
    assert (bins["observed"] < bins["predicted"])[1:].all()


@pytest.mark.parametrize("keep_rate", [1, 0.2])
def test_the_band_covers_a_calibrated_curve(keep_rate):
    inside = []
    for seed in range(12):
        y, p = calibrated(3000, seed=seed)
        kept = (y == 1) | (np.arange(3000) % round(1 / keep_rate) == 0)
        weight = np.where(y, 1, 1 / keep_rate)[kept]
        report = evaluate(y[kept], p[kept].round(3), sample_weight=weight, n_resamples=0)
        line = report.curve("reliability").filter(kind="isotonic")
        inside.append(line["observed"].is_between(line["lower"], line["upper"]).mean())
    assert 0.88 < np.mean(inside) < 0.995


def test_large_rare_tables_give_few_points_that_are_all_exact():
    y, p = calibrated(500_000, centre=-8)
    report = evaluate(y, p, threshold=0.0123, n_resamples=0)
    points = report.curve("thresholds")
    assert len(points) < 3000
    for side, column in ((1, "tp"), (0, "fp")):
        scores = np.sort(p[y == side])
        flagged = len(scores) - scores.searchsorted(points["threshold"])
        assert flagged.tolist() == points[column].to_list()
    assert points["recall"].diff().max() < 0.01
    assert points.filter(pl.col("threshold") >= 0.0123)["fp"][-1] == rows(report)["fp"]["estimate"]

    histogram = report.curve("histogram")
    edges = [*histogram["lower"], histogram["upper"][-1]]
    assert histogram["rows"].to_list() == np.histogram(p, edges)[0].tolist()
    assert histogram["share"].sum() == pytest.approx(1)
    assert histogram["share"].max() < 0.15

    bins = report.curve("reliability").filter(kind="bin")
    assert bins["events"].max() < 0.2 * y.sum()
    assert (bins["predicted"] * bins["rows"]).sum() == pytest.approx(p.sum())

    benefit = report.curve("net_benefit").filter(threshold=0.002)["net_benefit"].item()
    assert benefit == pytest.approx(np.mean((p >= 0.002) * np.where(y, 1, -0.002 / 0.998)))


def test_regression_curves_hold_a_bounded_sample():
    actual = np.arange(20_000.0)
    report = evaluate_regression(actual, {"high": actual + 2, "low": actual - 1})
    assert report.curve("actual").shape == (10_000, 3)
    residuals = report.curve("residuals").select("model", "residual").unique()
    assert dict(residuals.iter_rows()) == {"high": -2, "low": 1}


def test_importance_is_ranked():
    evidence = altered(evaluate(Y, P), importance={"a": 0.1, "b": 0.7})._evidence
    assert curve(evidence, "importance").rows() == [("model", "b", 0.7), ("model", "a", 0.1)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("y", "scores", "missing"),
    [
        (Y, np.full(1500, 0.1), ""),
        (Y, P > 0.2, ""),
        (Y, {"raw": P * 90, "probability": P}, ""),
        (Y, np.full(1500, 7), "reliability net_benefit"),
        (0 * Y, P, "roc precision_recall gain"),
        ([1], [0.3], "roc"),
    ],
)
def test_a_curve_is_given_or_refused_with_the_reason(y, scores, missing):
    report = evaluate(y, scores, n_resamples=0)
    refused = {*missing.split(), "importance", "delays", "actual", "residuals"}
    refused |= {"counts_by_risk", "counts_by_exposure", "incidence"}
    assert set(available_curves(report._evidence)) == set(CURVES) - refused
    for name in CURVES:
        if name in refused:
            with pytest.raises(ValueError, match=f"no {name} curve: .* This report has"):
                report.curve(name)
        else:
            assert len(report.curve(name))
