"""Scoring a few records at a time, as a service does, with warnings for each record."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import compress
from math import isfinite, isnan
from typing import Any, cast

import numpy as np
import polars as pl
from msgspec import UNSET, Struct, UnsetType

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.errors import DataError
from rarecast._core.label import Label
from rarecast._drift.faults import Fault, rows_with
from rarecast._drift.input_issues import InputIssues
from rarecast._features.inputs import is_unseen
from rarecast._features.text.terms import MAX_CHARACTERS
from rarecast._findings.history import FEW_KEYS_EMPTY, HISTORY_SHORT
from rarecast._findings.refusals import Allowed, enforce
from rarecast._history.related.matching import NEARLY_ALL
from rarecast._history.statistics import Values
from rarecast._model.model import FrozenModel
from rarecast._online.memory import Memory
from rarecast._online.reasons import Reason, reasons_of
from rarecast._online.records import (
    RawRecord,
    RecordReader,
    Records,
    RecordWarning,
    with_joined_cells,
)
from rarecast._policies.order import NO_PERIOD
from rarecast._policies.places import PARTIAL
from rarecast._policies.queue import Queue
from rarecast._scoring.checks import MIN_LOST_ROWS, lost_columns
from rarecast._scoring.fast_path import encode_cells
from rarecast._scoring.hours import may_lack_hour
from rarecast._scoring.job import Job
from rarecast._scoring.scorer import RowRange
from rarecast._store.format import Entry
from rarecast._tables.names import ColumnNames, quoted
from rarecast._tables.table import Table, open_table
from rarecast._thresholds.formulas import MAX_MAGNITUDE

_FEW_RECORDS = 16
_PARTIAL = RecordWarning(PARTIAL)


class Prediction(Struct):
    """The answer for one record."""

    probability: float | None  # None for a record that cannot be scored
    prediction: Label | None  # None for such a record, and also where the rule cannot decide
    reasons: list[Reason | None]  # padded with None where there are too few adverse reasons
    warnings: list[RecordWarning]
    rate: float | UnsetType | None = UNSET  # with an exposure; None where the probability is
    rank: int | UnsetType | None = UNSET  # where rows compete
    action: str | UnsetType | None = UNSET  # under named actions; None where the prediction is
    id: str | int | UnsetType = UNSET  # with a store
    audited: bool | UnsetType = UNSET  # with an audit: whether it lifted this record's block


class OnlineScorer:
    """Scores records as `predict_table` does. Threads may share it, unless it has history."""

    def __init__(self, model: FrozenModel, memory: Memory, allow: Allowed) -> None:
        self.model, self.memory, self.lookups = model, memory, memory.lookups
        tables = model.history.kept_tables if model.history else ()
        self._usual_keys = [
            t.on.name for t in tables if t.usual and t.usual.keyless_share <= 1 - NEARLY_ALL
        ]
        self._inputs = model.schema.inputs[: model.own_inputs]
        table = _empty_table(model)
        self._allow, self._batch_job = allow, Job.deciding(model, table)
        self._adverse_job = self._batch_job.adverse(table)
        self.reader = _record_reader(model, self._batch_job)
        self.history_reader = memory.history_reader
        self._cost_names = _quick_cost_names(model, self._batch_job)

    def as_sent(self, reader: RecordReader) -> RecordReader:
        """Describe the columns that a caller sends: keys, in place of the columns joined."""
        joins = [join for join in self.model.joins if join.name in self.model.joined_columns]
        joined, keys = {name for join in joins for name in join.names}, [join.on for join in joins]
        added = [key for key in keys if all(key.name != column.name for column in reader.columns)]
        columns = [column for column in (*reader.columns, *added) if column.name not in joined]
        optional = [key.name for key in added if reader is self.history_reader]
        return RecordReader(reader.name, columns, {*reader.optional, *optional})

    def allowing(self, code: str) -> "OnlineScorer":
        """Return the scorer with one more refusal overruled."""
        scorer = copy(self)
        scorer._allow = self._allow | {code}
        return scorer

    def is_quick(self, records: int, reasons: int) -> bool:
        """Say whether a request of these sizes is scored without building a frame, and at once."""
        return records <= _FEW_RECORDS and not reasons and self._cost_names is not None

    def score(
        self,
        raw_records: Sequence[RawRecord],
        reasons: int,
        history: Sequence[RawRecord] | None,
        adverse: bool = False,
    ) -> list[Prediction]:
        """Read records, and return their `predictions`."""
        return self.predictions(self.read(raw_records), reasons, history, adverse)

    def read(self, raw_records: Sequence[RawRecord]) -> Records:
        """Read records, with the cells that they get from related tables with no time."""
        if not self.lookups:
            return self.reader.read(raw_records, self._allow)
        joined, warnings = with_joined_cells("records", raw_records, self.lookups, self._allow)
        return replace(self.reader.read(joined, self._allow), of_joins=warnings)

    def predictions(
        self,
        records: Records,
        reasons: int,
        history: Sequence[RawRecord] | None,
        adverse: bool = False,
    ) -> list[Prediction]:
        """Return each record's prediction, in order."""
        if not records.cells:
            return []
        features, is_short, request_warnings = self.memory.features(records, history, self._allow)
        issues = InputIssues(len(records.cells))
        warnings = list(map(partial(self._warnings, issues), records.cells, records.unreadable))
        self._warn_of_keys(records, warnings)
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
        needs_job = adverse or faults or cost_cells is None or (reasons and warnings[_FEW_RECORDS:])
        if needs_job or self._may_have_fault(records, inputs):
            job = self._adverse_job if adverse else self._batch_job
            predictions = self._through_frame(job.with_reasons(reasons), records, features, faults)
        else:
            predictions = self._at_once(records, inputs, cost_cells, reasons)
        for prediction, cell_warnings in zip(predictions, warnings, strict=True):
            fault_warnings = [
                warning for warning in prediction.warnings if warning not in cell_warnings
            ]
            prediction.warnings = [*cell_warnings, *fault_warnings, *request_warnings]
        return predictions

    def entries(self, records: Records, predictions: Sequence[Prediction]) -> list[Entry | None]:
        """Return each record's entry for the model's queue; None where it cannot compete."""
        if not (self.model.decision.competes and predictions):
            return [None] * len(predictions)
        frame, probability = (
            records.batch().frame,
            np.array([p.probability for p in predictions], float),
        )
        assert self._batch_job.policy is not None
        policy = self._batch_job.policy.for_records(frame, self.model.name_columns)
        entered = policy.decide(self.model.decision, frame, probability, np.isnan(probability))
        assert entered.contenders is not None
        rows = entered.contenders.candidates[["period", "entity", "priority"]].tolist()
        return [None if row[0] == NO_PERIOD else Entry(*row) for row in rows]

    def queue_of(self, period: str | None) -> tuple[int, int]:
        """Return the key of the period that holds a value, and the number of its places."""
        policy, rule = self._batch_job.policy, self.model.decision.rule
        if not isinstance(policy, Queue):
            raise DataError(f"The model's rule, {rule}, is no queue. Retune it to one with top=.")
        if (column := policy.period) is None:
            if period is not None:
                raise DataError(f"The queue {rule} has no periods. Leave out period.")
            return 0, policy.size
        # A period is named on the local clock, so its time needs no zone.
        allow = self._allow | {"time-zone-changed"}
        read = RecordReader("period", [column], ()).read([{column.name: period}], allow)
        if read.cells[0][column.name] is None:
            raise DataError(
                f"The queue {rule} needs ?period=, with a value of {quoted(column.name)} that "
                "lies in the period."
            )
        frame = read.batch().frame
        named = replace(policy, entity=None).for_records(frame, self.model.name_columns)
        return int(cast(Queue, named).period_keys(frame)[0]), policy.size

    def _warn_of_keys(self, records: Records, warnings: Sequence[list[RecordWarning]]) -> None:
        """Add the warnings of keys that unusually have no row in a related table, or are empty."""
        for row, cells in enumerate(records.cells if self.lookups or self._usual_keys else ()):
            empty = (
                RecordWarning(FEW_KEYS_EMPTY.code, k) for k in self._usual_keys if cells[k] is None
            )
            added = [*(records.of_joins[row] if records.of_joins else ()), *empty]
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
        lacks_value = lacks_time or self.model.lacks_exposure(inputs)
        return any(records.unreadable) or any(is_empty) or bool(lacks_value or is_odd)

    def _matrix(self, records: Records, features: Values, issues: InputIssues) -> Floats:
        rows = [
            [*(cells[feature.column.name] for feature in self._inputs), *of_history]
            for cells, of_history in zip(records.cells, features.T.tolist(), strict=True)
        ]
        return encode_cells(self.model, rows, issues)

    def _at_once(
        self, records: Records, inputs: Floats, cost_cells: Floats | None, reasons: int
    ) -> list[Prediction]:
        """Score records that have no fault, under a rule that decides on each alone."""
        model, log_odds = self.model, np.empty(len(inputs))
        effects = model.effects(inputs, scores=log_odds)[1] if reasons else None
        log_odds = log_odds if reasons else model.log_odds(inputs)
        probability = model.calibration.apply(log_odds)
        actions = model.decision.act(probability, cost_cells)
        predictions = self._predictions(probability, actions, model.rates(log_odds, inputs))
        if effects is not None:
            by_record = reasons_of(model, records.cells, inputs, effects, reasons)
            for prediction, of_record in zip(predictions, by_record, strict=True):
                prediction.reasons += of_record
        return predictions

    def _through_frame(
        self, job: Job, records: Records, features: Values, faults: Sequence[Fault]
    ) -> list[Prediction]:
        """Run the batch job, for many reasons, for faults, or for a rule that needs it."""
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
        predictions = self._predictions(result.probability, result.action, result.rate)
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

    def _predictions(
        self, probability: Floats, actions: Ints | Bools, rates: Floats | None
    ) -> list[Prediction]:
        classes, names = self.model.classes, self._batch_job.actions
        predictions = [
            Prediction(
                None if isnan(value) else value,
                classes.positive if action else classes.negative,
                [],
                [],
                action=names[action] if names else UNSET,
            )
            for value, action in zip(probability.tolist(), actions.tolist(), strict=True)
        ]
        if rates is not None:
            for prediction, rate in zip(predictions, rates.tolist(), strict=True):
                prediction.rate = None if isnan(rate) else rate
        return predictions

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
    """Return the reader of the model's columns, and of its rule's."""
    history_features = model.schema.columns[model.own_inputs :]
    job_columns = [column for column in job.columns if column not in history_features]
    return RecordReader("records", [*model.columns, *job_columns], ())


def _empty_table(model: FrozenModel) -> Table:
    """Return a table that has just the columns of the model and of its rule."""
    rule, time = model.decision.parsed, model.decision.time
    names = list(dict.fromkeys(column.name for column in (*model.schema.columns, *model.columns)))
    for name in (*rule.cost_columns, *rule.columns, rule.per, rule.one_per, time and time.name):
        if isinstance(name, str) and not ColumnNames("", names).has(name):
            names.append(name)
    return open_table({name: [] for name in names})
