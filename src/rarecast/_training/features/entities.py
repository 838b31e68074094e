"""An entity's own earlier rows in training: the features to try, and the checks on those kept."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._core.runner import Runner, run_one
from rarecast._core.time.span import TimeRange
from rarecast._dataset.prepare import PreparedData
from rarecast._dataset.sample import Sample
from rarecast._features.special_values import missing_codes
from rarecast._findings.history import HISTORY_SAMPLED, HISTORY_UNUSED, LABEL_FIXED_BY_ENTITY
from rarecast._history.candidates import Summarised, own_candidates
from rarecast._history.checks import later_copy_findings
from rarecast._history.extension import FeatureColumns
from rarecast._history.needs import with_features
from rarecast._history.related.outline import KeyedReader, codes_in
from rarecast._history.rows import EVENT, TIME, HeldRows, RowReader, key_of
from rarecast._history.spec import HistorySpec
from rarecast._history.statistics import HistoryFeature
from rarecast._learners.base import Learner
from rarecast._tables.names import listed
from rarecast._tables.table import Table
from rarecast._training.features.screening import Candidates, may_help, with_pro_rata
from rarecast._training.features.selection import base_spec
from rarecast._training.pilot import fit_pilot

_MAX_NUMBERS, _MAX_CATEGORIES = 10, 4
_MAX_CELLS, _MIN_COLUMNS = 6e7, 3  # held in memory, of the columns whose past is tried
_MIN_FIXED, _NEARLY_ALL = 20, 0.98  # entities whose rows are all events, and their share
_WEIGHT_ROUNDING = 1e-3


@dataclass
class LastReading:
    """Reads a training table's history, and keeps the last reading: a refit often asks for it."""

    table: Table
    last: tuple[RowReader, HeldRows] | None = None

    def read(self, reader: RowReader, runner: Runner) -> HeldRows:
        """Return the rows."""
        if self.last is None or self.last[0] != reader:
            self.last = None  # to free its memory first
            self.last = reader, reader.read(self.table, runner)[0]
        return self.last[1]


class EntityHistory:
    """The training table as the history of its own rows."""

    def __init__(self, data: PreparedData, spec: HistorySpec, reading: LastReading) -> None:
        self._data, self._runner = data, data.table.runner
        self._columns = _columns_to_try(data)
        self._until = data.last_training_time
        self._summarised, codes = Summarised((), {}), _codes_in(data, self._columns)
        if earlier := list(filter(may_help, spec.of_earlier_rows)):
            cells = RowReader(spec.time, [data.entities[0], *earlier])
            sampler = KeyedReader(
                cells.columns[0], spec.time, cells, np.inf, (), (-np.inf, self._until), -np.inf
            )
            sample = sampler.read(reading.table, self._runner)[1].sample
            self._summarised, codes = (
                Summarised.of(earlier, sample),
                codes | codes_in(sample, earlier),
            )
        self._spec = spec = structs.replace(spec, codes=codes)
        self._read = list(dict.fromkeys([*data.entities, *self._columns, *earlier]))
        target, classes = spec.target if spec.knows_labels else None, data.table.reader.classes
        reader = RowReader(spec.time, self._read, target, classes, spec.codes, spec.labels)
        self._rows = reading.read(reader, self._runner)

    def candidates(self, sample: Sample) -> Candidates:
        """Return the features to try, with their values in a sample of the training rows."""
        data, whole, runner = self._data, self._data.uniform_sample, self._runner
        rate = float(np.average(whole.targets.event, weights=whole.rows_represented()))
        make = partial(
            own_candidates,
            entities=data.entities,
            columns=self._columns,
            of_earlier_rows=self._summarised,
            event_rate=rate,
        )
        tried = run_one(runner, _candidates, make, self._spec, self._rows, self._until).value
        wanted = HeldRows.of(self._rows.at(sample.targets.position, runner))
        groups = (self._spec.group(list(of)) for _, of in groupby(tried, lambda f: f.entity))
        values = [FeatureColumns.of(g, wanted, self._rows, runner).by_part[0].value for g in groups]
        return Candidates(tried, np.vstack([np.empty((0, len(sample.targets)), "f4"), *values]))

    def kept(
        self, features: Sequence[HistoryFeature]
    ) -> tuple[HistorySpec, list[FeatureColumns], list[Finding]]:
        """Return the spec of the chosen features, their values in every row, and the findings."""
        data, rows, runner = self._data, self._rows, self._runner
        if not features:
            names = " or ".join(f'"{entity.name}"' for entity in data.entities)
            return self._spec, [], [HISTORY_UNUSED(names=names)]
        arguments = self._spec, features, rows, self._until, self._read, data.table.name
        spec, findings = run_one(runner, _described, *arguments).value
        findings = [*_sampling_findings(data, spec, rows), *findings]
        return spec, [FeatureColumns.of(g, rows, rows, runner) for g in spec.groups], findings


def _before_the_test(rows: HeldRows, until: float) -> pl.DataFrame:
    return rows.whole().with_columns(pl.when(pl.col(TIME) <= until).then(TIME))


def _candidates(
    make: Callable[..., list[HistoryFeature]], spec: HistorySpec, held: HeldRows, until: float
) -> list[HistoryFeature]:
    rows = _before_the_test(held, until)
    return with_pro_rata(make(spec, rows), TimeRange.of(rows[TIME].to_numpy(), spec.time).first)


def _described(
    spec: HistorySpec,
    features: Sequence[HistoryFeature],
    held: HeldRows,
    until: float,
    read: Sequence[Column],
    place: str,
) -> tuple[HistorySpec, list[Finding]]:
    spec, rows = with_features(spec, features, _before_the_test(held, until)), held.whole()
    return spec, [*_fixed_label_findings(spec, rows), *later_copy_findings(spec, rows, read, place)]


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


def _sampling_findings(data: PreparedData, spec: HistorySpec, rows: HeldRows) -> list[Finding]:
    """Refuse weights which say that only some of an entity's rows are in the table.

    Where whole entities were sampled, each has one weight, and its past is complete.
    """
    targets, weight = data.uniform_sample.targets, data.table.reader.roles.weight
    if weight is None:
        return []
    weighted = rows.at(targets.position, data.table.runner).with_columns(weight=targets.weight)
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
    for entity in {f.entity: None for f in spec.features if f.reads == "labels"}:
        rates = (
            rows.drop_nulls([key_of(entity), EVENT])
            .group_by(key_of(entity))
            .agg(pl.col(EVENT).mean(), span=pl.col(TIME).max() - pl.col(TIME).min())
            .filter(pl.col(EVENT) > 0, pl.col("span") > spec.delay.length)[EVENT]
        )
        if (rates == 1).sum() >= max(_MIN_FIXED, _NEARLY_ALL * len(rates)):
            return [LABEL_FIXED_BY_ENTITY(entity=entity.name)]
    return []
