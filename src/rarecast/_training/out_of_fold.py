"""Out-of-fold scores, and their quantile map onto the ensemble's scores."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from rarecast._core.arrays import Floats, Ints
from rarecast._core.hashing import draw, hash_rows
from rarecast._dataset.prepare import PreparedData
from rarecast._dataset.split import TEST, Split
from rarecast._dataset.targets import TargetReader, Targets
from rarecast._evaluation.intervals.design import renumber_groups
from rarecast._features.inputs import Encoder
from rarecast._metrics.scores import Scored
from rarecast._model.model import FrozenModel, Predictor
from rarecast._tables.table import Batch

Scorers = Mapping[int, Callable[[Floats], Floats]]

_MOST_EXACT_ROWS = 250_000
_STEPS_A_UNIT = 2048

_FEWEST_BEYOND = 5  # rows outside the outermost knots
_KNOTS_A_SIDE = 24
_FEWEST_TIED = 5


@dataclass(frozen=True)
class ScoreAccumulator:
    """Keeps log-odds row by row, or for a long table rounds them to 1/2048 and pools them."""

    pools: bool
    model: FrozenModel | None = None  # whose decisions rounding must not change

    @classmethod
    def of(
        cls, rows: float, reader: TargetReader, model: FrozenModel | None = None
    ) -> "ScoreAccumulator":
        """Pool where there are many rows, and none has a group or a cost of its own to keep."""
        return cls(rows > _MOST_EXACT_ROWS and not (reader.roles.group or reader.costs), model)

    def gather(self, targets: Targets, log_odds: Floats) -> Scored:
        """Summarise some rows."""
        if not self.pools:
            return targets.scored(log_odds)
        # Down where a threshold is yet to be chosen, so that the counts at every cut are true.
        rounding = np.floor if self.model is None else np.rint
        rounded = rounding(log_odds * _STEPS_A_UNIT) / _STEPS_A_UNIT
        if self.model is not None:
            flag, calibrate = self.model.decision.flag, self.model.calibration.apply
            rounded = np.where(
                flag(calibrate(rounded)) == flag(calibrate(log_odds)), rounded, log_odds
            )
        return targets.scored(rounded).pooled()

    def merge(self, parts: Sequence[Scored]) -> Scored:
        """Join summaries."""
        joined = Scored.concatenate(parts)
        return joined.pooled() if self.pools else joined


def for_storage(scored: Scored) -> Scored:
    """Drop the rows' order and costs. Unless the rows are many, groups stay, as plain numbers."""
    if scored.group is None or len(scored.group) > _MOST_EXACT_ROWS:
        return scored.pooled()
    return Scored(
        scored.score, scored.event, scored.weight, group=renumber_groups(scored.group)
    ).ranked()


def score_folds(
    data: PreparedData, stage: str, scorers: Scorers, accumulator: ScoreAccumulator
) -> Scored:
    """Score every row of some slots, each slot with its own model."""
    summarise = partial(_score_batch, Encoder(data.schema), data.split, scorers, accumulator)
    return data.source.scan(stage, data.schema.columns, summarise, accumulator.merge)


def log_odds_by_fold(scorers: Scorers, matrix: Floats, fold_ids: Ints) -> Floats:
    """Score rows that are in memory."""
    log_odds = np.empty(len(fold_ids))
    for fold_id, scoring in scorers.items():
        rows = np.flatnonzero(fold_ids == fold_id)
        log_odds[rows] = scoring(matrix.T.take(rows, axis=1).T)
    return log_odds


def _score_batch(
    encoder: Encoder,
    split: Split,
    scorers: Scorers,
    accumulator: ScoreAccumulator,
    targets: Targets,
    batch: Batch,
) -> Scored:
    fold_ids = split.fold_ids(targets)
    wanted = np.isin(fold_ids, list(scorers))
    log_odds = log_odds_by_fold(scorers, encoder.matrix(batch.frame), fold_ids)
    return accumulator.gather(targets.take(wanted), log_odds[wanted])


@dataclass(frozen=True)
class QuantileMap:
    """Moves out-of-fold log-odds to where the final model has the same share of rows above them.

    An average spreads less than its parts, so a threshold from single bags would flag another
    share of the rows and break its floor. At an equal share the average ranks at least about as
    well, and so keeps all three floors. The map is fitted without labels.
    """

    knots: Floats
    moves: Floats
    # Each span of single scores becomes exactly one of the final model's tied scores, or a
    # threshold could part rows that the final model cannot. A row for each: first, last, score.
    ties: Floats
    # Rows that a single bag ties are spread over the final scores of the same ranks, or a bag of
    # few trees would put too few rows in the tails. A row for each: score, lowest rank, ranks.
    single_ties: Floats
    final: Floats  # sorted

    @classmethod
    def of(cls, single: Floats, final: Floats) -> "QuantileMap":
        """Compare the quantiles of both kinds of log-odds, on a uniform sample of rows."""
        final = np.sort(final)
        tail = np.geomspace(min(_FEWEST_BEYOND / len(final), 0.5), 0.5, _KNOTS_A_SIDE)
        shares = np.union1d(tail, 1 - tail)
        knots, first = np.unique(np.quantile(single, shares), return_index=True)
        scores, counts = np.unique(single, return_counts=True)
        ranks = np.column_stack([np.cumsum(counts) - counts, counts]) / len(single)
        return cls(
            knots,
            np.quantile(final, shares[first]) - knots,
            _ties(scores, ranks[:, 0] + ranks[:, 1] / 2, final),
            np.column_stack([scores, ranks])[counts >= _FEWEST_TIED],
            final,
        )

    def __call__(self, log_odds: Floats, inputs: Floats) -> Floats:
        """Return the mapped log-odds. A hash of a row's inputs breaks its tie."""
        moved = log_odds + np.interp(log_odds, self.knots, self.moves)
        if len(self.ties):
            first, last, tied = self.ties[self.ties[:, 0].searchsorted(log_odds, "right") - 1].T
            moved = np.where((first <= log_odds) & (log_odds <= last), tied, moved)
        rows = np.flatnonzero(np.isin(log_odds, self.single_ties[:, 0]))
        _, lowest, span = self.single_ties[self.single_ties[:, 0].searchsorted(log_odds[rows])].T
        rank = lowest + span * draw(0, "tie", hash_rows(inputs[rows]).view(np.int64))
        moved[rows] = self.final.take((rank * len(self.final)).astype(np.int64), mode="clip")
        return moved


def _ties(scores: Floats, middle_ranks: Floats, final: Floats) -> Floats:
    targets = final[(middle_ranks * len(final)).astype(np.int64)]
    tied, first, spans = np.unique(targets, return_index=True, return_counts=True)
    common = final.searchsorted(tied, "right") - final.searchsorted(tied) >= _FEWEST_TIED
    return np.column_stack([scores[first], scores[first + spans - 1], tied])[common]


@dataclass(frozen=True)
class MappedPredictor:
    """A fold's model, giving scores on the final model's scale."""

    bag: Predictor
    quantile_map: QuantileMap

    def __call__(self, inputs: Floats) -> Floats:
        """Return the moved log-odds of each row."""
        return self.quantile_map(self.bag(inputs), inputs)


def score_test_rows(data: PreparedData, model: FrozenModel) -> Scored:
    """Return the log-odds of the test rows, from the model as it will be saved."""
    rows = data.rows - data.survey.rows_each().sum()
    accumulator = ScoreAccumulator.of(rows, data.source.reader, model)
    return score_folds(data, "Testing", {TEST: model.log_odds}, accumulator)
