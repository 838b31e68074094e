"""A saved model matched to one table's columns: it encodes rows, and finds those with a fault."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._core.arrays import Bools, Floats
from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._core.text import text_key
from rarecast._drift.faults import Fault, count_faults, rows_with
from rarecast._drift.input_issues import InputIssues, count_input_issues, is_empty, text_findings
from rarecast._findings.refusals import Allowed, enforce
from rarecast._findings.row_faults import (
    COUNTED_DATES,
    EMPTY_ROW,
    NO_EXPOSURE,
    NO_TIME,
    SPLIT_COLUMN,
    UNREADABLE_CELL,
)
from rarecast._findings.scoring import CATEGORY_CODES_UNKNOWN
from rarecast._history.extension import TimeLimits, time_limits
from rarecast._model.model import FrozenModel
from rarecast._roles.columns import times_of
from rarecast._rows.bound import Rows, ScoredBatch
from rarecast._scoring.checks import blank_zeros, rows_out_of_range
from rarecast._scoring.hours import rows_without_hour
from rarecast._tables.names import ColumnNames, listed
from rarecast._tables.parsing.epochs import epoch_of
from rarecast._tables.parsing.spelling import all_as_text
from rarecast._tables.table import Batch, Table

# rows per task: enough to repay a thread's overhead, few enough to balance the threads
_TASK_ROWS = 16_384


@dataclass(frozen=True)
class RowRange:
    """Some consecutive rows of a batch."""

    batch: Batch
    start: int
    rows: int

    @property
    def frame(self) -> pl.DataFrame:
        """The typed columns of these rows."""
        return self.batch.frame.slice(self.start, self.rows)


class EncodedRows(NamedTuple):
    """One range of rows, ready for the model."""

    frame: pl.DataFrame  # the inputs, under the model's names
    inputs: Floats
    issues: InputIssues
    faults: list[Fault]  # the faults that leave a row with no probability, and are not allowed


@dataclass(frozen=True)
class EncodedBatch(ScoredBatch):
    """Rows that a saved model has scored, with the inputs that it made of them."""

    encoded: EncodedRows


@dataclass(frozen=True)
class ModelScorer:
    """A model matched to one table's columns. It pickles, to run wherever the parts are."""

    model: FrozenModel
    columns: tuple[Column, ...]  # the inputs, and then any namesakes
    allow: Allowed
    # each input, with an unused column whose name differs from it only in case or padding
    namesakes: tuple[tuple[str, str], ...]
    time_limits: TimeLimits
    findings: tuple[Finding, ...]  # the refusals of the table's columns that were overruled

    @classmethod
    def of(cls, model: FrozenModel, table: Table) -> "ModelScorer":
        """Find the model's inputs, or refuse the table before any row is scored."""
        columns = [structs.replace(c, name=name_in(table, c.name)) for c in model.schema.columns]
        asked = [column.name for column in columns]
        used = dict(zip(table.find_all(asked), asked, strict=True))
        findings = tuple(_category_code_findings(model, table))
        unused = {text_key(name): name for name in table.columns if name not in used}
        namesakes = tuple((n, unused[text_key(n)]) for n in used.values() if text_key(n) in unused)
        columns += dict.fromkeys(Column(name, "category") for _, name in namesakes)
        return cls(model, tuple(columns), table.allow, namesakes, time_limits(table), findings)

    @property
    def read_columns(self) -> list[Column]:
        """The inputs, and the columns that any history features were computed from."""
        return [*self.columns, *(self.model.columns if self.model.history else ())]

    @property
    def history_time(self) -> Column | None:
        """The time that history features look back from, if the model has any."""
        spec = self.model.history
        return spec.time if spec and spec.all_features else None

    def __call__(self, rows: Rows) -> EncodedBatch:
        """Score a batch. Its rows that have a fault are scored too: ``encoded`` marks them."""
        model, encoded = self.model, self.encode(RowRange(rows.batch, 0, rows.rows))
        # In ranges, as a whole batch's derived features would take hundreds of megabytes.
        ranges = (model.log_odds(encoded.inputs[span]) for span in even_ranges(rows.rows))
        scores = np.concatenate(list(ranges)), model.calibration, None
        return EncodedBatch(
            rows.whole, rows.start, rows.targets, *scores, encoded, inputs=encoded.inputs
        )

    def encode(self, span: RowRange) -> EncodedRows:
        """Return the model's inputs, with their issues and the rows that cannot be scored."""
        schema, typed = self.model.schema, span.frame
        pairs = zip(self.columns, schema.columns, strict=False)
        names = {column.name: model_column.name for column, model_column in pairs}
        if list(names) != list(names.values()):
            typed = pl.DataFrame(
                {model_name: typed[table_name] for table_name, model_name in names.items()}
            )
        inputs = self.model.encoder.matrix(typed)
        shifted = self.model.shifted_inputs(inputs)
        zeros = {} if "out-of-range" in self.allow else blank_zeros(self.model, inputs)
        faults = [fault for fault in self._faults(span, names, inputs) if fault.rows.any()]
        issues = count_input_issues(schema, typed, inputs, rows_with(faults))
        issues = structs.replace(
            issues + InputIssues(missing=zeros) if zeros else issues,
            reading=tuple(dict.fromkeys([*span.batch.findings, *text_findings(schema, typed)])),
            faults=count_faults(faults, span.batch, span.start),
            shifted=shifted,
        )
        return EncodedRows(typed, inputs, issues, [f for f in faults if f.code not in self.allow])

    def _hint(self, span: RowRange, name: str) -> str:
        """Name the option that reads serial numbers or Unix times where training had dates."""
        column = next(column for column in self.columns if column.name == name)
        if column.kind != "date" or column.epoch or column.units:
            return ""
        cells = span.batch.stored_dates[name].filter(span.batch.unreadable_rows[name]).head(100)
        numbers = all_as_text(cells).str.replace(",", ".").cast(pl.Float64, strict=False)
        if not epoch_of(numbers.drop_nulls().to_list()):
            return ""
        return COUNTED_DATES.format(option=shlex.quote(f"{name}=date"))

    def _faults(self, span: RowRange, names: dict[str, str], inputs: Floats) -> Iterator[Fault]:
        """Yield each reason why rows may have no probability.

        ``names`` maps the table's name for each input to the model's name for it.
        """
        frame, rows = span.frame, slice(span.start, span.start + span.rows)
        unreadable = [
            Fault(UNREADABLE_CELL.code, names[name], mask[rows], self._hint(span, name))
            for name, mask in span.batch.unreadable_rows.items()
            if name in names
        ]
        yield from unreadable
        yield from rows_out_of_range(self.model, inputs)
        if exposure := self.model.exposure:
            name = self.model.schema.columns[exposure.index].name
            yield Fault(NO_EXPOSURE.code, name, exposure.lacking(inputs))
        untimed: dict[str, Bools] = {}
        for j in self.model.timed_inputs:
            name = self.columns[j].name
            stored = span.batch.stored_dates[name][rows]
            untimed[names[name]] = rows_without_hour(self.model, j, inputs[:, j], stored)
        if (time := self.history_time) and time.name in frame:
            times, (first, last) = times_of(span.batch, time)[rows], self.time_limits
            is_untimed = ~((first <= times) & (times <= last))
            for fault in (fault for fault in unreadable if fault.column == time.name):
                is_untimed &= ~fault.rows
            untimed[time.name] = is_untimed | untimed.get(time.name, False)
        yield from (Fault(NO_TIME.code, name, mask) for name, mask in untimed.items())
        for used, unused in self.namesakes:
            is_split = is_empty(frame[used]) & ~is_empty(frame[unused])
            yield Fault(SPLIT_COLUMN.code, unused, is_split)
        if not self.model.schema.may_be_empty and all(frame[name].has_nulls() for name in names):
            blank = np.logical_and.reduce([is_empty(frame[name]) for name in names])
            for fault in unreadable:
                blank &= ~fault.rows
            yield Fault(EMPTY_ROW.code, "", blank)


