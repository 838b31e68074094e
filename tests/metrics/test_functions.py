"""`rarecast.metrics`, against scikit-learn, SciPy and the definitions."""

import pickle
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ks_2samp
from sklearn import metrics as sk
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

import rarecast
from rarecast import DataError, DataWarning, metrics
from rarecast._metrics.catalogue import CLASSIFICATION, METRICS


def cell(index):
    return lambda y, f, sample_weight: sk.confusion_matrix(y, f, sample_weight=sample_weight)[index]


def isotonic_brier(y, p, sample_weight):
    fit = IsotonicRegression().fit_transform(p, y, sample_weight=sample_weight)
    return np.average((y - np.nan_to_num(fit)) ** 2, weights=sample_weight)


OF_LABELS = {
    "tp": cell((1, 1)),
    "fp": cell((0, 1)),
    "tn": cell((0, 0)),
    "fn": cell((1, 0)),
    "accuracy": sk.accuracy_score,
    "balanced_accuracy": sk.balanced_accuracy_score,
    "precision": sk.precision_score,
    "recall": sk.recall_score,
    "specificity": partial(sk.recall_score, pos_label=0),
    "npv": partial(sk.precision_score, pos_label=0),
    "f1": sk.f1_score,
    "mcc": sk.matthews_corrcoef,
    "flag_rate": lambda y, f, sample_weight: np.average(f, weights=sample_weight),
    "lift": lambda y, f, sample_weight: (
        sk.precision_score(y, f, sample_weight=sample_weight) / np.average(y, weights=sample_weight)
    ),
}
OF_SCORES = {
    "roc_auc": sk.roc_auc_score,
    "average_precision": sk.average_precision_score,
    "ks": lambda *a, **k: np.abs(np.subtract(*sk.roc_curve(*a, **k)[:2])).max(),
    "log_loss": sk.log_loss,
    "brier": sk.brier_score_loss,
    "brier_skill": sk.d2_brier_score,
    "miscalibration": lambda *a, **k: sk.brier_score_loss(*a, **k) - isotonic_brier(*a, **k),
    "discrimination": lambda y, p, **k: isotonic_brier(y, 0 * p, **k) - isotonic_brier(y, p, **k),
    "uncertainty": lambda y, p, **k: isotonic_brier(y, 0 * p, **k),
    "mean_probability": lambda y, p, sample_weight: np.average(p, weights=sample_weight),
    "event_rate": lambda y, p, sample_weight: np.average(y, weights=sample_weight),
}
OF_NUMBERS = {
    "mse": sk.mean_squared_error,
    "rmse": sk.root_mean_squared_error,
    "mae": sk.mean_absolute_error,
    "median_absolute_error": sk.median_absolute_error,
    "mape": sk.mean_absolute_percentage_error,
    "r2": sk.r2_score,
    "wape": lambda y, f, **k: (
        sk.mean_absolute_error(y, f, **k) / sk.mean_absolute_error(y, 0 * y, **k)
    ),
    "bias": lambda y, f, sample_weight: np.average(f - y, weights=sample_weight),
}


