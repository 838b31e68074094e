"""Out-of-fold scores, and their quantile map onto the ensemble's scores."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from rarecast._calibration.calibration_map import CalibrationMap
from rarecast._core.arrays import Floats, Ints
from rarecast._core.column import Column
from rarecast._core.hashing import draw, hash_rows
from rarecast._dataset.encoder import TrainingEncoder
from rarecast._dataset.prepare import PreparedData
from rarecast._dataset.split import Split
from rarecast._model.ensemble import CHUNK_ROWS
from rarecast._model.exposure import Exposure
from rarecast._model.model import Predictor
from rarecast._rows.bound import Rows, ScoredBatch
from rarecast._scan import scan
from rarecast._scoring.at_risk import RowsAtRisk
from rarecast._scoring.collectors import LabelledScores, ScoreAccumulator

Scorers = Mapping[int, Callable[[Floats], Floats]]

_MIN_TAIL_ROWS = 5  # rows outside the outermost knots
_KNOTS_PER_SIDE = 24
_MIN_TIED = 5


@dataclass(frozen=True)
class FoldScorer:
    """Scores the rows of some folds, each fold with its own model."""

    encoder: TrainingEncoder
    scorers: Scorers
    calibration: CalibrationMap = field(default_factory=CalibrationMap)
    split: Split | None = None  # gives the folds, if they are not those of the encoder

    @property
    def columns(self) -> Sequence[Column]:
        """The inputs."""
        return self.encoder.schema.columns

    def __call__(self, rows: Rows) -> ScoredBatch:
        """Score the rows of the folds that have a scorer, and set the other rows aside."""
        sample = self.encoder.rows(rows.batch.frame, rows.targets)
        fold_ids = self.split.fold_ids(rows.targets) if self.split else sample.fold_ids
        wanted = np.isin(fold_ids, list(self.scorers))
        log_odds = log_odds_by_fold(self.scorers, sample.matrix, fold_ids)[wanted]
        targets, others = rows.targets.take(wanted), rows.targets.take(~wanted)
        unscored = Rows(rows.whole, rows.start, others)
        inputs = None if targets.duration is None else sample.matrix[wanted]
        scores = log_odds, self.calibration, unscored
        return ScoredBatch(rows.whole, rows.start, targets, *scores, inputs=inputs)


def score_folds(data: PreparedData, stage: str, scorers: Scorers) -> LabelledScores:
    """Return the out-of-fold log-odds of every training row that has a fold's model."""
    rows, reader = np.sum(data.uniform_sample.rows_represented()), data.table.reader
    scores, at_risk = (
        ScoreAccumulator.of(rows, reader).collector(),
        RowsAtRisk.collector(reader.roles, rows),
    )
    batches = data.table.scored(FoldScorer(data.encoder, scorers))
    results = scan(batches, scores, at_risk, stage=stage)
    return LabelledScores(results[scores], at_risk=results.get(at_risk))


def log_odds_by_fold(scorers: Scorers, matrix: Floats, fold_ids: Ints) -> Floats:
    """Score rows that are in memory, each with its fold's model."""
    log_odds, columns = np.empty(len(fold_ids)), np.ascontiguousarray(matrix.T)
    for fold_id, scorer in scorers.items():
        fold_rows = np.flatnonzero(fold_ids == fold_id)
        for start in range(0, len(fold_rows), CHUNK_ROWS):  # so that each copy stays in the cache
            rows = fold_rows[start : start + CHUNK_ROWS]
            log_odds[rows] = scorer(columns.take(rows, axis=1, mode="clip").T)
    return log_odds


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
    exposure: Exposure | None = None  # with one, it is the log rates that are mapped

    def __call__(self, inputs: Floats) -> Floats:
        """Return the mapped log-odds of each row."""
        scores = self.quantile_map(self.predictor(inputs), inputs)
        return self.exposure.log_odds(scores, inputs) if self.exposure else scores
