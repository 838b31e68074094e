"""Disparities, the calibration of segments, and risk bands, for any predictions."""

import json

import numpy as np
import polars as pl
import pytest
from fairlearn import metrics as fair
from scipy.stats import binomtest
from sklearn.metrics import precision_score

import rarecast
from benchmarks import segments as simulation
from tests.render.samples import altered, scaled_odds, true_probabilities

Y, P = true_probabilities(6000, centre=-3.0)
BY = np.random.default_rng(1).choice(["a", "b", "c"], len(Y), p=[0.2, 0.5, 0.3])
WEIGHT = np.random.default_rng(2).integers(0, 4, len(Y))


def evaluate(y=Y, p=P, **keywords):
    return rarecast.evaluate(y, p, **{"threshold": 0.2, "n_resamples": 0, **keywords})


def gaps(report):
    rows = report.to_dict()["disparities"]
    return {
        (d["metric"], d["measure"], d["segment"] if d["scope"] == "segment" else None): d
        for d in rows
    }


def finding(report):
    return next((f for f in report.findings if f.code == "segment-miscalibrated"), None)


@pytest.mark.parametrize("weight", [None, WEIGHT])
def test_disparities_equal_those_of_fairlearn(weight):
    score = np.where(BY == "a", scaled_odds(P, 2), P)
    functions = {
        "flag_rate": fair.selection_rate,
        "false_positive_rate": fair.false_positive_rate,
        "false_negative_rate": fair.false_negative_rate,
        "recall": fair.true_positive_rate,
        "precision": precision_score,
    }
    theirs = fair.MetricFrame(
        metrics=functions,
        y_true=Y.astype(int),
        y_pred=(score >= 0.2).astype(int),
        sensitive_features=BY,
        sample_params={name: {"sample_weight": weight} for name in functions},
    )
    ours = gaps(evaluate(p=score, by=BY, sample_weight=weight))
    for name in functions:
        rate = theirs.by_group[name]
        expected = {("difference", None): theirs.difference()[name]}
        expected["ratio", None] = theirs.ratio()[name]
        expected |= {("difference", s): rate[s] - rate["b"] for s in "ac"}
        expected |= {("ratio", s): rate[s] / rate["b"] for s in "ac"}
        for key, value in expected.items():
            found = ours[name, *key]
            assert found["estimate"] == pytest.approx(value, abs=1e-12)
            assert found["lower"] < value < found["upper"]
        widest = ours[name, "difference", None]
        assert (widest["segment"], widest["reference"]) == (rate.idxmax(), rate.idxmin())


@pytest.mark.parametrize("design", simulation.DESIGNS)
def test_the_intervals_cover(design):
    found = simulation.coverage(simulation.POPULATIONS["2 apart"], design, 80, rows=3000)
    assert 0.92 <= np.mean(list(found.values())) <= 0.98


@pytest.mark.parametrize("design", simulation.DESIGNS)
def test_sound_segments_seldom_give_the_finding(design):
    assert simulation.alarm_rate(design, 100, 3000) <= 0.1


def test_pure_noise_shows_no_fault_and_no_gap():
    alarms = clear_gaps = 0
    for seed in range(10):
        random = np.random.default_rng(seed)
        y, by = random.random(4000) < 0.1, random.integers(0, 10, 4000)
        report = evaluate(y, random.uniform(0.099, 0.101, 4000), by=by, threshold=0.1)
        alarms += finding(report) is not None
        clear_gaps += gaps(report)["flag_rate", "difference", None]["lower"] > 0
    assert alarms <= 1
    assert clear_gaps <= 1


def test_the_finding_names_the_segment_and_the_model_at_fault():
    centre = np.log(P / (1 - P)).mean()
    steep = 1 / (1 + np.exp(-(np.log(P / (1 - P)) - centre) * 1.7 - centre + 1.2))
    models = {"true": P, "high": np.where(BY == "c", scaled_odds(P, 2), P)}
    models["steep"] = np.where(BY == "b", steep, P)
    found = {f.model: f for f in evaluate(p=models, by=BY).findings if "segment" in f.code}
    assert found.keys() == {"high", "steep"}
    assert "1 of 3 segments" in found["high"].message
    assert 'in "c" they average' in found["high"].message
    assert 'in "b" the slope is 0.' in found["steep"].message


