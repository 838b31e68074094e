"""A table with its roles, classes, costs and label delay settled, and the batches that it gives."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from operator import add
from typing import Protocol, TypeVar

import numpy as np

from rarecast._calibration.calibration_map import CalibrationMap
from rarecast._core.arrays import Floats
from rarecast._core.column import Column
from rarecast._core.errors import DataError
from rarecast._core.runner import Progress, Runner
from rarecast._metrics.scores import Scored
from rarecast._rows.censoring import Censoring, FollowedRows
from rarecast._rows.followed import CensoringPlan, joined
from rarecast._rows.targets import TargetReader, Targets
from rarecast._rows.unreported import YoungRisks
from rarecast._scan import Batches, Collector, collect
from rarecast._tables.table import Batch, Part


@dataclass(frozen=True)
class Rows:
    """The rows of a batch that count, with their targets."""

    whole: Batch  # includes the rows that do not count
    start: int  # the position in the table of the first row of `whole`
    targets: Targets

    @property
    def rows(self) -> int:
        """The number of rows that count."""
        return len(self.targets)

    @cached_property
    def batch(self) -> Batch:
        """The cells of the rows that count."""
        if self.rows == self.whole.rows:
            return self.whole
        return self.whole.take(self.targets.position - self.start)


@dataclass(frozen=True)
class ScoredBatch(Rows):
    """Rows with their log-odds before calibration."""

    log_odds: Floats
    calibration: CalibrationMap
    unscored: Rows | None  # rows that count but have no honest score, such as training rows
    inputs: Floats | None = field(default=None, kw_only=True)  # at least where rows are censored

    def followed(self, plan: CensoringPlan) -> FollowedRows:
        """Return the rows with all that may predict their censoring."""
        assert self.inputs is not None
        return plan.followed(self.targets, self.probability, self.inputs, self.batch)

    @cached_property
    def probability(self) -> Floats:
        """The calibrated probabilities."""
        return self.calibration.apply(self.log_odds)

    @property
    def scored(self) -> Scored:
        """The probabilities with their labels, weights, groups and costs."""
        return self.targets.scored(self.probability)


R = TypeVar("R", bound=Rows)
B_co = TypeVar("B_co", bound=ScoredBatch, covariant=True)


class Scorer(Protocol[B_co]):
    """A saved model, or the models of the folds. It must pickle."""

    @property
    def columns(self) -> Sequence[Column]:
        """The columns to read. The scorer decides what an unreadable cell in them means."""

    def __call__(self, rows: Rows) -> B_co:
        """Score the rows."""


@dataclass(frozen=True)
class BoundTable:
    """A table that can be scanned any number of times."""

    name: str
    parts: Sequence[tuple[Part, int]]  # each part, with the position of its first row
    reader: TargetReader
    runner: Runner
    progress: Progress
    strict: bool = True  # whether an unreadable cell is an error
    skips_rows: bool = True  # whether to skip the rows that have no label that counts, or no weight
    censoring: CensoringPlan | None = None  # where the rows have durations

    @property
    def rows(self) -> Batches[Rows]:
        """The table's rows, with their targets."""
        return self._batches((), _unscored)

    def scored(self, scorer: Scorer[B_co]) -> Batches[B_co]:
        """Return the table's rows, with their targets and scores."""
        if self.skips_rows and (plan := self.censoring):
            step = partial(_with_censoring, scorer, plan, self.estimate_censoring(scorer))
            return self._batches([*plan.columns, *scorer.columns], step)
        if not (self.skips_rows and self.reader.delays):
            return self._batches(scorer.columns, scorer)
        return self._batches(scorer.columns, partial(_with_risks, scorer, self.young_risks(scorer)))

    def young_risks(self, scorer: Scorer[B_co]) -> YoungRisks:
        """Score the table, to estimate the risks of the rows whose labels may still come."""
        risks: Collector[ScoredBatch, YoungRisks] = Collector(
            _young_risks, partial(reduce, add), takes_empty=True
        )
        return collect(self._batches(scorer.columns, scorer), risks, "Allowing for late labels")

    def estimate_censoring(self, scorer: Scorer[B_co]) -> Censoring:
        """Score a sample of the table, to find how its rows were censored."""
        plan, follow_up = self.censoring, self.reader.roles.follow_up
        assert plan is not None
        assert follow_up is not None
        batches = self._batches([*plan.columns, *scorer.columns], partial(_sampled, scorer, plan))
        followed = Collector(partial(ScoredBatch.followed, plan=plan), joined)
        sample = collect(batches, followed, "Allowing for censoring")
        inputs = scorer.columns[: len(sample.covariates) - len(plan.columns)]
        periods = max(len(plan.period_starts), 1)
        censoring = Censoring.of(sample, plan.are_categories(inputs), periods, follow_up)
        if not plan.period_starts and (unfollowed := censoring.unfollowed(sample)):
            raise DataError(
                f'{self.name}, column "{follow_up.duration.name}": the {unfollowed} were followed '
                f"for too little of the horizon, {follow_up.horizon:,g}. Give rows that were "
                "followed for longer, and check the column's unit. In training, time makes the "
                "later rows the judged ones: leave it out, or give a shorter horizon."
            )
        return censoring

    def judging(self) -> "BoundTable":
        """Return the table as figures see it: see `TargetReader.is_judging`."""
        return replace(self, reader=self.reader.judging())

    def _batches(self, inputs: Sequence[Column], step: Callable[[Rows], R]) -> Batches[R]:
        read = partial(_read, self.reader, self.strict, self.skips_rows, inputs, step)
        return Batches(self.name, self.parts, read, self.runner, self.progress)


def _unscored(rows: Rows) -> Rows:
    return rows


def _young_risks(rows: ScoredBatch) -> YoungRisks:
    return rows.targets.young_risks(rows.log_odds)


def _with_risks(scorer: Scorer[B_co], risks: YoungRisks, rows: Rows) -> B_co:
    scored = scorer(rows)
    return replace(scored, targets=replace(scored.targets, risk=risks.at(scored.log_odds)))


def _sampled(scorer: Scorer[B_co], plan: CensoringPlan, rows: Rows) -> B_co:
    return scorer(replace(rows, targets=plan.sampled(rows.targets)))


def _with_censoring(
    scorer: Scorer[B_co], plan: CensoringPlan, censoring: Censoring, rows: Rows
) -> B_co:
    scored = scorer(rows)
    return replace(scored, targets=censoring.weighted(scored.followed(plan)))


def _read(
    reader: TargetReader,
    strict: bool,
    skips_rows: bool,
    inputs: Sequence[Column],
    step: Callable[[Rows], R],
    columns: Sequence[Column],
    raw: Sequence[str],
    placed: tuple[Part, int],
) -> Iterator[R]:
    part, start = placed
    # A column that has two uses is read as the later use asks.
    by_name = {column.name: column for column in (*reader.columns, *columns, *inputs)}
    for batch in part.batches(list(by_name.values()), raw=raw, strict=strict):
        if skips_rows:
            targets = reader.labelled(batch, start)
        else:
            targets = Targets(start + np.arange(batch.rows), np.zeros(batch.rows, np.bool_))
        yield step(Rows(batch, start, targets))
        start += batch.rows
