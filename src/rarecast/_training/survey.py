"""The second pass: profile the columns, and keep every event with a uniform draw of the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from rarecast._core.arrays import Bools
from rarecast._core.columns import Column
from rarecast._tables.table import Batch
from rarecast._training.draws import draw
from rarecast._training.outcomes import Outcomes
from rarecast._training.passes import Source

_MOST_LEVELS = 50_000
_NON_EVENTS = 60_000


@dataclass(frozen=True)
class Survey:
    """What holds of all the rows, and a sample of them."""

    outcomes: Outcomes
    frame: pl.DataFrame
    keep_rate: float
    label_blind: Bools  # the rows that would have been drawn whatever their label
    has_missing: frozenset[str]
    spellings: dict[str, frozenset[str] | None]  # of each category; None where there are too many


def take_survey(source: Source, columns: Sequence[Column], non_events: int, seed: int) -> Survey:
    """Read every candidate column."""
    summarise = partial(_survey_batch, columns, min(1.0, _NON_EVENTS / non_events), seed)
    return source.scan("Profiling columns", columns, summarise, _merge)


def _survey_batch(
    columns: Sequence[Column], keep_rate: float, seed: int, outcomes: Outcomes, batch: Batch
) -> Survey:
    frame = pl.DataFrame([batch.frame[column.name] for column in columns])
    drawn = draw(seed, "survey", outcomes.position) < keep_rate
    kept = np.flatnonzero(outcomes.event | drawn)
    return Survey(
        outcomes.take(kept),
        frame[kept],
        keep_rate,
        drawn[kept],
        frozenset(series.name for series in frame if series.has_nulls()),
        {
            column.name: _capped(frozenset(frame[column.name].unique().drop_nulls().to_list()))
            for column in columns
            if column.kind == "category"
        },
    )


def _merge(surveys: Sequence[Survey]) -> Survey:
    spellings = dict(surveys[0].spellings)
    for survey in surveys[1:]:
        for name, more in survey.spellings.items():
            known = spellings[name]
            spellings[name] = None if known is None or more is None else _capped(known | more)
    return Survey(
        Outcomes.concatenate([survey.outcomes for survey in surveys]),
        pl.concat([survey.frame for survey in surveys], rechunk=True),
        surveys[0].keep_rate,
        np.concatenate([survey.label_blind for survey in surveys]),
        frozenset().union(*(survey.has_missing for survey in surveys)),
        spellings,
    )


def _capped(spellings: frozenset[str]) -> frozenset[str] | None:
    return spellings if len(spellings) <= _MOST_LEVELS else None
