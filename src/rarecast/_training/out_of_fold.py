"""Out-of-fold scores, and their quantile map onto the ensemble's scores."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from msgspec import structs

from rarecast._core.arrays import Floats, Ints
from rarecast._core.hashing import draw, hash_rows
from rarecast._dataset.prepare import PreparedData
from rarecast._dataset.split import TEST
from rarecast._dataset.targets import TargetReader, Targets
from rarecast._dataset.text import TrainingEncoder
from rarecast._evaluation.intervals.design import renumber_groups
from rarecast._metrics.scores import Scored
from rarecast._model.ensemble import CHUNK_ROWS
from rarecast._model.model import FrozenModel, Predictor
from rarecast._tables.table import Batch

Scorers = Mapping[int, Callable[[Floats], Floats]]

_MAX_EXACT_ROWS = 250_000
_STEPS_PER_UNIT = 2048
# Pooled scores keep whole clusters in this many groups, which is enough to estimate a variance.
_RANDOM_GROUPS = 64

_MIN_TAIL_ROWS = 5  # rows outside the outermost knots
_KNOTS_PER_SIDE = 24
_MIN_TIED = 5


@dataclass(frozen=True)
class ScoreAccumulator:
    """Collects log-odds row by row, or for a long table rounds them to 1/2048 and pools ties."""

    pools: bool
    model: FrozenModel | None = None  # if given, rounding must not change its decisions

    @classmethod
    def of(
        cls, rows: float, reader: TargetReader, model: FrozenModel | None = None
    ) -> "ScoreAccumulator":
        """Pool if there are many rows, unless they have groups or costs that must be kept."""
        return cls(rows > _MAX_EXACT_ROWS and not (reader.roles.group or reader.costs), model)

    def summarise(self, targets: Targets, log_odds: Floats) -> Scored:
        """Return the scores of one batch, pooled if this accumulator pools."""
        if not self.pools:
            return targets.scored(log_odds)
        # Round down if a threshold is yet to be chosen, so that the counts at every cut are exact.
        rounding = np.floor if self.model is None else np.rint
        rounded = rounding(log_odds * _STEPS_PER_UNIT) / _STEPS_PER_UNIT
        if self.model is not None:
            flag, calibrate = self.model.decision.flag, self.model.calibration.apply
            rounded = np.where(
                flag(calibrate(rounded)) == flag(calibrate(log_odds)), rounded, log_odds
            )
        if targets.cluster is not None:
            random_group = draw(0, "random groups", targets.cluster) * _RANDOM_GROUPS
            targets = replace(targets, entity=random_group.astype(np.int64))
        return targets.scored(rounded).pooled(by_group=True)

    def merge(self, parts: Sequence[Scored]) -> Scored:
        """Concatenate the scores of several batches."""
        joined = Scored.concatenate(parts)
        return joined.pooled(by_group=True) if self.pools else joined


def for_storage(scored: Scored) -> Scored:
    """Drop the rows' order and costs. Groups are kept, renumbered, unless there are many rows."""
    if scored.group is None or len(scored.group) > _MAX_EXACT_ROWS:
        return scored.pooled()
    group = renumber_groups(scored.group)
    return structs.replace(scored, group=group, cost_fp=None, cost_fn=None).ranked()


def score_folds(
    data: PreparedData, stage: str, scorers: Scorers, accumulator: ScoreAccumulator
) -> Scored:
    """Score every row of the given folds, each fold with its own model."""
    summarise = partial(_score_batch, data.encoder, scorers, accumulator)
    return data.table.scan(stage, data.schema.columns, summarise, accumulator.merge)


def log_odds_by_fold(scorers: Scorers, matrix: Floats, fold_ids: Ints) -> Floats:
    """Score rows that are in memory, each with its fold's model."""
    log_odds, columns = np.empty(len(fold_ids)), np.ascontiguousarray(matrix.T)
    for fold_id, scorer in scorers.items():
        own = np.flatnonzero(fold_ids == fold_id)
        for start in range(0, len(own), CHUNK_ROWS):  # so that each copy stays in the cache
            rows = own[start : start + CHUNK_ROWS]
            log_odds[rows] = scorer(columns.take(rows, axis=1, mode="clip").T)
    return log_odds


