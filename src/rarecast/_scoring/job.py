"""A scoring job: the output for a range of rows, with kept columns, decisions and reasons."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from numbers import Integral

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.column import Column
from rarecast._core.errors import UsageError
from rarecast._drift.faults import Fault, count_faults, rows_with
from rarecast._drift.input_issues import InputIssues
from rarecast._drift.reference import drift_counts
from rarecast._findings.row_faults import NO_DECISION
from rarecast._model.model import FrozenModel
from rarecast._policies.order import NO_PERIOD, Contenders
from rarecast._policies.policy import Decided, Policy, Setting
from rarecast._policies.registry import policy_for, top_policy
from rarecast._scoring.checks import with_cost_issues
from rarecast._scoring.reasons import most_adverse, reason_names, strongest, with_local_times
from rarecast._scoring.scorer import ModelScorer, RowRange
from rarecast._tables.parsing.spelling import all_as_text
from rarecast._tables.table import Table


@dataclass(frozen=True)
class Output:
    """The output for one range of rows."""

    probability: Floats  # NaN where a row has none
    action: Ints | Bools  # each row's, as an index or a flag
    kept: Sequence[pl.Series]
    reasons: Sequence[pl.Series]
    issues: InputIssues
    faults: Sequence[Fault]  # a row with any of them has no prediction
    contenders: Contenders | None  # where rows compete, until they are ranked
    rank: Ints | None = None  # once competing rows are ranked; 0 where a row has no rank
    rate: Floats | None = None  # for a model with an exposure; NaN where the probability is

    @property
    def flagged(self) -> Bools:
        """Whether each row's action is another than the first."""
        return self.action > 0


