"""learner_params: what is passed on, what is dropped and what is refused."""

import sys
from types import SimpleNamespace

import lightgbm
import numpy as np
import pytest

import rarecast
from rarecast import UsageError
from rarecast._learners.base import TrainingSet
from rarecast._learners.lightgbm.parameters import (
    _main_name,
    boosting_parameters,
    logistic_strength,
)
from rarecast._learners.registry import learners_for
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


def test_a_subsample_needs_no_frequency():
    every_tree = scores(bagging_fraction=0.7, bagging_freq=1)
    assert np.array_equal(scores(sub_row=0.7), every_tree)
    assert np.array_equal(scores(subsample=0.7, subsample_freq=0), every_tree)
    assert boosting_parameters({"subsample": 1.0}) == {"bagging_fraction": 1.0}


def test_a_minimum_fall_in_loss_stops_boosting_sooner():
    x = np.random.default_rng(0).normal(size=(2, 600, 2))
    train, valid = (
        TrainingSet(part, np.zeros(2, int), part[:, 0] > 1, np.ones(600), np.zeros(600))
        for part in x
    )

    def rounds(**parameters):
        [learner] = learners_for("lightgbm", {"early_stopping_round": 4, **parameters})
        return len(learner.fit(train, valid, 0).losses)

    assert (
        5 == rounds(early_stopping_min_delta=1) < rounds(early_stopping_min_delta=0.01) < rounds()
    )


@pytest.mark.parametrize(
    ("key", "default", "other"),
    [
        ("alpha", 0.9, 2),
        ("drop_rate", 0.1, 0.3),
        ("boost_from_average", True, False),
        ("top_rate", 0.2, 0.4),
        ("num_grad_quant_bins", 4, 8),
        ("weight_column", "", "name:w"),
        ("pred_early_stop", False, True),
    ],
)
def test_a_parameter_that_would_do_nothing_is_refused_unless_at_its_default(key, default, other):
    boosting_parameters({key: default})
    with pytest.raises(UsageError, match=f'leave out "{key}".*no effect'):
        boosting_parameters({key: other})


def test_a_parameter_is_accepted_with_the_one_that_switches_it_on():
    goss = {"data_sample_strategy": "goss", "top_rate": 0.4}
    assert boosting_parameters(goss) == goss


def test_more_bags_than_a_file_holds_are_refused_with_the_other_arguments():
    with pytest.raises(UsageError, match=r"n_bags is 10001.*10,000"):
        rarecast.train(TABLE.head(5), "y", n_bags=10_001)