def _score_batch(
    encoder: TrainingEncoder,
    scorers: Scorers,
    accumulator: ScoreAccumulator,
    targets: Targets,
    batch: Batch,
) -> Scored:
    rows = encoder.rows(batch.frame, targets)
    wanted = np.isin(rows.fold_ids, list(scorers))
    log_odds = log_odds_by_fold(scorers, rows.matrix, rows.fold_ids)
    return accumulator.summarise(targets.take(wanted), log_odds[wanted])


@dataclass(frozen=True)
class QuantileMap:
    """Maps the log-odds of fold models to the ensemble's log-odds at the same quantile.

    The ensemble's scores vary less than a single bag model's, so a threshold chosen on the latter
    would flag a different share of the rows and break its floor. At an equal share the ensemble
    ranks at least about as well, and so keeps all three kinds of floor. The map is fitted without
    labels.
    """

    knots: Floats
    shifts: Floats
    # Ranges of fold scores that map exactly to a score at which the ensemble has ties. Otherwise a
    # threshold could separate rows that the ensemble cannot. Columns: first, last, tied score.
    ties: Floats
    # Scores at which a fold model has ties. Those rows are spread over the ensemble's scores of the
    # same ranks, as a model of few trees would otherwise put too few rows in the tails. Columns:
    # score, lowest rank, width in ranks.
    single_ties: Floats
    final: Floats  # the ensemble's log-odds, sorted

    @classmethod
    def of(cls, single: Floats, final: Floats) -> "QuantileMap":
        """Fit to the fold models' and the ensemble's log-odds on a random sample of rows."""
        final = np.sort(final)
        tail = np.geomspace(min(_MIN_TAIL_ROWS / len(final), 0.5), 0.5, _KNOTS_PER_SIDE)
        shares = np.union1d(tail, 1 - tail)
        knots, first = np.unique(np.quantile(single, shares), return_index=True)
        scores, counts = np.unique(single, return_counts=True)
        ranks = np.column_stack([np.cumsum(counts) - counts, counts]) / len(single)
        return cls(
            knots,
            np.quantile(final, shares[first]) - knots,
            _ties(scores, ranks[:, 0] + ranks[:, 1] / 2, final),
            np.column_stack([scores, ranks])[counts >= _MIN_TIED],
            final,
        )

    def __call__(self, log_odds: Floats, inputs: Floats) -> Floats:
        """Return the mapped log-odds. A hash of a row's inputs breaks its tie."""
        mapped = log_odds + np.interp(log_odds, self.knots, self.shifts)
        if len(self.ties):
            first, last, tied = self.ties[self.ties[:, 0].searchsorted(log_odds, "right") - 1].T
            mapped = np.where((first <= log_odds) & (log_odds <= last), tied, mapped)
        rows = np.flatnonzero(np.isin(log_odds, self.single_ties[:, 0]))
        if not len(rows):
            return mapped
        _, lowest, span = self.single_ties[self.single_ties[:, 0].searchsorted(log_odds[rows])].T
        rank = lowest + span * draw(0, "tie", hash_rows(inputs[rows]).view(np.int64))
        mapped[rows] = self.final.take((rank * len(self.final)).astype(np.int64), mode="clip")
        return mapped


def _ties(scores: Floats, middle_ranks: Floats, final: Floats) -> Floats:
    targets = final[(middle_ranks * len(final)).astype(np.int64)]
    tied, first, spans = np.unique(targets, return_index=True, return_counts=True)
    common = final.searchsorted(tied, "right") - final.searchsorted(tied) >= _MIN_TIED
    return np.column_stack([scores[first], scores[first + spans - 1], tied])[common]


@dataclass(frozen=True)
class MappedPredictor:
    """A fold's model, with its scores quantile-mapped onto the ensemble's."""

    predictor: Predictor
    quantile_map: QuantileMap

    def __call__(self, inputs: Floats) -> Floats:
        """Return the mapped log-odds of each row."""
        return self.quantile_map(self.predictor(inputs), inputs)


def score_test_rows(data: PreparedData, model: FrozenModel) -> Scored:
    """Return the log-odds of the test rows, from the model as it will be saved."""
    rows = data.rows - data.uniform_sample.rows_represented().sum()
    accumulator = ScoreAccumulator.of(rows, data.table.reader, model)
    return score_folds(data, "Testing", {TEST: model.log_odds}, accumulator)