def test_a_fault_must_be_large_as_well_as_beyond_chance():
    y, p = np.arange(200_000) % 2 == 0, np.full(200_000, 0.51)
    by = np.arange(200_000) % 4 < 2
    assert finding(evaluate(y, p, by=by)) is None
    assert finding(evaluate(y, p + 0.03, by=by))


def test_copies_within_a_group_add_no_certainty():
    once = gaps(evaluate(by=BY))
    rows = np.arange(len(Y)).repeat(4)
    copied = gaps(evaluate(Y[rows], P[rows], by=BY[rows], groups=rows))
    for key, each in once.items():
        for bound in ("lower", "upper"):
            assert copied[key][bound] == pytest.approx(each[bound], abs=0.01)


def test_groups_that_span_the_segments_pair_them():
    twice = np.tile(np.arange(len(Y)), 2)
    keywords = {"y": Y[twice], "p": P[twice], "by": np.arange(len(twice)) < len(Y)}
    apart, paired = (
        gaps(evaluate(**keywords, groups=groups))["flag_rate", "difference", "True"]
        for groups in (None, twice)
    )
    assert paired["upper"] < apart["upper"] / 4


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("keywords", [{}, {"groups": [0, 0, 0, 1, 1, 2]}, {"threshold": "top=1"}])
def test_what_cannot_be_compared_is_null(keywords):
    y, p = [0, 1, 0, 0, 0, 1], [0.1, 0.9, 0.0, 0.0, 0.0, 0.1]
    report = evaluate(y, p, by=["x", "x", "x", "y", "y", None], **keywords)
    found = gaps(report)
    assert found["recall", "ratio", "y"]["estimate"] is None
    assert found["flag_rate", "ratio", "y"]["estimate"] == 0
    assert ("precision", "ratio", None) not in found
    json.dumps(report.to_dict(), allow_nan=False)
    assert evaluate(y, p, by=["x"] * 6).to_dict()["disparities"] == []


def test_labels_have_disparities_but_no_calibration():
    found = gaps(evaluate(p=P >= 0.2, by=BY))
    assert found == {k: d for k, d in gaps(evaluate(by=BY)).items() if "expected" not in k[0]}


def test_the_bands_are_the_tenths_of_the_rows():
    report, order = evaluate(), np.argsort(-P).reshape(10, -1)
    bands, events = report.curve("bands"), Y[order].sum(axis=1)
    assert bands["band"].to_list() == list(range(1, 11))
    assert bands["rows"].to_list() == [600] * 10
    expected = {
        "threshold": P[order].min(axis=1),
        "events": events,
        "predicted": P[order].mean(axis=1),
        "observed": events / 600,
        "lift": events / 600 / Y.mean(),
        "event_share": events / Y.sum(),
        "recall": events.cumsum() / Y.sum(),
        "lower": [binomtest(n, 600).proportion_ci().low for n in events],
        "upper": [binomtest(n, 600).proportion_ci().high for n in events],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(bands[name], values, atol=1e-9, err_msg=name)
    assert [bar.get_height() for bar in report.plot("bands").patches] == bands["observed"].to_list()
    earlier = altered(report, bands={}).curve("bands")  # a report that stored none
    np.testing.assert_allclose(earlier["observed"], bands["observed"], atol=0.01)


def test_bands_allow_for_weights_groups_and_ties():
    rows = np.arange(len(Y)).repeat(WEIGHT)
    weighted = evaluate(sample_weight=WEIGHT).curve("bands")
    copied = evaluate(Y[rows], P[rows], groups=rows).curve("bands")
    for name in ("predicted", "observed", "lift", "recall", "upper"):
        np.testing.assert_allclose(weighted[name], copied[name], rtol=0.01)
    tied = evaluate(p=np.where(P > 0.1, 7.0, -2.0)).curve("bands")
    assert tied["rows"].to_list() == [(P > 0.1).sum(), (P <= 0.1).sum()]
    assert tied.select(pl.col("predicted").count()).item() == 0
