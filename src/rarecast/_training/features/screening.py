"""Screening candidate features: a score test keeps those that predict other rows, beyond chance."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec import structs
from scipy.special import ndtri

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.column import Column
from rarecast._core.odds import sigmoid
from rarecast._dataset.prepare import PreparedData
from rarecast._dataset.profile import is_named_as_id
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
_MIN_FEATURES, _MAX_FEATURES = 8, 40
_MAX_VALUES = 2e8  # of the features, which are held in memory for every row
_MIN_Z, _STRONG_Z, _MIN_Z_OF_EACH = 2.5, 6.0, 2.0
_FEW_EVENTS, _FALSE_ALARMS = 2000, 0.005  # the test of ranks: below which it is made, and its level
_NEGLIGIBLE = 0.1  # a feature's worth, over that of the best


class Candidates(NamedTuple):
    """The features to try from one table, and their values in the sample."""

    features: Sequence[HistoryFeature]
    values: Values
    are_summaries: bool = False  # a related table's, which overlap far more than an entity's do


class _FoldTests(NamedTuple):
    """What one fold's rows say of the candidates. A score test sums its terms over the rows."""

    rows: Ints  # their places in the sample
    sizes: Floats  # by candidate: the standard deviation of its effect
    of_effects: Floats  # by row and candidate: the terms of the test of its effect
    of_tables: Floats  # by row and table: the same, of the table's whole effect
    of_ranks: Floats  # by row and candidate: the same, of its ranks
    rank_variances: Floats  # by candidate: the variance of that sum, if it is noise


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
    test = partial(_fold_tests, sample, features, data.split, inputs, source)
    folds = list(filter(None, data.table.runner.map(test, data.split.validated)))
    are_summaries = np.array([table.are_summaries for table in tables])[source]
    worth = _worth(folds, sample, source, are_summaries) if folds else np.zeros(len(tried))
    affordable = int(np.clip(_MAX_VALUES / data.rows, _MIN_FEATURES, _MAX_FEATURES))
    kept = sorted(j for j in np.argsort(-worth, kind="stable")[:affordable] if worth[j])
    return [[tried[j] for j in kept if source[j] == table] for table in range(len(tables))]


def _worth(
    folds: Sequence[_FoldTests], sample: Sample, source: Ints, are_summaries: Bools
) -> Floats:
    """Rank the candidates, and give 0 to those that are not to be kept.

    A table must pass as a whole, and then each feature alone: by its effect, or by its ranks where
    the trees' evidence is weak. Summaries overlap so much that few could pass alone, so if their
    table passes by far, it is enough that the trees use them.
    """
    rows, sizes, of_effects, of_tables, of_ranks, variances = zip(*folds, strict=True)
    effect_terms, rank_terms = np.vstack(of_effects), np.vstack(of_ranks)
    if (clusters := sample.targets.cluster) is not None:  # one entity's rows are alike
        index = np.unique(clusters[np.concatenate(rows)], return_inverse=True)[1]
        rank_terms = np.column_stack([np.bincount(index, terms) for terms in rank_terms.T])
    table_z = _z_statistics(np.vstack(of_tables))[source]
    rank_z = np.abs(_z_statistics(rank_terms, np.sum(variances, axis=0)))
    stands_out = rank_z >= -ndtri(_FALSE_ALARMS / (2 * np.bincount(source)[source]))
    # With many events, trees lack no power, and the ranks would show every small misfit.
    stands_out &= sample.targets.event.sum() < _FEW_EVENTS
    worth = _as_shares(effect_terms.sum(axis=0).clip(min=0)) + _as_shares(np.sum(sizes, axis=0))
    has_passed = (table_z >= _MIN_Z) | np.isin(source, source[stands_out])
    is_strong = table_z >= _STRONG_Z
    is_kept = _z_statistics(effect_terms) >= _MIN_Z_OF_EACH
    is_kept |= (are_summaries | ~is_strong) & (rank_z >= _MIN_Z)
    is_kept |= are_summaries & is_strong & (worth > _NEGLIGIBLE * worth.max())
    return np.where(has_passed & is_kept, worth + 1e-6 * rank_z, 0.0)


