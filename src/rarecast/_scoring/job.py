"""A scoring job: a model matched to one table's columns, and the scoring of a range of rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cache
from numbers import Integral
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.column import Column
from rarecast._core.errors import DataError, UsageError
from rarecast._core.finding import Finding
from rarecast._core.forks import require_polars_threads
from rarecast._core.refusals import Allowed, enforce, refusal
from rarecast._core.runner import Threads
from rarecast._core.text import text_key
from rarecast._drift.faults import NO_DECISION, Fault, count_faults, rows_with
from rarecast._drift.input_issues import InputIssues, count_input_issues, is_empty, text_findings
from rarecast._drift.reference import drift_counts
from rarecast._history.extension import ANY_TIME, TimeLimits, time_limits
from rarecast._model.model import FrozenModel
from rarecast._roles.columns import times_of
from rarecast._roles.names import settled_queue
from rarecast._scoring.checks import blank_zeros, rows_out_of_range
from rarecast._scoring.hours import rows_without_hour
from rarecast._scoring.reasons import most_adverse, reason_names, strongest, with_local_times
from rarecast._tables.names import ColumnNames, listed
from rarecast._tables.parsing.spelling import all_as_text
from rarecast._tables.table import Batch, Part, Table
from rarecast._thresholds.queue import Candidates, candidates
from rarecast._thresholds.queue_columns import NO_PERIOD, QueueColumns
from rarecast._thresholds.rules import parse_rule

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
    faults: list[Fault]  # those that leave a row with no probability, and are not allowed


@dataclass(frozen=True)
class ScoredRows:
    """The output for one range of rows."""

    probability: Floats  # NaN where a row has none
    flagged: Bools
    kept: Sequence[pl.Series]
    reasons: Sequence[pl.Series]
    issues: InputIssues
    faults: Sequence[Fault]  # a row with any of them has no prediction
    candidates: Candidates | None = None  # under a queue rule, until the rows are ranked
    rank: Ints | None = None  # and from then on; 0 where a row has none


@dataclass(frozen=True)
class Job:
    """A model matched to one table's columns. It pickles, to run wherever the parts are."""

    model: FrozenModel
    columns: tuple[Column, ...]  # the inputs, and then any others that the rule needs
    # indices in `columns` of the cost of a false alarm and of a miss
    costs: tuple[int | None, ...] = ()
    keep: tuple[str, ...] = ()
    as_text: frozenset[str] = frozenset()  # the kept columns whose parts share no type
    reasons: int = 0
    decides: bool = False
    checks_drift: bool = False
    queue: QueueColumns | None = None
    allow: Allowed = frozenset()
    adverse: bool = False
    # for adverse reasons: indices in `columns` of the model's columns that only history reads
    history_sources: tuple[int, ...] = ()
    # each input, with an unused column whose name differs from it only in case or padding
    namesakes: tuple[tuple[str, str], ...] = ()
    time_limits: TimeLimits = ANY_TIME

    @property
    def read_columns(self) -> list[Column]:
        """The job's columns, and those that its history features were computed from."""
        return [*self.columns, *(self.model.columns if self.model.history else ())]

    @property
    def history_time(self) -> Column | None:
        """The time that history features look back from, if the model has any."""
        spec = self.model.history
        return spec.time if spec and spec.features else None

    def probabilities_only(self) -> "Job":
        """Return the job that gives only what is needed to rank the rows."""
        return replace(self, keep=(), reasons=0, decides=False, checks_drift=False)

    def ranges(self, parts: Iterable[Part], threads: Threads) -> Iterator[RowRange]:
        """Read the parts, and cut them into ranges that do not depend on the thread count.

        The threads read the first part. Later ones are read while they score.
        """
        for index, part in enumerate(parts):
            readers = Threads() if index else threads
            for batch in part.batches(self.columns, raw=self.keep, strict=False, threads=readers):
                for rows in even_ranges(batch.rows):
                    yield RowRange(batch, rows.start, rows.stop - rows.start)

    def encode(self, span: RowRange) -> EncodedRows:
        """Return the model's inputs, with their issues and the rows that cannot be scored."""
        schema, typed = self.model.schema, span.frame
        pairs = zip(self.columns, schema.columns, strict=False)
        names = {found.name: own.name for found, own in pairs}
        if list(names) != list(names.values()):
            typed = pl.DataFrame({own: typed[found] for found, own in names.items()})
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

    def _faults(self, span: RowRange, names: dict[str, str], inputs: Floats) -> Iterator[Fault]:
        """Yield each reason why rows may have no probability. ``names`` maps inputs to ours."""
        frame, rows = span.frame, slice(span.start, span.start + span.rows)
        unreadable = [
            Fault("unreadable-value", names[name], mask[rows])
            for name, mask in span.batch.unreadable_rows.items()
            if name in names
        ]
        yield from unreadable
        yield from rows_out_of_range(self.model, inputs)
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
        yield from (Fault("time-missing", name, mask) for name, mask in untimed.items())
        for used, unused in self.namesakes:
            is_split = is_empty(frame[used]) & ~is_empty(frame[unused])
            yield Fault("duplicate-columns", unused, is_split)
        if not self.model.schema.may_be_empty and all(frame[name].has_nulls() for name in names):
            blank = np.logical_and.reduce([is_empty(frame[name]) for name in names])
            for fault in unreadable:
                blank &= ~fault.rows
            yield Fault("newly-missing", "", blank)

    def score(self, span: RowRange, known_faults: Sequence[Fault] = ()) -> ScoredRows:
        """Score one range of rows. Those with any of the ``known_faults`` get no probability."""
        model = self.model
        frame, inputs, issues, faults = self.encode(span)
        faults += known_faults
        log_odds, reasons = (
            self._explained(span, frame, inputs) if self.reasons else (model.log_odds(inputs), [])
        )
        probability = model.calibration.apply(log_odds)
        costs = [None if j is None else _as_floats(span.frame.to_series(j)) for j in self.costs]
        flagged, in_queue, of_rule = self._decided(span, probability, costs)
        if model.cost_ranges:
            shifted = model.shifted_costs(parse_rule(model.decision.rule).by_column(*costs))
            issues = structs.replace(issues, shifted=issues.shifted | shifted)
        unscored, undecided = rows_with(faults), rows_with([*faults, *of_rule])
        if self.checks_drift and model.reference:
            rows = slice(None) if undecided is None else ~undecided
            if len(counted := probability[rows]):
                alerts = flagged[rows] if self.decides else None
                drift = drift_counts(model.reference, inputs[rows], counted, alerts)
                issues = structs.replace(issues, drift=drift)
        if undecided is not None:
            counts = issues.faults | count_faults(of_rule, span.batch, span.start)
            issues = structs.replace(issues, faults=counts, undecided=int(undecided.sum()))
            if in_queue is not None:
                in_queue["period"][undecided] = NO_PERIOD
        if unscored is not None:
            probability[unscored] = np.nan
            reasons = [with_nulls(column, unscored) for column in reasons]
        return ScoredRows(
            probability,
            flagged,
            self._kept(span) if self.keep else (),
            reasons,
            issues,
            [*faults, *of_rule],
            in_queue,
        )

    def _kept(self, span: RowRange) -> list[pl.Series]:
        columns = span.batch.raw.slice(span.start, span.rows).get_columns()
        return [_written(c).alias(c.name) if c.name in self.as_text else c for c in columns]

    def _decided(
        self, span: RowRange, probability: Floats, costs: Sequence[Floats | None]
    ) -> tuple[Bools, Candidates | None, list[Fault]]:
        """Return the flags, or the candidates for a queue, and the rows that the rule lacks."""
        flagged, in_queue, lacking = np.zeros(span.rows, np.bool_), None, {}
        if self.queue:
            period, entity = self.queue.keys(span.frame, span.rows)
            in_queue = candidates(np.arange(span.rows), period, entity, probability)
            if self.queue.period:
                lacking[self.queue.period.name] = period == NO_PERIOD
        if self.decides:
            usable = list(costs)
            for place, (index, cost) in enumerate(zip(self.costs, costs, strict=True)):
                if index is not None and cost is not None:
                    lacking[self.columns[index].name] = bad = ~(np.isfinite(cost) & (cost >= 0))
                    usable[place] = np.where(bad, 0.0, cost)
            flagged = self.model.decision.flag(probability, *usable)
        faults = [Fault(NO_DECISION, name, rows) for name, rows in lacking.items() if rows.any()]
        return flagged, in_queue, faults

    def with_reasons(self, count: int) -> "Job":
        """Return the job that gives this many reasons, or one for each column if that is fewer."""
        columns = self.model.column_names if self.adverse else self.model.schema.inputs
        return replace(self, reasons=min(count, len(columns)))

    def _explained(
        self, span: RowRange, frame: pl.DataFrame, inputs: Floats
    ) -> tuple[Floats, list[pl.Series]]:
        """Return the log-odds and the reasons, from one pass through the model."""
        model, own, log_odds = self.model, self.model.own_inputs, np.empty(span.rows)
        scorers = [each.scorer for each in model.schema.inputs]
        if not self.adverse:
            _, effects = model.effects(inputs, scores=log_odds)
            shown = with_local_times(frame, model.columns)
            return log_odds, strongest(shown, effects, self.reasons, scorers, own)
        values = [*frame.get_columns()[:own], *map(span.frame.to_series, self.history_sources)]
        shown = pl.DataFrame(dict(zip(model.column_names, values, strict=True)))
        shown = with_local_times(shown, model.columns)
        scorers[own:] = [None] * len(self.history_sources)
        _, contributions = model.contributions(inputs, log_odds)
        return log_odds, most_adverse(shown, contributions, self.reasons, scorers)

    def frame(self, result: ScoredRows) -> pl.DataFrame:
        """Lay out a result as rows of the output."""
        classes = self.model.classes
        labels = pl.Series("prediction", [classes.negative, classes.positive], strict=False)
        prediction = labels.gather(result.flagged.view(np.uint8))
        undecided = rows_with(result.faults)
        scores = [
            pl.Series("probability", result.probability, nan_to_null=undecided is not None),
            with_nulls(prediction, undecided),
        ]
        if result.rank is not None:
            scores.append(with_nulls(pl.Series("rank", result.rank), result.rank == 0))
        return pl.DataFrame([*result.kept, *scores, *result.reasons])


