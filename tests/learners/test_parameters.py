"""learner_params: what is passed on, what is dropped and what is refused."""

import sys
from types import SimpleNamespace

import lightgbm
import numpy as np
import pytest

import rarecast
from rarecast._core.errors import UsageError
from rarecast._learners.lightgbm.parameters import (
    _main_name,
    boosting_parameters,
    logistic_strength,
)
from tests.synthetic import claims

TABLE = claims(2000)[0]


def scores(**parameters):
    parameters = {"n_estimators": 8} | parameters
    model = rarecast.train(TABLE, "y", learner="lightgbm", learner_params=parameters, n_jobs=1)
    return model.predict_proba(TABLE)[:, 1]


def test_the_parameters_of_an_lgbm_classifier_can_be_pasted():
    pasted = lightgbm.LGBMClassifier(n_estimators=8, num_leaves=3, n_jobs=-1).get_params()
    idle = {"boosting_type", "class_weight", "importance_type", "n_jobs", "objective"}
    assert np.array_equal(scores(**pasted), scores(**{k: pasted[k] for k in pasted.keys() - idle}))


@pytest.mark.parametrize(
    ("key", "harmless", "harmful"),
    [
        ("unbalance", False, True),
        ("is_unbalance", "False", "true"),
        ("scale_pos_weight", 1.0, np.float32(1.5)),
        ("neg_subsample", 1, 0.5),
        ("class_weight", None, {0: 1, 1: 9}),
        ("application", "binary", "regression"),
        ("boost", "gbrt", "dart"),
        ("metrics", ["binary_logloss"], ["binary_logloss", "auc"]),
        ("monotone_constraints", [0, 0], [0, 1]),
        ("categorical_feature", [], [0]),
        ("random_state", None, 0),
    ],
)
def test_a_parameter_is_refused_only_where_it_would_change_something(key, harmless, harmful):
    assert boosting_parameters({key: harmless, "eta": 0.2}) == {"learning_rate": 0.2}
    with pytest.raises(UsageError, match=f'leave out "{key}"'):
        boosting_parameters({key: harmful})


def test_a_parameter_may_be_repeated_only_with_the_same_value():
    assert boosting_parameters({"eta": 0.2, "learning_rate": 0.2}) == {"learning_rate": 0.2}
    with pytest.raises(UsageError, match="second time"):
        boosting_parameters({"eta": 0.2, "learning_rate": 0.3})


def test_the_logistic_learner_takes_numpy_numbers_and_no_class_weight():
    assert logistic_strength({"C": np.int64(3), "class_weight": None}) == 3


def test_histograms_may_be_built_by_row():
    assert scores(force_row_wise=True) == pytest.approx(scores())


def test_any_subsample_trains():
    drawn = scores(bagging_fraction=0.25, bagging_freq=2)
    assert not np.array_equal(drawn, scores())
    assert rarecast.metrics.roc_auc(TABLE["y"], drawn) > 0.7
    too_few = scores(bagging_fraction=1e-5, bagging_freq=1)
    assert too_few == pytest.approx(TABLE["y"].mean(), rel=0.2)
    with pytest.raises(UsageError, match="bagging_fraction"):
        boosting_parameters({"subsample": 0, "subsample_freq": 1})


def test_training_needs_no_private_list_of_aliases(monkeypatch):
    expected = scores(max_leaves=3, cat_l2=5)
    # LightGBM's own code needs the class, so it is hidden from everyone else, as by a renaming.
    basic = SimpleNamespace(**vars(lightgbm.basic))
    del basic._ConfigAliases
    monkeypatch.setattr(lightgbm, "basic", basic)
    monkeypatch.setitem(sys.modules, "lightgbm.basic", basic)
    assert np.array_equal(scores(max_leaves=3, cat_l2=5), expected)
    with pytest.raises(UsageError, match="bias the probabilities"):
        scores(unbalanced_sets=True)
    with pytest.raises(UsageError, match=r'Did you mean.*"cat_smooth"'):
        scores(cat_smoth=1)


@pytest.mark.skipif(not hasattr(lightgbm.basic, "_ConfigAliases"), reason="no list to compare with")
def test_every_name_that_lightgbm_knows_is_known():
    theirs = lightgbm.basic._ConfigAliases._get_all_param_aliases()
    expected = {alias: name for name, aliases in theirs.items() for alias in aliases}
    assert {alias: _main_name(alias) for alias in expected} == expected
