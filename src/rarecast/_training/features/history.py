"""Choosing the history features: those that predict later rows, beyond chance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._core.arrays import Floats, Ints
from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._core.odds import sigmoid
from rarecast._core.runner import Runner
from rarecast._dataset.prepare import PreparedData
from rarecast._dataset.sample import Sample
from rarecast._dataset.split import Split
from rarecast._features.inputs import Input, Schema
from rarecast._features.special_values import missing_codes
from rarecast._findings.history import HISTORY_SAMPLED, HISTORY_UNUSED, LABEL_FIXED_BY_ENTITY
from rarecast._findings.refusals import enforce
from rarecast._history.candidates import candidates
from rarecast._history.checks import later_copy_findings
from rarecast._history.extension import extended, feature_values, with_outputs
from rarecast._history.needs import with_features
from rarecast._history.rows import EVENT, TIME, RowReader, key_of
from rarecast._history.spec import OF_LABELS, HistoryFeature, HistorySpec
from rarecast._history.statistics import Values
from rarecast._learners.base import Learner, TrainingSet, one_blas_thread
from rarecast._learners.lightgbm.learner import LightGbmLearner
from rarecast._model.ensemble import Ensemble
from rarecast._tables.names import listed
from rarecast._tables.table import Table
from rarecast._training.features.fold_data import FeatureSpec, FoldData
from rarecast._training.features.selection import base_spec
from rarecast._training.pilot import fit_pilot, pilot_sample

_LEARNER = LightGbmLearner(
    "history", {"num_leaves": 8, "learning_rate": 0.15, "max_bin": 63, "feature_fraction": 0.3}
)
_BASELINE = LightGbmLearner("baseline", {"num_leaves": 4, "learning_rate": 0.2, "max_bin": 63})
_ROUNDS = 60
_MAX_NUMBERS, _MAX_CATEGORIES = 10, 4
_MAX_CELLS, _MIN_COLUMNS = 6e7, 3  # held in memory, of the columns whose past is tried
_MIN_FEATURES, _MAX_FEATURES = 8, 20
_MAX_VALUES = 2e8  # of the features, which are held in memory for every row
_MIN_Z_OF_ALL, _MIN_Z_OF_EACH = 2.5, 2.0
_MIN_FIXED, _NEARLY_ALL = 20, 0.98  # entities whose rows are all events, and their share
_WEIGHT_ROUNDING = 1e-3


@dataclass
class HistoryRows:
    """Reads a training table's history, and keeps the last reading: a refit often asks for it."""

    table: Table
    last: tuple[RowReader, pl.DataFrame, list[int]] | None = None

    def read(self, reader: RowReader, runner: Runner) -> tuple[pl.DataFrame, list[int]]:
        """Return the rows, and the size of each part."""
        if self.last is None or self.last[0] != reader:
            self.last = None  # to free its memory first
            self.last = reader, *reader.read(self.table, runner)[:2]
        return self.last[1:]


def with_history_features(data: PreparedData, history: HistoryRows) -> PreparedData:
    """Choose the features, compute them for every row, and add them to the inputs."""
    spec, labelled, table = data.history, data.table, history.table
    if spec is None:
        return data
    labelled.progress("Reading the history", 0, 0)
    columns = _columns_to_try(data)
    spec = structs.replace(spec, codes=_codes_in(data, columns))
    target = spec.target if spec.knows_labels else None
    read = list(dict.fromkeys([*data.entities, *columns]))
    reader = RowReader(spec.time, read, target, labelled.reader.classes, spec.codes, spec.labels)
    rows, part_rows = history.read(reader, labelled.runner)
    spec = _choose(data, spec, rows, columns, table.columns)
    if not spec.features:
        return replace(data, findings=(*data.findings, _unhelpful(data.entities)))
    findings = [*_sampling_findings(data, spec, rows), *_fixed_label_findings(spec, rows)]
    findings = enforce([*findings, *later_copy_findings(spec, rows, read, table.name)], table.allow)
    rows = rows.drop(key_of(column) for column in read if column not in spec.sources)
    values = feature_values(spec, with_outputs(rows), labelled.runner, labelled.progress)
    starts = [start for _, start in labelled.parts]
    with_values = extended(table, spec, values, part_rows).parts
    sample = data.uniform_sample
    return replace(
        _with_inputs(data, sample, spec.features, values[:, sample.targets.position]),
        table=replace(labelled, parts=list(zip(with_values, starts, strict=True))),
        history=spec,
        findings=(*data.findings, *findings),
    )


def _columns_to_try(data: PreparedData) -> list[Column]:
    """Return the numbers and categories that a pilot model uses most, and the entities."""
    columns = data.schema.columns
    order = np.arange(len(columns))
    budget = max(_MIN_COLUMNS, int(_MAX_CELLS / data.rows))
    if len(columns) - 1 > min(budget, _MAX_CATEGORIES):
        uses = fit_pilot(data, base_spec(data, Learner.max_levels)).split_counts[: len(columns)]
        order = np.argsort(-uses, kind="stable")
    ranked = [columns[j] for j in order if j != data.time_input and j not in data.monotone]
    numbers = [column for column in ranked if column.kind == "number"][:_MAX_NUMBERS]
    categories = [column for column in ranked if column.kind == "category"][:_MAX_CATEGORIES]
    chosen = [column for column in ranked if column in numbers + categories][:budget]
    return list(dict.fromkeys([*chosen, *data.entities]))