def _as_shares(sizes: Floats) -> Floats:
    return np.asarray(sizes / (sizes.sum() or 1))


def _z_statistics(terms: Floats, least_variance: Floats | float = 1e-12) -> Floats:
    variance = np.maximum((terms**2).sum(axis=0), least_variance)
    return np.asarray(terms.sum(axis=0) / np.sqrt(variance + 1e-12))


def _fold_tests(
    sample: Sample, spec: FeatureSpec, split: Split, inputs: Ints, source: Ints, fold: int
) -> _FoldTests | None:
    """Fit small trees to a fold's training rows, and test their effects on its own rows.

    A term of the test is an effect times the residual of the model without that effect. Its mean is
    0 if the effect is noise, however much the model has overfitted.
    """
    with one_blas_thread():
        fold_data = FoldData.of_fold(sample, spec, split, fold, fold)
        train = fold_data.train(sample)
        valid = fold_data.training_set(sample, sample.fold_ids == fold)
        if any(len(np.unique(rows.event)) < 2 for rows in (train, valid)):
            return None
        tested = spec.learner_features.searchsorted(inputs)
        train, valid = _after_other_columns(train, valid, tested)
        model = Ensemble((_LEARNER.fit(train, _ROUNDS, fold).model(_ROUNDS),))
        base, effects = model.contributions(valid.matrix)
        of_ranks = _rank_terms(valid, tested)
    log_odds, weight = base + effects.sum(axis=1) + valid.offset, valid.weight[:, None]

    def terms(effect: Floats) -> Floats:
        without = sigmoid(log_odds[:, None] - effect)
        # Centred, so that an event rate that has moved since the earlier folds counts for nothing.
        variance = weight * without * (1 - without)
        centred = effect - (variance * effect).sum(axis=0) / variance.sum(axis=0)
        return np.asarray(weight * (valid.event[:, None] - without) * centred)

    effects, of_table = effects[:, tested], source[:, None] == np.arange(source.max() + 1)
    rows = np.flatnonzero(sample.fold_ids == fold)
    return _FoldTests(
        rows, effects.std(axis=0), terms(effects), terms(effects @ of_table), *of_ranks
    )


def _rank_terms(rows: TrainingSet, tested: Ints) -> tuple[Floats, Floats]:
    """Return the terms and variances of a test of each candidate's ranks, which needs no fit.

    With few events, the early folds' trees learn too little to show that a feature helps. What the
    row's other numbers and their model explain of the ranks is taken out first.
    """
    cells = np.column_stack([np.nan_to_num(rows.matrix, nan=-np.inf), rows.offset])
    ranks = pl.DataFrame(cells, orient="row").select(pl.all().rank()).to_numpy() / len(cells)
    numbers = np.setdiff1d(np.flatnonzero(rows.levels == 0), tested)
    known = np.column_stack([np.ones(len(ranks)), ranks[:, [*numbers, -1]]])
    left = ranks[:, tested] - known @ np.linalg.lstsq(known, ranks[:, tested], rcond=None)[0]
    residual = rows.weight * (rows.event - np.average(rows.event, weights=rows.weight))
    return residual[:, None] * left, (residual**2).mean() * (left**2).sum(axis=0)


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


def may_help(column: Column) -> bool:
    """Say whether a column of earlier rows is worth summarising. A mean of ids is only a clock."""
    return column.kind == "category" or (
        column.kind == "number" and not is_named_as_id(column.name)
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
    features, values, are_summaries = candidates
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
    return Candidates([features[j] for j in kept], values[kept], are_summaries)


def _trend(values: Values, times: Floats) -> float:
    """Return how far the mean of the later half of the rows is from that of the earlier half."""
    is_known = ~np.isnan(values)
    values, is_later = values[is_known], times[is_known] > np.median(times[is_known])
    if is_later.all() or not is_later.any():
        return 0.0
    sizes = np.minimum(np.abs(values), np.quantile(np.abs(values), 0.99))
    return float(abs(sizes[is_later].mean() - sizes[~is_later].mean()) / (sizes.mean() or 1))
