"""Crosses of categories and combinations of numbers, from training to the model file."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

import rarecast
from rarecast._learners.lightgbm.learner import CombinationLearner, LightGbmLearner
from rarecast._model.trees.component import Trees
from rarecast._storage.archive import load_model
from rarecast._training import bagging, fitting
from rarecast._training.features import selection
from tests.seams import set_limits
from tests.synthetic import estimate

pytestmark = [
    pytest.mark.filterwarnings("ignore::rarecast.DataWarning"),
    pytest.mark.usefixtures("few_resamples", "one_thread"),
]
QUICK = {"test_size": 0, "learner_params": {"learning_rate": 0.25, "early_stopping_round": 8}}
WITH_DESK = QUICK | {"types": {"desk": "category"}}  # which is noise, and otherwise left out
COMBINED = "trees on sums and products"


def access(seed, rows=5000, strength=2.0):
    """Return a table in which the risk belongs to each pair of a role and a resource."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(0, (20, 20, 8, 300), (rows, 4))
    effect = np.random.default_rng(0).normal(size=(20, 20))[codes[:, 0], codes[:, 1]]
    names = ["role", "resource", "site", "desk"]
    table = pl.DataFrame(codes, names).select(("k" + pl.all().cast(pl.String)).name.keep())
    return table.with_columns(y=rng.random(rows) < expit(-2.5 + strength * effect))


def ridge(seed, rows=3000, strength=1.0):
    """Return a table in which the risk is high where two numbers nearly cancel."""
    rng = np.random.default_rng(seed)
    a, b, c, noise = rng.normal(size=(4, rows))
    risk = expit(-2.5 + strength * (3 - 5 * np.abs(a + b + c)))
    columns = {"a": a, "b": 100 * b, "c": c, "noise": noise}
    return pl.DataFrame({**columns, "y": rng.random(rows) < risk})


@cache
def trained(table):
    return rarecast.train(table(1), "y", **QUICK)


def origin(model):
    return model.report.to_dict()["origin"]


def fresh_loss(model, table):
    fresh = table(9, 20_000)
    return log_loss(fresh["y"], model.predict_proba(fresh)[:, 1])


def combines_columns(model):
    return any(each.operation in ("cross", "sum", "product") for each in model._model.derived)


def test_a_cross_lowers_the_loss_on_new_rows(monkeypatch):
    model = trained(access)
    assert (
        "event rate of each combination of role and resource" in origin(model)["derived_features"]
    )
    monkeypatch.setattr(fitting, "screen_crosses", lambda *_: [])
    without = rarecast.train(access(1), "y", **QUICK)
    assert fresh_loss(model, access) < 0.335 < 0.345 < fresh_loss(without, access)


def test_combinations_lower_the_loss_on_new_rows(monkeypatch):
    model = trained(ridge)
    assert f"{COMBINED} (" in origin(model)["learner"]
    assert origin(model)["derived_features"].startswith("a + 0.0")
    monkeypatch.setattr(selection, "random_combinations", lambda *_: ())
    without = rarecast.train(ridge(1), "y", **QUICK)
    assert fresh_loss(model, ridge) < 0.95 * fresh_loss(without, ridge)


@pytest.mark.parametrize("table", [access, ridge])
def test_out_of_fold_scores_are_not_flattered(table):
    model, fresh = trained(table), table(9, 20_000)
    on_new_rows = roc_auc_score(fresh["y"], model.predict_proba(fresh)[:, 1])
    assert estimate(model.report, "roc_auc") < on_new_rows + 0.015


@pytest.mark.parametrize("table", [access, ridge])
def test_nothing_is_added_on_noise(table, tmp_path):
    model = rarecast.train(table(2, 4000, strength=0), "y", **QUICK)
    assert not combines_columns(model)
    assert COMBINED not in origin(model)["learner"]  # not even tried
    assert estimate(model.report, "roc_auc") == pytest.approx(0.5, abs=0.045)


def test_combinations_that_are_tried_on_noise_are_left_out(monkeypatch, tmp_path):
    monkeypatch.setattr(bagging._LearnerSelection, "interactions_matter", lambda _: True)
    model = rarecast.train(ridge(2, 4000, strength=0), "y", **QUICK)
    assert COMBINED in origin(model)["learner"]
    assert not combines_columns(model)


@pytest.mark.parametrize(("strength", "folds"), [(0, 1), (1, 5)])
def test_with_many_events_one_fold_decides_whether_to_go_on(monkeypatch, strength, folds):
    def fit(self, train, until, seed):
        seeds.add(seed)
        return LightGbmLearner.fit(self, train, until, seed)

    seeds = set()
    monkeypatch.setattr(CombinationLearner, "fit", fit)
    monkeypatch.setattr(bagging._LearnerSelection, "interactions_matter", lambda _: True)
    monkeypatch.setattr(bagging, "_MIN_EVENTS_TO_DROP", 30)
    rarecast.train(ridge(1, strength=strength), "y", **QUICK)
    assert len(seeds & set(range(5))) == folds


def test_crosses_that_do_not_help_the_blend_are_left_out(monkeypatch, tmp_path):
    monkeypatch.setattr(fitting, "screen_crosses", lambda *_: [(2, 3)])
    assert not combines_columns(rarecast.train(access(1, 3000), "y", **WITH_DESK))


@pytest.mark.parametrize("max_levels", [50_000, 1500])
def test_a_cross_of_noise_does_not_leak_the_label(monkeypatch, max_levels):
    monkeypatch.setattr(fitting, "screen_crosses", lambda *_: [(0, 3), (0, 1, 3)])
    monkeypatch.setattr(fitting, "_MIN_GAIN_OF_CROSSES", -1)
    monkeypatch.setattr(selection, "_MAX_CROSS_LEVELS", max_levels)
    set_limits(monkeypatch, profiled_non_events=2000)
    model = rarecast.train(access(3, 8000, strength=0), "y", negatives_per_positive=1, **WITH_DESK)
    assert combines_columns(model)
    assert estimate(model.report, "roc_auc") == pytest.approx(0.5, abs=0.035)


@pytest.mark.parametrize(
    ("table", "causes"), [(access, {"role", "resource"}), (ridge, {"a", "b", "c"})]
)
def test_the_saved_model_scores_alike_and_credits_the_source_columns(table, causes, tmp_path):
    model, fresh = trained(table), table(9, 300)
    assert combines_columns(model)
    model.save(tmp_path / "model")
    loaded = rarecast.load(tmp_path / "model")
    scores = loaded.predict_table(fresh, reasons=1)
    assert scores.equals(model.predict_table(fresh, reasons=1))
    assert scores["reason_1"].is_in(causes).mean() > 0.9
    alone = [loaded.predict_proba(row)[0, 1] for row in fresh.head(20).iter_rows(named=True)]
    np.testing.assert_allclose(alone, scores["probability"][:20], rtol=1e-12)


def test_only_the_combinations_that_trees_use_are_saved(tmp_path):
    few_trees = {"learning_rate": 0.5, "num_iterations": 3, "num_leaves": 6, "feature_fraction": 1}
    options = {"learner_params": few_trees, "n_bags": 1, "test_size": 0}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bagging._LearnerSelection, "interactions_matter", lambda _: True)
        rarecast.train(ridge(1), "y", **options).save(tmp_path / "model")
    model = load_model(tmp_path / "model").model
    forests = [each.forest for each in model.ensemble.components if isinstance(each, Trees)]
    saved = {j for j, each in enumerate(model.derived, 4) if each.operation in ("sum", "product")}
    assert saved
    assert saved <= {j for forest in forests for j in forest.feature}
