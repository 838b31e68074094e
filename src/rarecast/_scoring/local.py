"""Running a job on this machine's threads, in row order and in bounded memory."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce

import polars as pl

from rarecast._core.progress import Progress, silent
from rarecast._core.runner import Threads
from rarecast._scoring.capacity import Quota, highest, quotas
from rarecast._scoring.job import Job, Result
from rarecast._scoring.surprises import Surprises
from rarecast._tables.names import as_written
from rarecast._tables.table import Part


class Scoring:
    """One pass over some parts. ``surprises`` grows as the results are taken."""

    def __init__(
        self, job: Job, parts: Sequence[Part], threads: Threads, progress: Progress = silent
    ) -> None:
        self._job, self._parts, self._threads, self._progress = job, parts, threads, progress
        self.surprises = Surprises()

    def results(self, stage: str = "Scoring") -> Iterator[Result]:
        """Yield the results in order: at least one, so that even no rows have their columns."""
        for result in self._threads.map(self._job.score, self._job.runs(self._tracked(stage))):
            self.surprises += result.surprises
            yield result

    def table(self, top: int | None) -> pl.DataFrame:
        """Return the whole output."""
        results = list(self.results())
        quota = None if top is None else _quota(top, results)
        # Column by column, and by vstack, as these need no threads in a forked process.
        whole = reduce(_stacked, self.frames(results, quota))
        return as_written(pl.DataFrame([column.rechunk() for column in whole]))

    def stream(self, top: int | None) -> Iterator[pl.DataFrame]:
        """Yield the output piece by piece. The best rows are found first, in another pass."""
        quota = None
        if top is not None:
            ranking = Scoring(self._job.bare(), self._parts, self._threads, self._progress)
            quota = _quota(top, ranking.results("Ranking"))
        yield from self.frames(self.results(), quota)

    def frames(self, results: Iterable[Result], quota: Quota | None) -> Iterator[pl.DataFrame]:
        """Lay results out, flagged by a quota if there is one and otherwise by the model's rule."""
        for result in results:
            flagged = result.flagged if quota is None else quota.flag(result.probability)
            yield self._job.frame(replace(result, flagged=flagged))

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


def _quota(top: int, results: Iterable[Result]) -> Quota:
    best = highest(top, (result.probability for result in results))
    return quotas(top, [best], 1)[0]
