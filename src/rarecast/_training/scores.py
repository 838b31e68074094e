"""Scores of rows that a model has not seen, gathered in a form whose size is bounded."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from rarecast._core.arrays import Floats, Ints
from rarecast._evaluation.design import renumbered
from rarecast._features.schema import Encoder
from rarecast._metrics.scored import Scored
from rarecast._scoring.frozen import FrozenModel
from rarecast._tables.table import Batch
from rarecast._training.outcomes import OutcomeReader, Outcomes
from rarecast._training.split import Split
from rarecast._training.study import Study

Scorers = Mapping[int, Callable[[Floats], Floats]]

_MOST_EXACT_ROWS = 250_000
_STEPS_A_UNIT = 2048


@dataclass(frozen=True)
class Gatherer:
    """Keeps log-odds row by row, or for a long table rounds them to 1/2048 and pools them."""

    pools: bool
    model: FrozenModel | None = None  # whose decisions rounding must not change

    @classmethod
    def of(cls, rows: float, reader: OutcomeReader, model: FrozenModel | None = None) -> "Gatherer":
        """Pool where there are many rows, and none has a group or a cost of its own to keep."""
        return cls(rows > _MOST_EXACT_ROWS and not (reader.roles.group or reader.costs), model)

    def gather(self, outcomes: Outcomes, log_odds: Floats) -> Scored:
        """Summarise some rows."""
        if not self.pools:
            return outcomes.scored(log_odds)
        # Down where a threshold is yet to be chosen, so that the counts at every cut are true.
        rounding = np.floor if self.model is None else np.rint
        rounded = rounding(log_odds * _STEPS_A_UNIT) / _STEPS_A_UNIT
        if self.model is not None:
            flag, calibrate = self.model.decision.flag, self.model.calibration.apply
            rounded = np.where(
                flag(calibrate(rounded)) == flag(calibrate(log_odds)), rounded, log_odds
            )
        return outcomes.scored(rounded).pooled()

    def merge(self, parts: Sequence[Scored]) -> Scored:
        """Join summaries."""
        joined = Scored.concatenate(parts)
        return joined.pooled() if self.pools else joined


def for_storage(scored: Scored) -> Scored:
    """Drop the rows' order and costs. Unless the rows are many, groups stay, as plain numbers."""
    if scored.group is None or len(scored.group) > _MOST_EXACT_ROWS:
        return scored.pooled()
    return Scored(
        scored.score, scored.event, scored.weight, group=renumbered(scored.group)
    ).ranked()


def score_slots(study: Study, stage: str, scorers: Scorers, gatherer: Gatherer) -> Scored:
    """Score every row of some slots, each slot with its own model."""
    summarise = partial(_score_batch, Encoder(study.schema), study.split, scorers, gatherer)
    return study.source.scan(stage, study.schema.columns, summarise, gatherer.merge)


def log_odds_by_slot(scorers: Scorers, matrix: Floats, slots: Ints) -> Floats:
    """Score rows that are in memory."""
    log_odds = np.empty(len(slots))
    for slot, scoring in scorers.items():
        rows = np.flatnonzero(slots == slot)
        log_odds[rows] = scoring(matrix.T.take(rows, axis=1).T)
    return log_odds


def _score_batch(
    encoder: Encoder,
    split: Split,
    scorers: Scorers,
    gatherer: Gatherer,
    outcomes: Outcomes,
    batch: Batch,
) -> Scored:
    slots = split.slots(outcomes)
    wanted = np.isin(slots, list(scorers))
    log_odds = log_odds_by_slot(scorers, encoder.matrix(batch.frame), slots)
    return gatherer.gather(outcomes.take(wanted), log_odds[wanted])
