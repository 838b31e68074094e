import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_validate

from rarecast import DataWarning, UnderBaggingKFold, correct_undersampling

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(20_000, 3))
Y = (RANDOM.random(20_000) < 1 / (1 + np.exp(3.5 - X[:, 0]))).astype(int)


def test_each_bag_has_every_event_and_its_own_stratified_draw():
    folds = UnderBaggingKFold(3, negatives_per_positive=2, test_size=0.25, random_state=0)
    bags, events = list(folds.split(X, Y)), Y.sum()
    for train, test in bags:
        assert len(np.union1d(train, test)) == len(train) + len(test) == 3 * events
        assert Y[train].sum() + Y[test].sum() == events
        assert Y[test].sum() == round(events / 4)
        assert Y[test].mean() == pytest.approx(1 / 3, abs=0.005)
    assert len({tuple(np.union1d(*bag)) for bag in bags}) == folds.get_n_splits() == 3
    assert folds.negative_keep_rate_ == 2 * events / (len(Y) - events)


def test_whole_testing_tests_on_all_that_did_not_train():
    plain, whole = (
        next(UnderBaggingKFold(whole_testing=flag, random_state=1).split(X, Y))
        for flag in (False, True)
    )
    np.testing.assert_array_equal(whole[0], plain[0])
    np.testing.assert_array_equal(whole[1], np.setdiff1d(np.arange(len(Y)), plain[0]))


def test_labels_are_read_by_position_and_the_rarer_is_the_event():
    labels = pd.Series(np.where(Y, "bad", "good"), index=np.arange(len(Y))[::-1])
    folds = UnderBaggingKFold(random_state=2)
    np.testing.assert_array_equal(
        next(folds.split(sparse.csr_array(X), labels))[0], next(folds.split(X, Y))[0]
    )


def test_too_few_non_events_are_all_kept():
    folds = UnderBaggingKFold(negatives_per_positive=1000)
    folds.split(X, Y)
    assert folds.negative_keep_rate_ == 1


@pytest.mark.filterwarnings("error")
def test_bags_from_lightgbm_cv_give_the_event_rate_once_corrected():
    folds = UnderBaggingKFold(random_state=0)
    params = {"objective": "binary", "num_leaves": 4, "num_threads": 1, "verbose": -1}
    result = lightgbm.cv(params, lightgbm.Dataset(X, Y), 50, folds=folds, return_cvbooster=True)
    bags = result["cvbooster"].predict(X)
    corrected = [
        correct_undersampling(p, negative_keep_rate=folds.negative_keep_rate_) for p in bags
    ]
    assert len(bags) == 5
    assert np.mean(bags) > 5 * Y.mean()
    assert np.mean(corrected) == pytest.approx(Y.mean(), rel=0.1)


@pytest.mark.parametrize("routing", [False, True])
def test_scikit_learn_takes_it_as_cv(routing):
    folds = UnderBaggingKFold(4, whole_testing=True, random_state=0)
    with sklearn.config_context(enable_metadata_routing=routing):
        scores = cross_validate(LogisticRegression(), X, Y, cv=folds, scoring="roc_auc")
        search = GridSearchCV(
            LogisticRegression(), {"C": [1e-9, 1]}, cv=folds, scoring="neg_log_loss"
        )
        assert search.fit(X, Y).best_params_ == {"C": 1}
    assert len(scores["test_score"]) == 4
    assert scores["test_score"].min() > 0.7


def test_groups_are_not_ignored_in_silence():
    with pytest.warns(DataWarning, match="ignores groups"):
        UnderBaggingKFold().split(X, Y, groups=np.arange(len(Y)) // 10)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: UnderBaggingKFold(0), "n_splits"),
        (lambda: UnderBaggingKFold(test_size=1), "test_size"),
        (lambda: UnderBaggingKFold(negatives_per_positive="auto"), "negatives_per_positive"),
        (lambda: UnderBaggingKFold().split(X, Y[:-1]), "X has 20,000 rows"),
        (lambda: UnderBaggingKFold().split(None, [0, 0, 0, 1]), "Two of each"),
        (lambda: UnderBaggingKFold().split(None, [0, 0, 1, 1, 2]), "two labels"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