@dataclass(frozen=True)
class Job:
    """What to give for each row of a table. It pickles, to run wherever the parts are."""

    scorer: ModelScorer
    policy: Policy | None = None  # None for the probabilities alone
    keep: tuple[str, ...] = ()
    as_text: frozenset[str] = frozenset()  # the kept columns whose parts share no type
    reasons: int = 0
    checks_drift: bool = False
    # For adverse reasons: the model's columns that only its history features read. Else None.
    history_sources: tuple[Column, ...] | None = None

    @classmethod
    def deciding(cls, model: FrozenModel, table: Table) -> "Job":
        """Return a job that gives probabilities, and decisions under the model's rule."""
        scorer, decision = ModelScorer.of(model, table), model.decision
        setting = Setting(table, scorer.columns, decision.time, model.name_columns)
        return cls(scorer, policy_for(decision.parsed, setting))

    @property
    def model(self) -> FrozenModel:
        """The model that scores."""
        return self.scorer.model

    @property
    def columns(self) -> list[Column]:
        """The columns to read: the inputs, and then the others."""
        others = [*(self.policy.columns if self.policy else ()), *(self.history_sources or ())]
        return list({column.name: column for column in (*self.scorer.columns, *others)}.values())

    @property
    def actions(self) -> tuple[str, ...]:
        """The names of the actions, if the output has them."""
        return self.policy.rule.actions if self.policy else ()

    def for_ranking(self) -> "Job":
        """Return the job that gives only what is needed to rank the rows."""
        return replace(self, keep=(), reasons=0, checks_drift=False)

    def with_reasons(self, count: int) -> "Job":
        """Return the job that gives this many reasons, or one for each column if that is fewer."""
        model = self.model
        columns = model.schema.inputs if self.history_sources is None else model.column_names
        return replace(self, reasons=min(count, len(columns) - bool(model.exposure)))

    def adverse(self, table: Table) -> "Job":
        """Return the job whose reasons are adverse. It reads the entities, for their values."""
        model, setting = self.model, Setting(table, self.columns)
        sources = {
            column.name: column for column in reversed([*model.columns, *model.schema.columns])
        }
        columns = (setting.find(sources[name]) for name in model.column_names[model.own_inputs :])
        return replace(self, history_sources=tuple(columns))

    def score(self, span: RowRange, known_faults: Sequence[Fault] = ()) -> Output:
        """Score one range of rows. Those with any of the ``known_faults`` get no probability."""
        model = self.model
        frame, inputs, issues, faults = self.scorer.encode(span)
        faults += known_faults
        log_odds, reasons = (
            self._explained(span, frame, inputs) if self.reasons else (model.log_odds(inputs), [])
        )
        probability, unscored = model.calibration.apply(log_odds), rows_with(faults)
        action, lacking, contenders, costs = (
            self.policy.decide(model.decision, span.frame, probability, unscored)
            if self.policy
            else Decided(None)
        )
        if costs:
            issues, cost_faults = with_cost_issues(model, issues, costs, span.batch, span.start)
            faults += [fault for fault in cost_faults if fault.code not in self.scorer.allow]
            unscored = rows_with(faults)
            if contenders and unscored is not None:
                contenders.candidates["period"][unscored] = NO_PERIOD
        rule_faults = [
            Fault(NO_DECISION.code, name, rows) for name, rows in lacking.items() if rows.any()
        ]
        undecided = rows_with([*faults, *rule_faults])
        if self.checks_drift and model.reference:
            rows = slice(None) if undecided is None else ~undecided
            if len(counted := probability[rows]):
                alerts = None if action is None else action[rows] > 0
                drift = drift_counts(model.reference, inputs[rows], counted, alerts)
                issues = structs.replace(issues, drift=drift)
        if undecided is not None:
            counts = issues.faults | count_faults(rule_faults, span.batch, span.start)
            issues = structs.replace(issues, faults=counts, undecided=int(undecided.sum()))
        rate = model.rates(log_odds, inputs)
        if unscored is not None:
            probability[unscored] = np.nan
            rate = None if rate is None else np.where(unscored, np.nan, rate)
            reasons = [with_nulls(column, unscored) for column in reasons]
        return Output(
            probability,
            np.zeros(span.rows, np.bool_) if action is None else action,
            self._kept(span) if self.keep else (),
            reasons,
            issues,
            [*faults, *rule_faults],
            contenders,
            rate=rate,
        )

    def _kept(self, span: RowRange) -> list[pl.Series]:
        columns = span.batch.raw.slice(span.start, span.rows).get_columns()
        return [_written(c).alias(c.name) if c.name in self.as_text else c for c in columns]

    def _explained(
        self, span: RowRange, frame: pl.DataFrame, inputs: Floats
    ) -> tuple[Floats, list[pl.Series]]:
        """Return the log-odds and the reasons, from one pass through the model."""
        model, own_inputs, log_odds = self.model, self.model.own_inputs, np.empty(span.rows)
        scorers = [feature.scorer for feature in model.schema.inputs]
        in_days = model.history.features_in_days if model.history else ()
        if self.history_sources is None:
            _, effects = model.effects(inputs, scores=log_odds)
            shown = with_local_times(frame, model.columns)
            return log_odds, strongest(shown, effects, self.reasons, scorers, own_inputs, in_days)
        values = [
            *frame.get_columns()[:own_inputs],
            *(span.frame[c.name] for c in self.history_sources),
        ]
        shown = pl.DataFrame(dict(zip(model.column_names, values, strict=True)))
        shown = with_local_times(shown, model.columns)
        scorers[own_inputs:] = [None] * len(self.history_sources)
        _, contributions = model.contributions(inputs, log_odds)
        if model.exposure:
            contributions[:, model.exposure.index] = 0
        return log_odds, most_adverse(shown, contributions, self.reasons, scorers, in_days)

    def frame(self, result: Output) -> pl.DataFrame:
        """Lay out a result as rows of the output."""
        classes = self.model.classes
        labels = pl.Series("prediction", [classes.negative, classes.positive], strict=False)
        prediction = labels.gather(result.flagged.view(np.uint8))
        undecided = rows_with(result.faults)
        scores = [
            pl.Series("probability", result.probability, nan_to_null=undecided is not None),
            with_nulls(prediction, undecided),
        ]
        if result.rate is not None:
            scores.append(pl.Series("rate", result.rate, nan_to_null=undecided is not None))
        if self.actions:
            scores.append(
                with_nulls(pl.Series("action", self.actions).gather(result.action), undecided)
            )
        if result.rank is not None and self.policy and self.policy.shows_ranks:
            scores.append(with_nulls(pl.Series("rank", result.rank), result.rank == 0))
        return pl.DataFrame([*result.kept, *scores, *result.reasons])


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
    elif adverse:
        raise UsageError("adverse (--adverse) ranks the reasons. Give their number as reasons.")
    names = [keep] if isinstance(keep, str) else () if keep is None else keep
    kept = tuple(dict.fromkeys(map(table.find, names)))
    if top is None:
        job = Job.deciding(model, table)
    else:
        job = Job(ModelScorer.of(model, table), top_policy(checked_count("top", top)))
    job = (job.adverse(table) if adverse else job).with_reasons(count)
    output_names = {"probability", "prediction", *reason_names(job.reasons)}
    output_names |= {"rank"} if job.policy and job.policy.shows_ranks else set()
    output_names |= {"action"} if job.actions else set()
    output_names |= {"rate"} if model.exposure else set()
    for name in output_names.intersection(kept):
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
