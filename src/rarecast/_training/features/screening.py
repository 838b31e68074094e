"""Screening candidate features: a score test keeps those that predict other rows, beyond chance."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import structs

from rarecast._core.arrays import Floats, Ints
from rarecast._core.column import Column
from rarecast._core.odds import sigmoid
from rarecast._dataset.prepare import PreparedData
from rarecast._dataset.sample import Sample
from rarecast._dataset.split import Split
from rarecast._features.inputs import Input, Schema
from rarecast._history.statistics import HistoryFeature, Values
from rarecast._learners.base import Learner, TrainingSet, one_blas_thread
from rarecast._learners.lightgbm.learner import LightGbmLearner
from rarecast._model.ensemble import Ensemble
from rarecast._training.features.fold_data import FeatureSpec, FoldData
from rarecast._training.features.selection import base_spec

_LEARNER = LightGbmLearner(
    "history", {"num_leaves": 8, "learning_rate": 0.15, "max_bin": 63, "feature_fraction": 0.3}
)
_BASELINE = LightGbmLearner("baseline", {"num_leaves": 4, "learning_rate": 0.2, "max_bin": 63})
_ROUNDS = 60
_MIN_FEATURES, _MAX_FEATURES = 8, 20
_MAX_VALUES = 2e8  # of the features, which are held in memory for every row
_MIN_Z_OF_ALL, _MIN_Z_OF_EACH = 2.5, 2.0


class Candidates(NamedTuple):
    """The features to try from one table, and their values in the sample."""

    features: Sequence[HistoryFeature]
    values: Values


def screen(
    data: PreparedData, sample: Sample, tables: Sequence[Candidates]
) -> list[list[HistoryFeature]]:
    """Return the features to keep of each table. No test row has a say."""
    tried = [feature for table in tables for feature in table.features]
    if not tried:
        return [[] for _ in tables]
    values = np.vstack([table.values for table in tables])
    source = np.repeat(np.arange(len(tables)), [len(table.features) for table in tables])
    features = base_spec(with_inputs(data, sample, tried, values), Learner.max_levels)
    inputs = len(data.schema.inputs) + np.arange(len(tried))
    sample = replace(sample, matrix=np.hstack([sample.matrix, values.T]))
    test = partial(_score_terms, sample, features, data.split, inputs, source)
    of_each, of_table = map(
        _z_statistics, zip(*data.table.runner.map(test, data.split.validated), strict=True)
    )
    of_each[of_table[source] < _MIN_Z_OF_ALL] = 0
    affordable = int(np.clip(_MAX_VALUES / data.rows, _MIN_FEATURES, _MAX_FEATURES))
    best = sorted(np.argsort(-of_each, kind="stable")[:affordable])
    kept = [j for j in best if of_each[j] >= _MIN_Z_OF_EACH]
    return [[tried[j] for j in kept if source[j] == table] for table in range(len(tables))]


def _z_statistics(by_fold: Sequence[Floats]) -> Floats:
    terms = np.vstack(by_fold)
    return np.asarray(terms.sum(axis=0) / np.sqrt((terms**2).sum(axis=0) + 1e-12))


def _score_terms(
    sample: Sample, spec: FeatureSpec, split: Split, inputs: Ints, source: Ints, fold: int
) -> tuple[Floats, Floats]:
    """Return each validation row's term in the score test of each input, and of each table.

    A term is the input's effect times the residual of the model without that effect. Its mean is
    0 if the effect is noise, however much the model has overfitted.
    """
    of_table = source[:, None] == np.arange(source.max() + 1)
    with one_blas_thread():
        fold_data = FoldData.of_fold(sample, spec, split, fold, fold)
        train = fold_data.train(sample)
        valid = fold_data.training_set(sample, sample.fold_ids == fold)
        if any(len(np.unique(rows.event)) < 2 for rows in (train, valid)):
            return np.zeros((1, len(inputs))), np.zeros((1, of_table.shape[1]))
        tested = spec.learner_features.searchsorted(inputs)
        train, valid = _after_other_columns(train, valid, tested)
        model = Ensemble((_LEARNER.fit(train, _ROUNDS, fold).model(_ROUNDS),))
        base, effects = model.contributions(valid.matrix)
    log_odds, weight = base + effects.sum(axis=1) + valid.offset, valid.weight[:, None]

    def terms(effect: Floats) -> Floats:
        without = sigmoid(log_odds[:, None] - effect)
        # Centred, so that an event rate that has moved since the earlier folds counts for nothing.
        variance = weight * without * (1 - without)
        centred = effect - (variance * effect).sum(axis=0) / variance.sum(axis=0)
        return np.asarray(weight * (valid.event[:, None] - without) * centred)

    return terms(effects[:, tested]), terms(effects[:, tested] @ of_table)


def _after_other_columns(train: TrainingSet, valid: TrainingSet, tested: Ints) -> list[TrainingSet]:
    """Put a model of the other columns in the offsets.

    Otherwise "x over its mean" would be credited with the signal of x itself.
    """
    others = np.delete(np.arange(len(train.levels)), tested)
    if not len(others):
        return [train, valid]
    alone = replace(train, matrix=train.matrix[:, others], levels=train.levels[others])
    model = Ensemble((_BASELINE.fit(alone, _ROUNDS, 0).model(_ROUNDS),))
    return [
        replace(s, offset=s.offset + model.log_odds(s.matrix[:, others])) for s in (train, valid)
    ]


def with_inputs(
    data: PreparedData, sample: Sample, features: Sequence[HistoryFeature], values: Values
) -> PreparedData:
    """Add features to the inputs, given their values in a sample."""
    # An entity may be missing or new at scoring, so a missing value is never a surprise.
    added = (Input(Column(feature.name, "number"), had_missing=True) for feature in features)
    return replace(
        data,
        schema=Schema((*data.schema.inputs, *added)),
        uniform_sample=replace(sample, matrix=np.hstack([sample.matrix, values.T])),
    )


def with_pro_rata(features: Sequence[HistoryFeature], origin: float) -> list[HistoryFeature]:
    """Follow each total with its twin that is scaled up while its window fills."""
    twins = (
        (f, structs.replace(f, origin=origin)) if f.statistic in ("count", "sum") else (f,)
        for f in features
    )
    return [feature for pair in twins for feature in pair]


def distinct(candidates: Candidates, times: Floats, taken: set[str]) -> Candidates:
    """Drop the features that are constant or copy another. Of twins, keep the steadier in time.

    A total that grows as its window fills would act as a clock, and stop doing so in use.
    """
    features, values = candidates
    by_name: dict[str, int] = {}
    for j, feature in enumerate(features):
        twin = by_name.setdefault(feature.name, j)
        if not np.array_equal(values[j], values[twin], equal_nan=True):
            by_name[feature.name] = min(twin, j, key=lambda k: _trend(values[k], times))
    by_values: dict[bytes, int] = {}
    for name, j in by_name.items():
        if name not in taken and len(np.unique(values[j])) > 1:
            by_values.setdefault(values[j].tobytes(), j)
    kept = list(by_values.values())
    taken.update(features[j].name for j in kept)
    return Candidates([features[j] for j in kept], values[kept])


def _trend(values: Values, times: Floats) -> float:
    """Return how far the mean of the later half of the rows is from that of the earlier half."""
    is_known = ~np.isnan(values)
    values, is_later = values[is_known], times[is_known] > np.median(times[is_known])
    if is_later.all() or not is_later.any():
        return 0.0
    sizes = np.minimum(np.abs(values), np.quantile(np.abs(values), 0.99))
    return float(abs(sizes[is_later].mean() - sizes[~is_later].mean()) / (sizes.mean() or 1))
