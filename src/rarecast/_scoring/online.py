"""Scoring a few records at a time, as a service does, with warnings for each record."""

from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import chain, compress
from math import isfinite, isnan
from typing import Any

import numpy as np
import polars as pl
from msgspec import UNSET, Struct, UnsetType

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.column import Column
from rarecast._core.errors import DataError
from rarecast._core.label import Label
from rarecast._drift.faults import Fault, rows_with
from rarecast._drift.input_issues import InputIssues
from rarecast._features.inputs import is_unseen
from rarecast._features.text.terms import MAX_CHARACTERS
from rarecast._findings.history import FEW_KEYS_EMPTY, HISTORY_SHORT
from rarecast._findings.refusals import Allowed, enforce
from rarecast._history.checks import short_findings, unreadable_findings
from rarecast._history.index import HistoryIndex
from rarecast._history.related.joins import RowsByKey
from rarecast._history.related.matching import NEARLY_ALL
from rarecast._history.related.scoring import RelatedIndex
from rarecast._history.rows import TIME, as_read
from rarecast._history.statistics import Values
from rarecast._model.model import FrozenModel
from rarecast._policies.places import PARTIAL
from rarecast._roles.columns import times_of
from rarecast._scoring.checks import MIN_LOST_ROWS, lost_columns
from rarecast._scoring.fast_path import encode_cells
from rarecast._scoring.hours import may_lack_hour
from rarecast._scoring.job import Job
from rarecast._scoring.records import (
    RawRecord,
    RecordReader,
    Records,
    RecordWarning,
    with_joined_cells,
)
from rarecast._scoring.scorer import RowRange
from rarecast._tables.names import ColumnNames, quoted
from rarecast._tables.table import Table, open_table
from rarecast._thresholds.formulas import MAX_MAGNITUDE

_FEW_RECORDS = 16
_IGNORED = RecordWarning("option-ignored")
_PARTIAL = RecordWarning(PARTIAL)


class Reason(Struct):
    """One of a record's strongest columns, and its effect on the log-odds."""

    column: str
    value: str | None
    effect: float


class Prediction(Struct):
    """The answer for one record."""

    probability: float | None  # None for a record that cannot be scored
    prediction: Label | None  # None for such a record, and also where the rule cannot decide
    reasons: list[Reason | None]  # padded with None where there are too few adverse reasons
    warnings: list[RecordWarning]
    rank: int | UnsetType | None = UNSET  # where rows compete
    action: str | UnsetType | None = UNSET  # under named actions; None where the prediction is