def even_ranges(rows: int) -> list[slice]:
    """Cut a number of rows into one or more ranges of about equal length."""
    if rows > _TASK_ROWS:
        _keep_freed_memory()
    count = 2 * -(-rows // (2 * _TASK_ROWS)) if rows > _TASK_ROWS else 1  # even, to balance threads
    return [slice(rows * i // count, rows * (i + 1) // count) for i in range(count)]


@cache
def _keep_freed_memory() -> None:
    """Keep glibc from returning each range's arrays to the system, only to fault them in again.

    glibc keeps up to twice the largest block that it has unmapped, if that is under 32 MiB. The
    block allocated here is never touched, so it takes no memory.
    """
    np.empty(2**24, np.uint8)


def _category_code_findings(model: FrozenModel, table: Table) -> list[Finding]:
    """Refuse a category's values, where an imported model knows only their codes.

    An ordered category's codes are split as numbers, so a categorical type is refused for any
    number, and text only where the trees split codes.
    """
    if model.reference is not None:  # only an imported model has none
        return []
    names = [
        column.name
        for index, column in enumerate(model.schema.columns)
        if column.kind == "number"
        and (
            (dtype := table.dtype(name_in(table, column.name))) in (pl.Categorical, pl.Enum)
            or (dtype == pl.String and index in model.coded_inputs)
        )
    ]
    refusals = [CATEGORY_CODES_UNKNOWN(names=listed(names))] if names else []
    return enforce(refusals, table.options.allow)


def name_in(table: Table | ColumnNames, name: str) -> str:
    """Return the name to ask the table for. LightGBM rewrites spaces, and a table does not."""
    if table.has(name):
        return name
    spaced = [column for column in table.columns if column.replace(" ", "_") == name]
    return spaced[0] if len(spaced) == 1 else name
