"""What training does to save time, and that it leaves the model as it was."""

import pickle
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import rarecast
from rarecast._learners.base import COARSE_BINS, TrainingSet
from rarecast._learners.lightgbm.learner import LightGbmLearner
from rarecast._learners.linear import learners, newton
from rarecast._model.ensemble import Ensemble
from rarecast._tables.formats import parquet


def training_set(seed, rows=2000):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3))
    event = x[:, 0] + np.abs(x[:, 1]) + rng.logistic(size=rows) > 3
    return TrainingSet(x, np.zeros(3, np.int64), event, np.ones(rows), np.zeros(rows))


def scores(fit, rows):
    return Ensemble((fit.model(1000),)).log_odds(rows.matrix)


def table(rows, columns):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns))
    return pl.DataFrame(x).with_columns(y=x[:, 0] + rng.logistic(size=rows) > 3)


def test_a_fit_is_the_same_on_rows_that_other_fits_have_binned():
    train, valid = training_set(0), training_set(1)
    learner = LightGbmLearner("second", {"num_leaves": 4})
    LightGbmLearner("first", {"extra_trees": True}).fit(
        replace(train, offset=train.offset - 1), 5, 1
    )
    LightGbmLearner("other bins", {}, max_bin=15).fit(train, valid, 1)
    assert len(train.cache) == 2
    fresh = learner.fit(training_set(0), valid, 2)
    for _ in range(2):
        again = learner.fit(train, valid, 2)
        np.testing.assert_array_equal(again.losses, fresh.losses)
        np.testing.assert_array_equal(scores(again, valid), scores(fresh, valid))
    assert not pickle.loads(pickle.dumps(train)).cache


@pytest.mark.parametrize(("given", "is_coarse"), [({}, True), ({"max_bin": 255}, False)])
def test_coarse_columns_have_few_cuts_unless_max_bin_is_given(given, is_coarse):
    train = replace(training_set(0), coarse=frozenset([0]))
    forest = LightGbmLearner("trees", given).fit(train, 100, 0).forest
    cuts = [len(np.unique(forest.threshold[forest.feature == j])) for j in (0, 1)]
    assert (cuts[0] < COARSE_BINS) == is_coarse
    assert cuts[1] > COARSE_BINS


@pytest.mark.parametrize(("columns", "coarse"), [(11, 0), (12, 12)])
def test_only_a_wide_table_gets_coarse_bins(monkeypatch, columns, coarse):
    seen, fit = [], LightGbmLearner.fit

    def spy(self, train, *rest):
        seen.append(len(train.coarse))
        return fit(self, train, *rest)

    monkeypatch.setattr(LightGbmLearner, "fit", spy)
    rarecast.train(table(3000, columns), "y", learner="lightgbm", negatives_per_positive=3)
    assert seen[-1] == coarse


def test_an_approximate_hessian_barely_moves_the_additive_model(monkeypatch):
    train = training_set(0, rows=8000)
    approximate = scores(learners.GamLearner().fit(train, 1, 0), train)
    monkeypatch.setattr(newton, "_CURVATURE_TOLERANCE", 0.0)
    monkeypatch.setattr(newton, "_sampled", lambda curvature: curvature)
    exact = scores(learners.GamLearner().fit(train, 1, 0), train)
    assert 0 < np.abs(approximate - exact).max() < 0.02


def test_the_additive_model_converges_where_a_first_step_overshoots():
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.15, (30_000, 3)).astype(float)
    counts[:60] = 98  # a rare code, in all the columns at once
    truth = 1 / (1 + np.exp(3.5 - 1.5 * counts.clip(max=2).sum(axis=1)))
    truth[:60] = 0.5
    event = rng.random(len(truth)) < truth
    ones = np.ones(len(truth))
    train = TrainingSet(counts, np.zeros(3, np.int64), event, ones, 0 * ones)
    fitted = 1 / (1 + np.exp(-scores(learners.AdditiveLearner().fit(train, 1, 0), train)))
    assert fitted[:60].mean() == pytest.approx(event[:60].mean(), abs=0.03)
    assert np.abs(fitted - truth).mean() < 0.004


def test_a_long_parquet_file_trains_as_several_parts_to_the_same_model(monkeypatch, tmp_path):
    monkeypatch.setattr(parquet, "CHUNK_ROWS", 700)
    rows, path = table(3000, 2).with_columns(w=pl.lit(1.0)), tmp_path / "rows.parquet"
    rows.write_parquet(path, row_group_size=500)
    scanned = rarecast.scan_table(path)
    assert (len(scanned.parts), len(scanned.divided().parts)) == (1, 3)
    models = [rarecast.train(data, "y", learner="logistic", n_jobs=2) for data in (path, rows)]
    np.testing.assert_array_equal(*(model.predict_proba(rows) for model in models))
    assert models[0].recipe["data"] == models[1].recipe["data"]

    rows[2500, "w"] = -1
    rows.write_parquet(path, row_group_size=500)
    with pytest.raises(rarecast.DataError, match=r"rows\.parquet, row 2501,"):
        rarecast.train(path, "y", sample_weight="w")