def _codes_in(data: PreparedData, columns: Sequence[Column]) -> dict[str, tuple[float, ...]]:
    """Return the codes for a missing value, such as -999, that these numbers have or may get."""
    codes = {
        feature.column.name: (
            *missing_codes(np.sort(values[np.isfinite(values)])),
            *(feature.range.new_codes if feature.range else ()),
        )
        for feature, values in zip(data.schema.inputs, data.uniform_sample.matrix.T, strict=True)
        if feature.column.kind == "number" and feature.column in columns
    }
    return {name: values for name, values in codes.items() if values}


def _choose(
    data: PreparedData,
    spec: HistorySpec,
    rows: pl.DataFrame,
    columns: Sequence[Column],
    taken: Sequence[str],
) -> HistorySpec:
    """Try every candidate on a sample of the training rows. No test row has a say."""
    sample, whole, table = pilot_sample(data), data.uniform_sample, data.table
    assert whole.targets.time is not None
    rate = float(np.average(whole.targets.event, weights=whole.rows_represented()))
    rows = with_outputs(rows, sample.targets.position)
    rows = rows.with_columns(pl.when(pl.col(TIME) <= whole.targets.time.max()).then(TIME))
    tried = [f for f in candidates(spec, rows, data.entities, columns, rate) if f.name not in taken]
    if not tried:
        return spec
    values = feature_values(
        structs.replace(spec, features=tuple(tried)), rows, table.runner, table.progress
    )
    table.progress("Choosing history features", 0, 0)
    features = base_spec(_with_inputs(data, sample, tried, values), Learner.max_levels)
    inputs = len(data.schema.inputs) + np.arange(len(tried))
    sample = replace(sample, matrix=np.hstack([sample.matrix, values.T]))
    test = partial(_score_terms, sample, features, data.split, inputs)
    of_each, of_all = map(
        _z_statistics, zip(*table.runner.map(test, data.split.validated), strict=True)
    )
    if of_all < _MIN_Z_OF_ALL:
        return spec
    affordable = int(np.clip(_MAX_VALUES / rows.height, _MIN_FEATURES, _MAX_FEATURES))
    best = sorted(np.argsort(-of_each, kind="stable")[:affordable])
    return with_features(spec, [tried[j] for j in best if of_each[j] >= _MIN_Z_OF_EACH], rows)


def _z_statistics(by_fold: Sequence[Floats]) -> Floats:
    terms = np.vstack(by_fold)
    return np.asarray(terms.sum(axis=0) / np.sqrt((terms**2).sum(axis=0) + 1e-12))


def _score_terms(
    sample: Sample, spec: FeatureSpec, split: Split, inputs: Ints, fold: int
) -> tuple[Floats, Floats]:
    """Return each validation row's term in the score test of each input, and of them all.

    A term is the input's effect times the residual of the model without that effect. Its mean is
    0 if the effect is noise, however much the model has overfitted.
    """
    with one_blas_thread():
        fold_data = FoldData.of_fold(sample, spec, split, fold, fold)
        train = fold_data.train(sample)
        valid = fold_data.training_set(sample, sample.fold_ids == fold)
        if any(len(np.unique(rows.event)) < 2 for rows in (train, valid)):
            return np.zeros((1, len(inputs))), np.zeros((1, 1))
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

    return terms(effects[:, tested]), terms(effects[:, tested].sum(axis=1, keepdims=True))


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


def _with_inputs(
    data: PreparedData, sample: Sample, features: Sequence[HistoryFeature], values: Values
) -> PreparedData:
    # An entity may be missing or new at scoring, so a missing value is never a surprise.
    added = (Input(Column(feature.name, "number"), had_missing=True) for feature in features)
    return replace(
        data,
        schema=Schema((*data.schema.inputs, *added)),
        uniform_sample=replace(sample, matrix=np.hstack([sample.matrix, values.T])),
    )


def _sampling_findings(data: PreparedData, spec: HistorySpec, rows: pl.DataFrame) -> list[Finding]:
    """Refuse weights which say that only some of an entity's rows are in the table.

    Where whole entities were sampled, each has one weight, and its past is complete.
    """
    targets, weight = data.uniform_sample.targets, data.table.reader.roles.weight
    if weight is None:
        return []
    weighted = rows[targets.position].with_columns(weight=targets.weight)
    varies = pl.col("weight") > (1 + _WEIGHT_ROUNDING) * pl.col("weight").min()
    sampled = [
        entity.name
        for entity in spec.entities
        if weighted.drop_nulls(key_of(entity)).select(varies.over(key_of(entity)).any()).item()
    ]
    if not sampled:
        return []
    return [HISTORY_SAMPLED(table=data.table.name, weight=weight.name, names=listed(sampled))]


def _fixed_label_findings(spec: HistorySpec, rows: pl.DataFrame) -> list[Finding]:
    """Refuse a label that never changes within an entity, and that its features then copy."""
    for entity in {f.entity: None for f in spec.features if f.statistic in OF_LABELS}:
        rates = (
            rows.drop_nulls([key_of(entity), EVENT])
            .group_by(key_of(entity))
            .agg(pl.col(EVENT).mean(), span=pl.col(TIME).max() - pl.col(TIME).min())
            .filter(pl.col(EVENT) > 0, pl.col("span") > spec.delay.length)[EVENT]
        )
        if (rates == 1).sum() >= max(_MIN_FIXED, _NEARLY_ALL * len(rates)):
            return [LABEL_FIXED_BY_ENTITY(entity=entity.name)]
    return []


def _unhelpful(entities: Sequence[Column]) -> Finding:
    names = " or ".join(f'"{entity.name}"' for entity in entities)
    return HISTORY_UNUSED(names=names)
