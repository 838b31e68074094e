import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

from rarecast import Calibrator, DataError, adjust_prevalence, correct_undersampling


def test_the_correction_undoes_real_under_sampling():
    random = np.random.default_rng(0)
    x = random.normal(size=(200_000, 1))
    truth = 1 / (1 + np.exp(4 - x[:, 0]))
    event = random.random(200_000) < truth
    kept = event | (random.random(200_000) < 0.03)
    raw = LogisticRegression().fit(x[kept], event[kept]).predict_proba(x)[:, 1]
    assert raw.mean() > 10 * truth.mean()
    assert np.abs(correct_undersampling(raw, negative_keep_rate=0.03) / truth - 1).mean() < 0.05


def test_the_correction_keeps_the_ends_and_takes_one_number():
    assert correct_undersampling([0, 1], negative_keep_rate=0.01).tolist() == [0, 1]
    assert correct_undersampling(0.5, negative_keep_rate=0.25) == 0.2


def test_a_new_prevalence_gives_the_predictive_value_of_bayes_rule():
    def predictive_value(rate):
        return 0.9 * rate / (0.9 * rate + 0.05 * (1 - rate))

    [moved] = adjust_prevalence(pl.Series([predictive_value(0.2)]), old=0.2, new=0.003)
    assert moved == pytest.approx(predictive_value(0.003))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: correct_undersampling([0.5], negative_keep_rate=0), "all non-events"),
        (lambda: correct_undersampling([0.5], negative_keep_rate=9), "at most 1"),
        (lambda: correct_undersampling([0.5, 50], negative_keep_rate=0.1), r"y_proba\[1\]"),
        (lambda: correct_undersampling([np.nan], negative_keep_rate=0.1), "missing"),
        (lambda: correct_undersampling([[0.4, 0.6]], negative_keep_rate=0.1), "predict_proba"),
        (lambda: adjust_prevalence([0.5], old=0.1, new=2), "new is 2"),
        (lambda: Calibrator("platt"), "sigmoid"),
        (lambda: Calibrator().predict([0.5]), "not been fitted"),
        (lambda: Calibrator().fit([0.1, 0.2], [0, 0]), "0 events"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


@pytest.mark.parametrize("method", ["auto", "sigmoid", "beta", "isotonic"])
def test_a_calibrator_mends_inflated_votes_with_exact_zeros_and_ones(method):
    random = np.random.default_rng(1)
    truth = 1 / (1 + np.exp(-random.normal(-4, 2, 50_000)))
    votes = (truth / (truth + 0.05 * (1 - truth))).round(2)
    assert (votes.min(), votes.max()) == (0, 1)
    labels = np.where(random.random(50_000) < truth, "fraud", "ok")
    fitted = pickle.loads(pickle.dumps(Calibrator(method).fit(votes, labels)))
    found = fitted.predict(votes)
    assert 0 < found.min() < 0.002
    assert found.max() < 1
    assert np.abs(found - truth).mean() < 0.15 * truth.mean()


def test_a_calibrator_follows_the_weights():
    fitted = Calibrator().fit([0.5] * 4, [1, 1, 0, 0], sample_weight=[1, 1, 9, 9])
    assert fitted.predict([0.5]) == pytest.approx(0.1)


def test_swapped_arguments_are_caught():
    with pytest.raises(DataError, match="y_true"):
        Calibrator().fit([0, 0, 1], [0.1, 0.2, 0.7])