def _as_floats(cells: pl.Series) -> Floats:
    return cells.alias("").cast(pl.Float64, strict=False).to_numpy()


def _written(cells: pl.Series) -> pl.Series:
    """Return values as text. A moment keeps its zone, and a duration looks like a time of day."""
    if cells.dtype == pl.Duration:
        spans = cells.to_list()
        return pl.Series([None if s is None else _on_the_clock(s) for s in spans], dtype=pl.String)
    return cells.cast(pl.String) if cells.dtype == pl.Datetime else all_as_text(cells.alias(""))


def _on_the_clock(span: timedelta) -> str:
    hours, rest = divmod(abs(span), timedelta(hours=1))
    return f"{'-' if span < timedelta() else ''}{hours:02}{str(rest)[1:]}"


def with_nulls(column: pl.Series, rows: Bools | None) -> pl.Series:
    """Return the column with nulls in the marked rows."""
    if rows is None:
        return column
    index = pl.Series(np.where(rows, np.nan, np.arange(len(rows))), nan_to_null=True)
    return column.alias("").gather(index.cast(pl.Int64)).alias(column.name)


def even_ranges(rows: int) -> list[slice]:
    """Cut a number of rows into one or more ranges of about equal length."""
    if rows > _TASK_ROWS:
        _keep_freed_memory()
    count = 2 * -(-rows // (2 * _TASK_ROWS)) if rows > _TASK_ROWS else 1  # even, to balance threads
    return [slice(rows * i // count, rows * (i + 1) // count) for i in range(count)]


@cache
def _keep_freed_memory() -> None:
    """Keep glibc from returning each range's arrays to the system, only to fault them in again.

    It keeps up to twice the largest block that it has unmapped, if that is under 32 MiB. This one
    is never touched, so it takes no memory.
    """
    np.empty(2**24, np.uint8)


def probability_job(model: FrozenModel, table: Table) -> Job:
    """Return a job that gives only probabilities."""
    category_code_findings(model, table)  # refused before any row is scored
    found = [structs.replace(c, name=name_in(table, c.name)) for c in model.schema.columns]
    used = {table.find(column.name): column.name for column in found}
    unused = {text_key(name): name for name in table.columns if name not in used}
    namesakes = tuple((n, unused[text_key(n)]) for n in used.values() if text_key(n) in unused)
    found += dict.fromkeys(Column(name, "category") for _, name in namesakes)
    return Job(
        model, tuple(found), allow=table.allow, namesakes=namesakes, time_limits=time_limits(table)
    )


def decision_job(model: FrozenModel, table: Table) -> Job:
    """Return a job that also gives decisions, which may need more columns of the table."""
    job = probability_job(model, table)
    columns, costs = list(job.columns), list[int | None]()
    if rule := model.decision.queue:
        queue = QueueColumns.of(rule, model.decision.time, table.find, columns)
        columns = list(dict.fromkeys([*columns, *queue.columns]))
        queue = settled_queue(queue, table, model.name_columns)
        return replace(job, columns=tuple(columns), queue=queue)
    for cost in parse_rule(model.decision.rule).costs or ():
        if not isinstance(cost, str):
            costs.append(None)
            continue
        name, read = table.find(cost), [table.find(column.name) for column in columns]
        if name not in read:
            columns.append(Column(name, "number"))
        costs.append([*read, name].index(name))
    return replace(job, columns=tuple(columns), costs=tuple(costs), decides=True)


def adverse_job(job: Job, table: Table) -> Job:
    """Return the job whose reasons are adverse. It also reads the entities, for their values."""
    model, columns, sources = job.model, list(job.columns), []
    for name in model.column_names[model.own_inputs :]:
        read = [table.find(column.name) for column in columns]
        if table.find(name) not in read:
            columns.append(next(column for column in model.columns if column.name == name))
        sources.append([*read, table.find(name)].index(table.find(name)))
    return replace(job, columns=tuple(columns), adverse=True, history_sources=tuple(sources))


def category_code_findings(model: FrozenModel, table: Table) -> list[Finding]:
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
    message = (
        f"These rows hold categories or text in {listed(names)}, where the LightGBM model knows "
        "only numbers, and does not record what they stood for. Give the codes of training as "
        "integers: in pandas, column.astype(training_column.dtype).cat.codes. If they were pandas "
        "categories in training, name them in from_lightgbm's categorical_feature."
    )
    refusals = [refusal("category-codes-unknown", message)] if names else []
    return enforce(refusals, table.options.allow)


def require_own_learner(model: FrozenModel, subject: str, remedy: str) -> None:
    """Refuse to explain a model that holds another library's learner."""
    if not model.ensemble.can_credit:
        raise UsageError(
            f"{subject} come from the model's own trees and terms, and this model holds another "
            f'library\'s learner. Use learner="auto", or {remedy}.'
        )


def table_job(
    model: FrozenModel,
    table: Table,
    keep: str | Iterable[str] | None,
    reasons: int,
    top: int | None,
    adverse: bool = False,
) -> Job:
    """Return a job for the whole output: kept columns, scores, decisions, reasons and drift."""
    if not isinstance(adverse, bool | np.bool_):
        raise UsageError(f"adverse is {adverse!r}. Give True or False, and the number as reasons.")
    if count := checked_count("reasons", reasons):
        require_own_learner(model, "Reasons", "leave reasons at 0")
        require_polars_threads("Giving reasons", unless_single=True)
    elif adverse:
        raise UsageError("adverse (--adverse) ranks the reasons. Give their number as reasons.")
    names = [keep] if isinstance(keep, str) else () if keep is None else keep
    kept = tuple(dict.fromkeys(map(table.find, names)))
    # `top` takes the place of the rule, whose columns are then not needed.
    job = decision_job(model, table) if top is None else probability_job(model, table)
    job = (adverse_job(job, table) if adverse else job).with_reasons(count)
    own = {"probability", "prediction", *["rank"] * bool(job.queue), *reason_names(job.reasons)}
    for name in own.intersection(kept):
        raise UsageError(f'keep names "{name}", a name that the output uses. Rename that column.')
    as_text = frozenset(name for name in kept if _share_no_type(table.dtypes(name) - {pl.Null()}))
    return replace(job, keep=kept, as_text=as_text, checks_drift=True)


def _share_no_type(dtypes: set[pl.DataType | None]) -> bool:
    """Say whether a cast could change the values of some part. A float cannot hold every id."""
    known = [dtype for dtype in dtypes if dtype is not None]
    if len(dtypes) < 2 or any(dtype.is_nested() or dtype == pl.Object for dtype in known):
        return False
    are_alike = all(d.is_integer() for d in known) or all(d.is_float() for d in known)
    return None in dtypes or not are_alike


def checked_count(argument: str, value: object) -> int:
    """Refuse what is not a whole number from 0 up."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 0:
        raise UsageError(f"{argument} is {value!r}. Give a whole number, 0 or more.")
    return int(value)


def name_in(table: Table | ColumnNames, name: str) -> str:
    """Return the name to ask the table for. LightGBM rewrites spaces, and a table does not."""
    try:
        table.find(name)
    except DataError:
        spaced = [column for column in table.columns if column.replace(" ", "_") == name]
        if len(spaced) != 1:
            raise
        return spaced[0]
    return name
