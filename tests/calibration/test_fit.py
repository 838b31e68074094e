import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, log_expit
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from rarecast import DataError, UsageError
from rarecast._calibration.calibration_map import CalibrationMap
from rarecast._calibration.fit import METHODS, fit_calibration
from rarecast._metrics.scores import Scored

FITTED = [method for method in METHODS if method != "none"]


def draw(seed, rows=20_000, truth=lambda z: z, weighted=False):
    random = np.random.default_rng(seed)
    z = random.normal(-5, 1.5, rows).round(2)
    weight = random.uniform(0, 3, rows) if weighted else None
    return Scored(z, random.random(rows) < expit(truth(z)), weight)


def excess_loss(calibration, truth):
    z = np.random.default_rng(0).normal(-5, 1.5, 20_000)
    p, q = expit(truth(z)), calibration.apply(z)
    return np.mean(p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q)))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("method", "features"),
    [("sigmoid", lambda z: z[:, None]), ("beta", lambda z: np.c_[log_expit(z), -log_expit(-z)])],
)
def test_parametric_maps_equal_logistic_regression(method, features, weighted):
    scored = draw(1, truth=lambda z: 0.7 * z + 1, weighted=weighted)
    x = features(scored.score)
    reference = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10)
    reference.fit(x, scored.event, scored.weight)
    found = fit_calibration(scored, method).apply(scored.score)
    np.testing.assert_allclose(found, reference.predict_proba(x)[:, 1], rtol=2e-3)


def test_isotonic_equals_scikit_learn_but_for_its_zeros_and_ones():
    scored = draw(2, weighted=True)
    reference = IsotonicRegression().fit_transform(
        scored.score, scored.event, sample_weight=scored.weight
    )
    found = fit_calibration(scored, "isotonic").apply(scored.score)
    inner = (reference > 0) & (reference < 1)
    np.testing.assert_allclose(found[inner], reference[inner])
    assert (reference == 0).any()
    assert found.min() > 0


@pytest.mark.parametrize("method", FITTED)
def test_pooling_and_the_scale_of_weights_change_nothing(method):
    scored = draw(3, truth=lambda z: 0.7 * z - 1, weighted=True)
    expected = fit_calibration(scored, method).apply(scored.score)
    for same in (scored.pooled(), Scored(scored.score, scored.event, scored.weight * 1e-6)):
        np.testing.assert_allclose(
            fit_calibration(same, method).apply(scored.score), expected, 1e-6
        )


@given(
    st.lists(st.tuples(st.floats(-30, 30), st.booleans(), st.floats(0.1, 10)), max_size=30),
    st.sampled_from(["auto", "sigmoid", "beta"]),
)
def test_any_rows_give_a_rising_map_with_the_right_mean(rows, method):
    scored = Scored(*map(np.array, zip((0.0, True, 1.0), (0.0, False, 1.0), *rows, strict=True)))
    fitted = fit_calibration(scored, method)
    mean = np.average(fitted.apply(scored.score), weights=scored.weight)
    assert mean == pytest.approx(np.average(scored.event, weights=scored.weight), rel=1e-6)
    assert (np.diff(fitted.log_odds(np.linspace(-30, 30, 200))) > 0).all()


@pytest.mark.parametrize("method", METHODS)
def test_no_map_gives_0_or_1_and_apply_one_equals_apply(method):
    fitted = fit_calibration(draw(4, truth=lambda z: 1.5 * z + 2), method)
    z = np.append(np.linspace(-20, 20, 1001), [-np.inf, -1e6, 1e6, np.inf])
    probability = fitted.apply(z)
    assert ((probability > 0) & (probability < 1)).all()
    assert probability.tolist() == [fitted.apply_one(value) for value in z.tolist()]


def test_the_default_map_is_the_sigmoid():
    z = np.linspace(-30, 30, 61)
    np.testing.assert_allclose(CalibrationMap().apply(z), expit(z), rtol=1e-14)


def test_with_50_events_auto_harms_true_probabilities_less_than_a_free_fit():
    samples = [draw(seed, rows=2_700) for seed in range(60)]
    assert np.mean([sample.events for sample in samples]) == pytest.approx(50, rel=0.1)
    harm = {
        method: np.mean([excess_loss(fit_calibration(s, method), lambda z: z) for s in samples])
        for method in FITTED
    }
    assert harm["auto"] < 0.8 * min(harm["sigmoid"], harm["beta"], harm["isotonic"])


@pytest.mark.parametrize(
    "truth",
    [lambda z: 0.4 * z - 2, lambda z: 2 * z + 4, lambda z: z - 3 * np.logaddexp(0, z) / 3.5],
)
def test_with_many_events_auto_is_as_good_as_beta(truth):
    scored = draw(5, rows=50_000, truth=truth).pooled()
    auto, beta = (excess_loss(fit_calibration(scored, m), truth) for m in ("auto", "beta"))
    assert auto < beta + 5e-5


def test_duplicates_within_a_group_do_not_change_the_fit():
    once = draw(6, rows=3_000, truth=lambda z: 0.8 * z - 1)
    group = np.tile(np.arange(3_000), 10)
    copies = Scored(once.score[group], once.event[group], group=group)
    assert fit_calibration(copies, "auto").slope == pytest.approx(
        fit_calibration(once, "auto").slope
    )


def test_one_class_and_unknown_methods_are_refused():
    scored = Scored(np.zeros(3), np.array([True, False, False]), np.array([0.0, 1, 1]))
    with pytest.raises(DataError, match="hold 0 events"):
        fit_calibration(scored, "auto")
    with pytest.raises(UsageError, match="sigmoid, beta"):
        fit_calibration(scored, "platt")


@pytest.mark.parametrize("method", FITTED)
@pytest.mark.parametrize("outlier", [-230.0, -690.0, 1e5, 1e100])
def test_one_wrong_outlier_does_not_flatten_the_map(method, outlier):
    scored = draw(3)
    score = scored.score.copy()
    score[np.flatnonzero(scored.event == (outlier < 0))[0]] = outlier
    fitted = [fit_calibration(each, method) for each in (scored, scored.with_score(score))]
    clean, with_outlier = (excess_loss(each, lambda z: z) for each in fitted)
    assert with_outlier < clean + 2e-4


def test_scores_that_are_all_extreme_are_not_mistaken_for_outliers():
    scored = draw(4)
    fitted = fit_calibration(scored.with_score(20 * scored.score), "sigmoid")
    assert 20 * fitted.slope == pytest.approx(fit_calibration(scored, "sigmoid").slope, rel=1e-3)
