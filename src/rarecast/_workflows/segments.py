"""Segments in training: checking the column, and scoring the held-out rows with their segments."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from rarecast._core.arrays import Floats, Ints
from rarecast._core.errors import DataError, UsageError
from rarecast._core.runner import Runner
from rarecast._core.text import text_key
from rarecast._dataset.config import DataConfig
from rarecast._dataset.prepare import PreparedData
from rarecast._dataset.split import TEST
from rarecast._dataset.targets import Targets
from rarecast._dataset.text import TrainingEncoder
from rarecast._evaluation.segments.rows import MAX_SEGMENTS
from rarecast._metrics.scores import Scored
from rarecast._tables.table import Batch, Part, Table
from rarecast._training.fitting import CalibratedFit
from rarecast._training.out_of_fold import Scorers, log_odds_by_fold

_MAX_SPELLINGS = 10 * MAX_SEGMENTS  # of a batch, that are looked at


@dataclass(frozen=True)
class SegmentedScores:
    """The log-odds of single rows, with each one's segment and its position in the table."""

    log_odds: Scored
    segments: pl.Series
    positions: Ints


def segment_column(table: Table, data_config: DataConfig, runner: Runner) -> str | None:
    """Return the table's name for ``by``. An unsuitable column fails before any training."""
    if data_config.by is None:
        return None
    by = table.find(data_config.by)
    if by == table.find(data_config.target):
        raise UsageError(
            f'by names the target, "{by}", so each segment would hold one label. Name a column '
            "that divides the cases, such as a region."
        )
    values = set[object]().union(*runner.map(partial(_distinct, by), table.parts))
    if len(values) > MAX_SEGMENTS:
        raise DataError(
            f'{table.name}, column "{by}": by found over {MAX_SEGMENTS:,} distinct values, which '
            "is the limit. Add a column that merges them into bands, and name that."
        )
    return by


def _distinct(by: str, part: Part) -> set[object]:
    values = set[object]()
    for batch in part.batches([], raw=[by]):
        cells = batch.raw[by]
        cells = cells.fill_nan(None) if cells.dtype.is_float() else cells
        values.update(map(text_key, cells.unique().head(_MAX_SPELLINGS)))
        if len(values) > MAX_SEGMENTS:
            break
    return values


def score_segments(data: PreparedData, fit: CalibratedFit, by: str) -> SegmentedScores:
    """Score the test rows, or if there are none every fold.

    This is a pass of its own: the scores that a model keeps are pooled, and ``by`` must change
    neither them nor the model.
    """
    scorers = {TEST: fit.model.log_odds} if data.split.has_test else fit.fold_scorers
    summarise = partial(_score_batch, data.encoder, scorers, by)
    rows = data.table.scan("Scoring the segments", data.schema.columns, summarise, _merge, raw=[by])
    if data.split.has_test or not any(each.code == "level-moved" for each in fit.findings):
        return rows
    log_odds = rows.log_odds.reweighted(_weight_factors(rows.log_odds, fit.held_out))
    return SegmentedScores(log_odds, rows.segments, rows.positions)


def _score_batch(
    encoder: TrainingEncoder, scorers: Scorers, by: str, targets: Targets, batch: Batch
) -> SegmentedScores:
    rows = encoder.rows(batch.frame, targets)
    wanted = np.isin(rows.fold_ids, list(scorers))
    log_odds, targets = log_odds_by_fold(scorers, rows.matrix, rows.fold_ids), targets.take(wanted)
    return SegmentedScores(
        targets.scored(log_odds[wanted]), batch.raw[by].filter(wanted), targets.position
    )


def _merge(parts: Sequence[SegmentedScores]) -> SegmentedScores:
    return SegmentedScores(
        Scored.concatenate([part.log_odds for part in parts]),
        pl.concat([part.segments for part in parts], how="vertical"),
        np.concatenate([part.positions for part in parts]),
    )


def _weight_factors(rows: Scored, held_out: Scored) -> Floats:
    """Return what weights the rows to the latest event rate, as the held-out scores have been.

    Those are the same rows, perhaps pooled at scores that were rounded down.
    """
    factors, pooled = np.empty(len(rows.score)), held_out.pooled()
    for event in (False, True):
        own, entries = rows.event == event, pooled.take(pooled.event == event)
        entry = (entries.score.searchsorted(rows.score[own], "right") - 1).clip(0)
        factors[own] = entries.weights[entry] / np.bincount(entry, rows.weights[own])[entry]
    return factors