class OnlineScorer:
    """Scores records as `predict_table` does. Threads may share it, and it pickles.

    A model with entities has an ``index``, which is empty unless it ``has_history`` of its own.
    ``lookups`` are its related tables with no time, and ``related`` those with one.
    """

    def __init__(
        self,
        model: FrozenModel,
        index: HistoryIndex | None,
        has_history: bool,
        allow: Allowed,
        lookups: Sequence[RowsByKey] = (),
        related: Sequence[RelatedIndex] = (),
    ) -> None:
        self.model, self.lookups, self._related = model, lookups, related
        self.needs_history = index is not None and bool(index.spec.features) and not has_history
        self._index = index
        tables = model.history.kept_tables if model.history else ()
        self._usual_keys = [
            t.on.name for t in tables if t.usual and t.usual.keyless_share <= 1 - NEARLY_ALL
        ]
        self._inputs = model.schema.inputs[: model.own_inputs]
        table = _empty_table(model)
        self._allow, self._batch_job = allow, Job.deciding(model, table)
        self._adverse_job = self._batch_job.adverse(table)
        self.reader = _record_reader(model, self._batch_job)
        self.history_reader = _history_reader(model)
        self._cost_names = _quick_cost_names(model, self._batch_job)

    def as_sent(self, reader: RecordReader) -> RecordReader:
        """Describe the columns that a caller sends: keys, in place of the columns joined."""
        joined = {name for lookup in self.lookups for name in lookup.cells.columns}
        keys = [lookup.join.on for lookup in self.lookups]
        added = [key for key in keys if all(key.name != column.name for column in reader.columns)]
        columns = [column for column in (*reader.columns, *added) if column.name not in joined]
        optional = [key.name for key in added if reader is self.history_reader]
        return RecordReader(reader.name, columns, {*reader.optional, *optional})

    def allowing(self, code: str) -> "OnlineScorer":
        """Return the scorer with one more refusal overruled."""
        scorer = copy(self)
        scorer._allow = self._allow | {code}
        return scorer

    def is_quick(self, records: int, reasons: int, history: int) -> bool:
        """Say whether a request of these sizes is scored without building a frame, and at once."""
        most = _FEW_RECORDS if self._index is None else 0 if history else 1
        return records <= most and not reasons and self._cost_names is not None

    def score(
        self,
        raw_records: Sequence[RawRecord],
        reasons: int,
        history: Sequence[RawRecord] | None,
        adverse: bool = False,
    ) -> list[Prediction]:
        """Return each record's prediction, in order."""
        if history is None and self.needs_history:
            raise DataError(
                'The request has no "history". This model needs the earlier rows of its entities: '
                'send them as "history", or start the service with --history.'
            )
        if not raw_records:
            return []
        join_warnings: Sequence[list[RecordWarning]] = ()
        if self.lookups:
            join = partial(with_joined_cells, lookups=self.lookups, allow=self._allow)
            raw_records, join_warnings = join("records", raw_records)
            history = history and join("history", history)[0]
        records = self.reader.read(raw_records, self._allow)
        features, is_short, request_warnings = self._history_features(records, history)
        if self._related:
            features, is_short = self._with_related_features(records, features, is_short)
        issues = InputIssues(len(records.cells))
        warnings = list(map(partial(self._warnings, issues), records.cells, records.unreadable))
        self._warn_of_keys(records, join_warnings, warnings)
        for of_record in compress(warnings, is_short):
            of_record.append(RecordWarning(HISTORY_SHORT.code))
        faults = []
        if is_short.any() and HISTORY_SHORT.code not in self._allow:
            faults.append(Fault(HISTORY_SHORT.code, "", is_short))
        inputs = self._matrix(records, features, issues)
        if len(warnings) >= MIN_LOST_ROWS:
            issues.shifted.update(self.model.shifted_inputs(inputs))
            enforce(lost_columns(self.model, issues.without_examples()), self._allow)
        cost_cells = self._cost_cells(records)
        needs_job = reasons or faults or cost_cells is None
        if needs_job or self._may_have_fault(records, inputs):
            job = self._adverse_job if adverse else self._batch_job
            predictions = self._through_frame(job.with_reasons(reasons), records, features, faults)
        else:
            probability = self.model.probability(inputs)
            predictions = self._predictions(
                probability, self.model.decision.act(probability, cost_cells)
            )
        for prediction, cell_warnings in zip(predictions, warnings, strict=True):
            fault_warnings = [
                warning for warning in prediction.warnings if warning not in cell_warnings
            ]
            prediction.warnings = [*cell_warnings, *fault_warnings, *request_warnings]
        return predictions

    def _warn_of_keys(
        self,
        records: Records,
        of_joins: Sequence[list[RecordWarning]],
        warnings: Sequence[list[RecordWarning]],
    ) -> None:
        """Add the warnings of keys that unusually have no row in a related table, or are empty."""
        for row, cells in enumerate(records.cells if self.lookups or self._usual_keys else ()):
            empty = (
                RecordWarning(FEW_KEYS_EMPTY.code, k) for k in self._usual_keys if cells[k] is None
            )
            added = [*(of_joins[row] if of_joins else ()), *empty]
            warnings[row][:] = dict.fromkeys([*warnings[row], *added])

    def _cost_cells(self, records: Records) -> Floats | None:
        """Return the cells that the rule's costs need; None if the batch job must decide."""
        if self._cost_names is None:
            return None
        rows = [[cells[name] for name in self._cost_names] for cells in records.cells]
        cost_cells = np.array(rows, np.float64)
        is_usable = not self._cost_names or (np.abs(cost_cells) <= MAX_MAGNITUDE).all()
        return cost_cells if is_usable else None

    def _may_have_fault(self, records: Records, inputs: Floats) -> bool:
        """Say whether a record may have no score, which the batch job then decides."""
        names = [feature.column.name for feature in self._inputs]
        is_empty = (all(cells[name] is None for name in names) for cells in records.cells)
        time = self._batch_job.scorer.history_time
        lacks_time = time and any(_is_unknown_time(cells[time.name]) for cells in records.cells)
        is_odd = may_lack_hour(self.model, inputs) or self.model.ranges.no_readings(inputs)
        return any(records.unreadable) or any(is_empty) or bool(lacks_time or is_odd)

    def _history_features(
        self, records: Records, history: Sequence[RawRecord] | None
    ) -> tuple[Values, Bools, list[RecordWarning]]:
        """Return the features, the records that the history is short for, and warnings for all.

        Raise DataError if the history is short for every record.
        """
        is_short, allow = np.zeros(len(records.cells), np.bool_), self._allow
        if self._index is None or self.history_reader is None:
            ignored = [_IGNORED] if history else []
            return np.empty((0, len(records.cells)), np.float32), is_short, ignored
        spec = self._index.spec
        earlier = self.history_reader.read(history or (), allow)
        for read in (records, earlier):
            self._check_labels(read, spec.target.name)
        features = None
        if len(records.cells) == 1 and not history:
            features, is_short[0] = self._index.features_of_row(records.cells[0])
        if features is None or (is_short[0] and HISTORY_SHORT.code not in allow):
            may_be_sparse = {c.name for c in (*spec.label_columns, *spec.of_earlier_rows)}
            # A column that a row lacks would count as missing, so the row would no longer match its
            # copy in the history.
            batch, earlier_batch = (
                read.batch(without=read.incomplete() - may_be_sparse) for read in (records, earlier)
            )
            sent = earlier_batch if history else None
            features, shortfalls = self._index.features(batch, sent, allow)
            affected = np.concatenate([[], *(shortfall.times for shortfall in shortfalls)])
            is_short = np.isin(times_of(batch, spec.time), affected)
            if is_short.all():
                enforce(short_findings(shortfalls), allow)
        warnings = []
        if history:
            times = pl.Series(times_of(earlier_batch, spec.time), nan_to_null=True)
            findings = unreadable_findings(spec, times, Counter(chain(*earlier.unreadable)))
            warnings = [RecordWarning(finding.code) for finding in enforce(findings, allow)]
        return features, is_short, warnings

    def _with_related_features(
        self, records: Records, features: Values, is_short: Bools
    ) -> tuple[Values, Bools]:
        """Add the features of the related tables, and the records whose past those lack.

        Raise DataError if they lack it for every record.
        """
        spec = self.model.history
        assert spec is not None
        rows = [as_read(cells, spec.time, spec.keys, {}) for cells in records.cells]
        for index in self._related:
            refusals = [index.lack_at(row[TIME]) for row in rows]
            if all(refusals):
                enforce(filter(None, refusals[:1]), self._allow)
            is_short = is_short | [refusal is not None for refusal in refusals]
        return np.vstack([features, *(index.features(rows) for index in self._related)]), is_short

    def _check_labels(self, records: Records, name: str) -> None:
        classes = self.model.classes
        for row, cells in enumerate(records.cells):
            if (label := cells.get(name)) is not None and classes.is_event(label) is None:
                raise DataError(
                    f"{records.locate(row)}, column {quoted(name)}: found {quoted(label)}, but the "
                    f"labels are {quoted(classes.negative)} and {quoted(classes.positive)}. "
                    "Fix the value, or send null if it is not known yet."
                )

    def _matrix(self, records: Records, features: Values, issues: InputIssues) -> Floats:
        rows = [
            [*(cells[feature.column.name] for feature in self._inputs), *of_history]
            for cells, of_history in zip(records.cells, features.T.tolist(), strict=True)
        ]
        return encode_cells(self.model, rows, issues)

    def _through_frame(
        self, job: Job, records: Records, features: Values, faults: Sequence[Fault]
    ) -> list[Prediction]:
        """Run the batch job, for reasons, for faults, or for a rule that needs it."""
        batch = records.batch()
        computed = self.model.schema.columns[self.model.own_inputs :]
        columns = {series.name: series for series in batch.frame} | {
            column.name: pl.Series(values, dtype=pl.Float64, nan_to_null=True)
            for column, values in zip(computed, features, strict=True)
        }
        batch = replace(batch, frame=pl.DataFrame({c.name: columns[c.name] for c in job.columns}))
        assert job.policy is not None
        policy = job.policy.for_records(batch.frame, self.model.name_columns)
        job = replace(job, scorer=replace(job.scorer, allow=self._allow), policy=policy)
        result = job.score(RowRange(batch, 0, batch.rows), faults)
        if self.model.cost_ranges:
            cost_issues = InputIssues(batch.rows, shifted=result.issues.shifted)
            enforce(lost_columns(self.model, cost_issues), self._allow)
        predictions = self._predictions(result.probability, result.action)
        if result.contenders:
            places = policy.places([result.contenders], frozenset({PARTIAL}))
            ranks = places.ranks
            if (undecided := rows_with(result.faults)) is not None:
                ranks[undecided] = 0
            for prediction, rank in zip(predictions, ranks.tolist(), strict=True):
                prediction.rank = rank or None
                if 0 < rank <= places.size:
                    self._give_place(prediction)
        for fault in result.faults:
            for row in np.flatnonzero(fault.rows).tolist():
                predictions[row].prediction = None
                predictions[row].action = None if job.actions else UNSET
                predictions[row].warnings.append(RecordWarning(fault.code, fault.column or None))
        for start in range(0, len(result.reasons), 3):
            parts = (series.to_list() for series in result.reasons[start : start + 3])
            for prediction, reason in zip(predictions, map(Reason, *parts), strict=True):
                prediction.reasons.append(None if reason.column is None else reason)
        return predictions

    def _give_place(self, prediction: Prediction) -> None:
        """Decide on a record that leads its request. The rest of its period may yet outrank it."""
        if PARTIAL in self._allow:
            prediction.prediction = self.model.classes.positive
        else:
            prediction.prediction = None
            prediction.warnings.append(_PARTIAL)

    def _predictions(self, probability: Floats, actions: Ints | Bools) -> list[Prediction]:
        classes, names = self.model.classes, self._batch_job.actions
        return [
            Prediction(
                None if isnan(value) else value,
                classes.positive if action else classes.negative,
                [],
                [],
                action=names[action] if names else UNSET,
            )
            for value, action in zip(probability.tolist(), actions.tolist(), strict=True)
        ]

    def _warnings(
        self, issues: InputIssues, cells: dict[str, Any], unreadable: list[str]
    ) -> list[RecordWarning]:
        """Return the warnings about one record's own cells, and count its newly missing ones."""
        warnings = [RecordWarning("unreadable-value", name) for name in unreadable]
        for index, feature in enumerate(self._inputs):
            name, kind = feature.column.name, feature.column.kind
            if (cell := cells[name]) is None:
                if not feature.had_missing and name not in unreadable:
                    warnings.append(RecordWarning("newly-missing", name))
                    issues.missing[name] = issues.missing.get(name, 0) + 1
            elif kind == "category" and is_unseen(self.model.encoder.code(index, cell)):
                warnings.append(RecordWarning("unseen-category", name))
            elif kind == "text" and len(cell) > MAX_CHARACTERS:
                warnings.append(RecordWarning("text-cut", name))
        return warnings


