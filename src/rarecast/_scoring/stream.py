"""Running a job on this machine's threads, in row order and in bounded memory."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._core.arrays import Bools, Floats
from rarecast._core.runner import Progress, Threads, silent
from rarecast._drift.faults import Fault, rows_with
from rarecast._drift.input_issues import InputIssues
from rarecast._findings.refusals import enforce
from rarecast._findings.rules import NO_RIVALS_REFUSED, NO_RIVALS_UNDECIDED
from rarecast._policies.order import Contenders
from rarecast._policies.places import NO_RIVALS, PARTIAL, Places
from rarecast._scoring.job import Job, Output
from rarecast._scoring.scorer import ModelScorer, RowRange, even_ranges
from rarecast._tables.names import as_written
from rarecast._tables.table import Part


class ScoringPass:
    """One pass over some parts. ``issues`` grows as the results are taken."""

    def __init__(
        self, job: Job, parts: Sequence[Part], threads: Threads, progress: Progress = silent
    ) -> None:
        self._job, self._parts, self._threads, self._progress = job, parts, threads, progress
        self.issues = InputIssues()

    def results(self, stage: str = "Scoring") -> Iterator[Output]:
        """Yield the results in order: at least one, so that an empty output has its columns."""
        for result in self._threads.map(self._job.score, self._ranges(stage)):
            self.issues += result.issues
            yield result

    def flags(self) -> Bools:
        """Say which rows the model's rule flags."""
        if (places := self._places(self.results())) is None:
            return np.concatenate([result.flagged for result in self.results()])
        if (places.ranks == NO_RIVALS).any():
            enforce([NO_RIVALS_REFUSED()], self._job.scorer.allow)
        return places.flag(places.ranks)

    def table(self) -> pl.DataFrame:
        """Return the whole output."""
        results = list(self.results())
        frames = self.frames(results, self._places(results))
        # The parts of a folder may store a kept column in different types.
        return as_written(pl.concat(frames, how="vertical_relaxed", rechunk=True))

    def stream(self) -> Iterator[pl.DataFrame]:
        """Yield the output in pieces. Where rows compete, an earlier pass ranks them."""
        ranking = ScoringPass(self._job.for_ranking(), self._parts, self._threads, self._progress)
        yield from self.frames(self.results(), self._places(ranking.results("Ranking")))

    def frames(self, results: Iterable[Output], places: Places | None) -> Iterator[pl.DataFrame]:
        """Yield output frames. Rows that compete are flagged by their ``places``."""
        for result in results:
            if places:
                rank = places.take(len(result.probability))
                if (is_alone := rank == NO_RIVALS).any():
                    result = replace(result, faults=[*result.faults, Fault(PARTIAL, "", is_alone)])
                    self.issues += InputIssues(reading=(NO_RIVALS_UNDECIDED(),))
                if (undecided := rows_with(result.faults)) is not None:
                    rank = rank * ~undecided
                result = replace(result, action=places.flag(rank), rank=rank)
            yield self._job.frame(result)

    def contributions(self) -> tuple[float, Floats]:
        """Return what `FrozenModel.contributions` does. A row that has no score is NaN."""
        explain = partial(_contributions, self._job.scorer)
        results = self._threads.map(explain, self._ranges("Scoring"))
        baselines, blocks, issues = zip(*results, strict=True)
        self.issues = sum(issues, self.issues)
        return baselines[0], np.concatenate([block.T for block in blocks], axis=1).T

    def _places(self, results: Iterable[Output]) -> Places | None:
        """Rank the rows, if they compete. If not, no result is taken."""
        if (policy := self._job.policy) is None or not policy.competes:
            return None
        return policy.places(contenders_of(results), self._job.scorer.allow)

    def _ranges(self, stage: str) -> Iterator[RowRange]:
        """Read the parts, and cut them into ranges that do not depend on the thread count.

        The threads read the first part. Later ones are read while they score.
        """
        columns, keep, count = self._job.columns, self._job.keep, len(self._parts)
        for index, part in enumerate(self._parts):
            self._progress(stage, index, count if count > 1 else 0)
            readers = Threads() if index else self._threads
            for batch in part.batches(columns, raw=keep, strict=False, threads=readers):
                for rows in even_ranges(batch.rows):
                    yield RowRange(batch, rows.start, rows.stop - rows.start)
        self._progress(stage, count, count)


def _contributions(scorer: ModelScorer, span: RowRange) -> tuple[float, Floats, InputIssues]:
    _, inputs, issues, faults = scorer.encode(span)
    baseline, values = scorer.model.contributions(inputs)
    if (unscored := rows_with(faults)) is not None:
        values[unscored] = np.nan
        issues = structs.replace(issues, undecided=int(unscored.sum()))
    return baseline, values, issues


def contenders_of(results: Iterable[Output]) -> Iterator[Contenders]:
    """Yield each result's competing rows."""
    return (result.contenders for result in results if result.contenders)
