"""Running a job on this machine's threads, in row order and in bounded memory."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import polars as pl

from rarecast._core.arrays import Bools
from rarecast._core.finding import Finding
from rarecast._core.refusals import enforce, refusal
from rarecast._core.runner import Progress, Threads, silent
from rarecast._drift.faults import Fault, rows_with
from rarecast._drift.input_issues import InputIssues
from rarecast._scoring.job import Job, ScoredRows
from rarecast._scoring.queue import NO_RIVALS, NO_RIVALS_CAUSE, PARTIAL, QueuePlaces, rank_queue
from rarecast._scoring.top_k import TopKCutoff, highest, top_k_cutoffs
from rarecast._tables.names import as_written
from rarecast._tables.table import Part
from rarecast._thresholds.queue import Candidates

Cutoff = TopKCutoff | QueuePlaces | None
_NO_RIVALS = Finding(PARTIAL, "warning", f"{NO_RIVALS_CAUSE} Such rows have a null prediction.")


class ScoringPass:
    """One pass over some parts. ``issues`` grows as the results are taken."""

    def __init__(
        self, job: Job, parts: Sequence[Part], threads: Threads, progress: Progress = silent
    ) -> None:
        self._job, self._parts, self._threads, self._progress = job, parts, threads, progress
        self.issues = InputIssues()

    def results(self, stage: str = "Scoring") -> Iterator[ScoredRows]:
        """Yield the results in order: at least one, so that an empty output has its columns."""
        ranges = self._job.ranges(self._tracked(stage), self._threads)
        for result in self._threads.map(self._job.score, ranges):
            self.issues += result.issues
            yield result

    def flags(self) -> Bools:
        """Say which rows the model's rule flags."""
        if self._job.queue is None:
            return np.concatenate([result.flagged for result in self.results()])
        places = self._cutoff(None, self.results())
        assert isinstance(places, QueuePlaces)
        if (places.ranks == NO_RIVALS).any():
            enforce([refusal(PARTIAL, NO_RIVALS_CAUSE)], self._job.allow)
        return places.flag(places.ranks)

    def table(self, top: int | None) -> pl.DataFrame:
        """Return the whole output."""
        results = list(self.results())
        cutoff = self._cutoff(top, results)
        # Column by column, and by vstack, as these need no threads in a forked process.
        whole = reduce(_stacked, self.frames(results, cutoff))
        return as_written(pl.DataFrame([column.rechunk() for column in whole]))

    def stream(self, top: int | None) -> Iterator[pl.DataFrame]:
        """Yield the output in pieces. With ``top`` or a queue, an earlier pass ranks the rows."""
        ranking = ScoringPass(
            self._job.probabilities_only(), self._parts, self._threads, self._progress
        )
        cutoff = self._cutoff(top, ranking.results("Ranking"))
        yield from self.frames(self.results(), cutoff)

    def frames(self, results: Iterable[ScoredRows], cutoff: Cutoff) -> Iterator[pl.DataFrame]:
        """Yield output frames, flagged by the cutoff if given, or else by the model's rule."""
        for result in results:
            if isinstance(cutoff, QueuePlaces):
                rank = cutoff.take(len(result.probability))
                if (is_alone := rank == NO_RIVALS).any():
                    result = replace(result, faults=[*result.faults, Fault(PARTIAL, "", is_alone)])
                    self.issues += InputIssues(reading=(_NO_RIVALS,))
                if (undecided := rows_with(result.faults)) is not None:
                    rank = rank * ~undecided
                result = replace(result, flagged=cutoff.flag(rank), rank=rank)
            elif cutoff:
                result = replace(result, flagged=cutoff.flag(result.probability))
            yield self._job.frame(result)

    def _cutoff(self, top: int | None, results: Iterable[ScoredRows]) -> Cutoff:
        """Rank the rows, if a row's flag depends on the others. If not, no result is taken."""
        if top is not None:
            best = highest(top, (result.probability for result in results))
            return top_k_cutoffs(top, [best], 1)[0]
        if self._job.queue is None:
            return None
        return rank_queue(self._job.queue, candidates_of(results), self._job.allow)

    def _tracked(self, stage: str) -> Iterator[Part]:
        total = len(self._parts) if len(self._parts) > 1 else 0
        for done, part in enumerate(self._parts):
            self._progress(stage, done, total)
            yield part
        self._progress(stage, len(self._parts), len(self._parts))


def _stacked(above: pl.DataFrame, below: pl.DataFrame) -> pl.DataFrame:
    if above.dtypes == below.dtypes:
        return above.vstack(below)
    # The parts of a folder may store a kept column in different types.
    return pl.concat([above, below], how="vertical_relaxed")


def candidates_of(results: Iterable[ScoredRows]) -> Iterator[Candidates]:
    """Yield the rows as they compete for a queue."""
    return (result.candidates for result in results if result.candidates is not None)
