"""Scoring a table: what each run of rows gives."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._core.arrays import Bools, Floats
from rarecast._core.columns import Column
from rarecast._core.errors import DataError
from rarecast._features.drift import tally
from rarecast._scoring.pipeline import Pipeline
from rarecast._scoring.reasons import strongest
from rarecast._scoring.surprises import Surprises, count_surprises
from rarecast._tables.table import Batch, Part

_RUN = 16_384  # rows to a task: enough to be worth a thread, few enough to share out evenly


@dataclass(frozen=True)
class Run:
    """Some consecutive rows of a batch."""

    batch: Batch
    start: int
    rows: int

    @property
    def frame(self) -> pl.DataFrame:
        """The typed columns of these rows."""
        return self.batch.frame.slice(self.start, self.rows)


@dataclass(frozen=True)
class Result:
    """What a run of rows gave."""

    probability: Floats
    flagged: Bools
    kept: Sequence[pl.Series]
    reasons: Sequence[pl.Series]
    surprises: Surprises


@dataclass(frozen=True)
class Job:
    """A pipeline matched to one table's columns. It pickles, to run wherever the parts are."""

    pipeline: Pipeline
    columns: tuple[Column, ...]  # the inputs, and then any cost that is not one of them
    costs: tuple[int | None, ...] = ()  # places in `columns`: a false alarm's, then a miss's
    keep: tuple[str, ...] = ()
    reasons: int = 0
    decides: bool = False
    watches_drift: bool = False

    def bare(self) -> "Job":
        """Return the job that gives the probabilities alone."""
        return Job(self.pipeline, self.columns)

    def runs(self, parts: Iterable[Part]) -> Iterator[Run]:
        """Read the parts, and cut them at places that depend on the table alone."""
        for part in parts:
            for batch in part.batches(self.columns, raw=self.keep, strict=False):
                for rows in even_runs(batch.rows):
                    yield Run(batch, rows.start, rows.stop - rows.start)

    def encode(self, run: Run) -> tuple[pl.DataFrame, Floats, Surprises]:
        """Return a run's inputs under the model's names, their matrix, and the odd cells."""
        schema, typed = self.pipeline.model.schema, run.frame
        pairs = zip(self.columns, schema.columns, strict=False)
        names = {found.name: own.name for found, own in pairs}
        if list(names) != list(names.values()):
            typed = pl.DataFrame({own: typed[found] for found, own in names.items()})
        inputs = self.pipeline.encoder.matrix(typed)
        unreadable = run.batch.unreadable if run.start == 0 else {}
        counts = ((names[name], count) for name, count in unreadable.items() if name in names)
        surprises = count_surprises(schema, typed, inputs, counts)
        if noticed := dict.fromkeys(run.batch.findings):
            # All are warnings here: a skipped row, for one, shifts the rows of the output.
            reading = tuple(structs.replace(each, level="warning") for each in noticed)
            surprises = structs.replace(surprises, reading=reading)
        return typed, inputs, surprises

    def score(self, run: Run) -> Result:
        """Score one run."""
        model = self.pipeline.model
        frame, inputs, surprises = self.encode(run)
        probability = self.pipeline.probability(inputs)
        flagged = np.zeros(run.rows, np.bool_)
        if self.decides:
            flagged = model.decision.flag(probability, *(_cost(run, c) for c in self.costs))
        if self.watches_drift and model.profile and run.rows:
            drift = tally(model.profile, inputs, probability, flagged)
            surprises = structs.replace(surprises, drift=drift)
        return Result(
            probability,
            flagged,
            run.batch.raw.slice(run.start, run.rows).get_columns() if self.keep else (),
            strongest(frame, self.pipeline.effects(inputs)[1], self.reasons)
            if self.reasons
            else (),
            surprises,
        )

    def frame(self, result: Result) -> pl.DataFrame:
        """Lay out a result as rows of the output."""
        classes = self.pipeline.model.classes
        labels = pl.Series("prediction", [classes.negative, classes.positive], strict=False)
        prediction = labels.gather(result.flagged.view(np.uint8))
        scores = pl.Series("probability", result.probability), prediction
        return pl.DataFrame([*result.kept, *scores, *result.reasons])


def even_runs(rows: int) -> list[slice]:
    """Cut so many rows into one or more runs of about one length."""
    count = 2 * -(-rows // (2 * _RUN)) if rows > _RUN else 1  # even, to share out evenly
    return [slice(rows * i // count, rows * (i + 1) // count) for i in range(count)]


def _cost(run: Run, place: int | None) -> Floats | None:
    if place is None:
        return None
    column = run.frame.to_series(place)
    values = column.alias("").cast(pl.Float64, strict=False).to_numpy()
    unusable = np.flatnonzero(~(np.isfinite(values) & (values >= 0)))
    if unusable.size:
        raise DataError(
            f'{run.batch.locate(run.start + int(unusable[0]))}, column "{column.name}": the cost '
            "is missing, unreadable, infinite or negative. Give every row a cost of zero or more."
        )
    return values
