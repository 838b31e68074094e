"""The second pass: profile the columns, and keep every event with a uniform draw of the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import or_

import numpy as np
import polars as pl

from rarecast._core.arrays import Bools
from rarecast._core.columns import Column
from rarecast._core.hashing import draw
from rarecast._tables.table import Batch
from rarecast._training.outcomes import Outcomes
from rarecast._training.passes import Source
from rarecast._training.split import Split

_MOST_LEVELS = 50_000
_NON_EVENTS = 60_000


@dataclass(frozen=True)
class Contents:
    """What one column holds in some rows."""

    has_missing: bool
    spellings: frozenset[str] | None  # of a category; None where there are too many

    @classmethod
    def of(cls, values: pl.Series) -> "Contents":
        """Summarise a column that has been read as its kind."""
        texts = values.unique().drop_nulls().to_list() if values.dtype == pl.String else ()
        return cls(values.has_nulls(), _capped(frozenset(texts)))

    def __or__(self, other: "Contents") -> "Contents":
        own, more = self.spellings, other.spellings
        spellings = None if own is None or more is None else _capped(own | more)
        return Contents(self.has_missing or other.has_missing, spellings)


@dataclass(frozen=True)
class Survey:
    """What holds of all the rows, and a sample of them."""

    outcomes: Outcomes
    frame: pl.DataFrame
    keep_rate: float
    label_blind: Bools  # the rows that would have been drawn whatever their label
    contents: dict[str, Contents]


def take_survey(source: Source, columns: Sequence[Column], non_events: int, seed: int) -> Survey:
    """Read every candidate column."""
    summarise = partial(_survey_batch, columns, min(1.0, _NON_EVENTS / non_events), seed)
    return source.scan("Profiling columns", columns, summarise, _merge)


def training_contents(
    source: Source, survey: Survey, columns: Sequence[Column], split: Split
) -> dict[str, Contents]:
    """Return what the training rows alone hold, as a model knows nothing of the others.

    A column is read again only if the table has a level or a gap that the survey's training rows
    lack, so that it may be in test rows alone.
    """
    if not split.has_test:
        return survey.contents
    contents = _contents_of_training_rows(columns, split, survey.outcomes, survey.frame)
    unsure = [c for c in columns if contents[c.name] != survey.contents[c.name]]
    if unsure and survey.keep_rate < 1:
        summarise = partial(_contents_of_batch, unsure, split)
        contents |= source.scan("Listing the training levels", unsure, summarise, _union)
    return contents


def _contents_of_batch(
    columns: Sequence[Column], split: Split, outcomes: Outcomes, batch: Batch
) -> dict[str, Contents]:
    return _contents_of_training_rows(columns, split, outcomes, batch.frame)


def _contents_of_training_rows(
    columns: Sequence[Column], split: Split, outcomes: Outcomes, frame: pl.DataFrame
) -> dict[str, Contents]:
    training = pl.Series(split.slots(outcomes) >= 0)
    return {column.name: Contents.of(frame[column.name].filter(training)) for column in columns}


def _survey_batch(
    columns: Sequence[Column], keep_rate: float, seed: int, outcomes: Outcomes, batch: Batch
) -> Survey:
    frame = pl.DataFrame([batch.frame[column.name] for column in columns])
    drawn = draw(seed, "survey", outcomes.position) < keep_rate
    kept = np.flatnonzero(outcomes.event | drawn)
    contents = {values.name: Contents.of(values) for values in frame}
    return Survey(outcomes.take(kept), frame[kept], keep_rate, drawn[kept], contents)


def _merge(surveys: Sequence[Survey]) -> Survey:
    return Survey(
        Outcomes.concatenate([survey.outcomes for survey in surveys]),
        pl.concat([survey.frame for survey in surveys], rechunk=True),
        surveys[0].keep_rate,
        np.concatenate([survey.label_blind for survey in surveys]),
        _union([survey.contents for survey in surveys]),
    )


def _union(parts: Sequence[dict[str, Contents]]) -> dict[str, Contents]:
    return {name: reduce(or_, (part[name] for part in parts)) for name in parts[0]}


def _capped(spellings: frozenset[str]) -> frozenset[str] | None:
    return spellings if len(spellings) <= _MOST_LEVELS else None