@st.composite
def samples(draw):
    """Draw labels, tied probabilities and weights, with all four outcomes at a cut of 0.5."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows, levels = draw(st.integers(0, 80)), draw(st.sampled_from([2, 7, 10**6]))
    p = np.append([0.25, 0.75, 0.25, 0.75], random.integers(0, levels + 1, rows) / levels)
    y = np.append([0, 0, 1, 1], random.random(rows) < draw(st.floats(0, 1)))
    weights = [None, random.integers(0, 3, rows), random.exponential(size=rows)]
    weight = weights[draw(st.integers(0, 2))]
    return y, p, None if weight is None else np.append(np.ones(4), weight)


@settings(max_examples=40)
@given(samples())
def test_classification_agrees_with_scikit_learn(sample):
    y, p, weight = sample
    report = rarecast.evaluate(y, p, sample_weight=weight, n_resamples=0)
    reported = dict(report.metrics.select("metric", "estimate").iter_rows())
    for references, predicted in ((OF_LABELS, (p >= 0.5).astype(int)), (OF_SCORES, p)):
        for name, reference in references.items():
            expected = pytest.approx(reference(y, predicted, sample_weight=weight), abs=1e-12)
            assert getattr(metrics, name)(y, predicted, sample_weight=weight) == expected, name
            assert reported[name] == expected, name
    assert metrics.fbeta(y, p >= 0.5, beta=3, sample_weight=weight) == pytest.approx(
        sk.fbeta_score(y, p >= 0.5, beta=3, sample_weight=weight), abs=1e-12
    )


@given(samples())
def test_regression_agrees_with_scikit_learn(sample):
    y, predicted, weight = sample
    actual = 3 * y - 1.0
    report = rarecast.evaluate_regression(actual, predicted, sample_weight=weight)
    for name, estimate in report.metrics.select("metric", "estimate").iter_rows():
        expected = pytest.approx(
            OF_NUMBERS[name](actual, predicted, sample_weight=weight), abs=1e-12
        )
        assert getattr(metrics, name)(actual, predicted, sample_weight=weight) == expected, name
        assert estimate == expected, name


@pytest.fixture
def forecasts():
    random = np.random.default_rng(1)
    p = random.beta(1, 6, 1000)
    return (random.random(1000) < p**1.2).astype(int), p


def test_ks_ece_and_slope_follow_their_definitions(forecasts):
    y, p = forecasts
    assert metrics.ks(y, 1 - p) == pytest.approx(ks_2samp(p[y == 1], p[y == 0]).statistic)
    by_decile = (y - p)[np.argsort(p)].reshape(10, -1).mean(axis=1)
    assert metrics.ece(y, p) == pytest.approx(np.abs(by_decile).mean())
    weight, log_odds = np.arange(1000) % 4, np.log(p / (1 - p))[:, None]
    fit = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(log_odds, y, weight)
    assert metrics.calibration_slope(y, p, sample_weight=weight) == pytest.approx(fit.coef_[0, 0])


def test_the_intercept_makes_the_means_agree_even_with_probabilities_of_0_and_1(forecasts):
    y, p = np.append(forecasts[0], [1, 0, 0]), np.append(forecasts[1], [0, 0, 1])
    factor = np.exp(metrics.calibration_intercept(y, p))
    assert np.mean(factor * p / (factor * p + 1 - p)) == pytest.approx(y.mean())


@pytest.mark.parametrize("name", CLASSIFICATION)
def test_either_class_can_be_the_event_and_weights_act_as_repeats(name, forecasts):
    y, p = forecasts
    metric, weight = getattr(metrics, name), np.arange(1000) % 3
    is_labels = METRICS[name].family == "threshold"
    predicted = (p >= 0.2).astype(int) if is_labels else p
    flipped = metric(1 - y, 1 - predicted if is_labels else p, pos_label=0, sample_weight=weight)
    assert flipped == pytest.approx(metric(y.repeat(weight), predicted.repeat(weight)))


def test_the_module_has_every_metric_and_no_other_public_name():
    public = {name for name in vars(metrics) if name[0].isalpha()}
    assert (
        public
        == set(metrics.__all__)
        == {*METRICS, "fbeta"} - {"cost", "money_saved", "money_saved_over_best"}
    )
    assert pickle.loads(pickle.dumps(metrics.roc_auc)) is metrics.roc_auc


@pytest.mark.parametrize(
    ("name", "method", "builtin"),
    [("roc_auc", "predict_proba", "roc_auc"), ("recall", "predict", "recall")],
)
def test_works_in_make_scorer_with_text_labels(name, method, builtin, forecasts):
    y, p = forecasts
    model, features = LogisticRegression(class_weight="balanced"), p[:, None]
    labels = np.where(y, "fraud", "ok")
    scorer = partial(sk.make_scorer, getattr(metrics, name), response_method=method)
    ours = cross_val_score(model, features, labels, scoring=scorer(pos_label="fraud"))
    assert ours == pytest.approx(cross_val_score(model, features, y, scoring=builtin))
    with pytest.raises(DataError, match="pos_label='fraud'"):
        cross_val_score(model, features, labels, scoring=scorer(), error_score="raise")


def test_the_event_is_inferred_where_that_is_safe():
    assert metrics.average_precision([1, 1, 1, 2], [0.1, 0.2, 0.3, 0.4]) == 1
    assert metrics.precision(["no", "yes"], ["yes", "yes"]) == 0.5
    assert metrics.mcc(["ok", "fraud"], ["ok", "fraud"]) == pytest.approx(1)
    assert metrics.fp(["ok", "ok"], ["ok", "fraud"], pos_label="fraud") == 1
    assert metrics.accuracy(["ok", "ok"], ["ok", "fraud"]) == 0.5


@pytest.mark.parametrize(
    ("name", "y", "predicted", "reason"),
    [
        ("average_precision", [0, 0], [0.1, 0.2], "no events"),
        ("roc_auc", [1, 1], [0.1, 0.2], "no non-events"),
        ("precision", [0, 1], [0, 0], "no row is flagged"),
        ("mcc", [0, 1], [1, 1], "is flagged"),
        ("f1", [0, 0], [0, 0], "no events and no row"),
        ("calibration_slope", [0, 1], [0.2, 0.2], "do not vary"),
        ("calibration_slope", [0, 1], [0.2, 0.3], "separate"),
        ("calibration_slope", [0, 1, 1], [0.2, 0.3, 0], "proved wrong"),
        ("calibration_intercept", [0, 1, 1], [0.2, 0, 0], "exactly 0 or 1"),
        ("r2", [0.1, 0.1, 0.1], [0.1, 0.2, 0.3], "do not vary"),
        ("wape", [0, 0], [1, 2], "zero"),
        ("mse", [0, 0], [1e200, 2], "too large"),
    ],
)
def test_undefined_is_nan_with_the_reason(name, y, predicted, reason):
    with pytest.warns(DataWarning, match=f"{name} is undefined: .*{reason}") as caught:
        assert np.isnan(getattr(metrics, name)(y, predicted))
    assert caught[0].filename == __file__


def test_mape_leaves_out_zeros_and_says_so():
    with pytest.warns(DataWarning, match="1 of 2 rows"):
        assert metrics.mape([0, 10], [1, 10]) == 0
    assert metrics.mape([0, -10], [1, -12], epsilon=0.5) == pytest.approx((2 + 0.2) / 2)


def test_misuse_gets_a_specific_message():
    with pytest.warns(DataWarning, match="only 0 and 1"):
        assert metrics.roc_auc([0, 0, 1], [0, 1, 1]) == 0.75
    with pytest.raises(DataError, match=r"y_proba\[1\]: found 1.5.*Give probabilities"):
        metrics.brier([0, 1], [0.5, 1.5])
    with pytest.raises(DataError, match=r"y_pred\[0\]: found 0.3.*Give labels"):
        metrics.recall([0, 1], [0.3, 1])
    with pytest.raises(ValueError, match="beta is 0"):
        metrics.fbeta([0, 1], [0, 1], beta=0)


def test_a_symmetric_metric_words_its_warning_for_the_inferred_event():
    with pytest.warns(DataWarning, match="no row is flagged"):
        metrics.mcc([0, 1, 0], [0, 0, 0])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("stated", [0, 1.0, np.nan])
def test_zero_division_replaces_only_an_undefined_value(stated):
    for metric in (metrics.precision, metrics.mcc, metrics.lift):
        np.testing.assert_equal(metric([0, 1, 0], [0, 0, 0], zero_division=stated), stated)
    np.testing.assert_equal(metrics.fbeta([0, 0], [0, 0], beta=2, zero_division=stated), stated)
    assert metrics.precision([0, 1, 0], [1, 1, 0], zero_division=stated) == 0.5


def test_zero_division_is_named_in_the_warning_and_checked():
    with pytest.warns(DataWarning, match="every row is flagged.*zero_division=0"):
        assert np.isnan(metrics.npv([0, 1], [1, 1]))
    for wrong in ("0", 2, None):
        with pytest.raises(ValueError, match="zero_division is"):
            metrics.recall([0, 1], [0, 1], zero_division=wrong)