def _is_unknown_time(time: float | str | None) -> bool:
    return time is None or (isinstance(time, float) and not isfinite(time))


def _quick_cost_names(model: FrozenModel, job: Job) -> list[str] | None:
    """Return the columns of costs, if a record needs no frame to be decided.

    Each must then be a numeric input, whose cells are checked with the other inputs.
    """
    assert job.policy is not None
    inputs, columns = model.schema.columns[: model.own_inputs], job.policy.cost_columns
    if model.decision.is_tallied or any(c.kind != "number" or c not in inputs for c in columns):
        return None
    return [column.name for column in columns]


def _record_reader(model: FrozenModel, job: Job) -> RecordReader:
    """Return the reader of the model's columns, its rule's, and any labels that history uses."""
    history_features = model.schema.columns[model.own_inputs :]
    job_columns = [column for column in job.columns if column not in history_features]
    labels = _label_columns(model)
    columns = [*model.columns, *job_columns, *labels]
    return RecordReader("records", columns, {column.name for column in labels})


def _history_reader(model: FrozenModel) -> RecordReader | None:
    """Return the reader of earlier rows, which need only the columns that history features use."""
    if model.history is None:
        return None
    required = {column.name for column in (model.history.time, *model.history.own_sources)}
    columns = [*model.columns, *model.history.sources]
    optional = {column.name for column in columns} - required
    return RecordReader("history", [*columns, *_label_columns(model)], optional)


def _label_columns(model: FrozenModel) -> list[Column]:
    return model.history.label_columns if model.history else []


def _empty_table(model: FrozenModel) -> Table:
    """Return a table that has just the columns of the model and of its rule."""
    rule, time = model.decision.parsed, model.decision.time
    names = list(dict.fromkeys(column.name for column in (*model.schema.columns, *model.columns)))
    for name in (*rule.cost_columns, *rule.columns, rule.per, rule.one_per, time and time.name):
        if isinstance(name, str) and not ColumnNames("", names).has(name):
            names.append(name)
    return open_table({name: [] for name in names})
