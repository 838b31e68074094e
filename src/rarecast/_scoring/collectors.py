"""The collectors of labelled scores: pooled for a long table, or row by row with their segments."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._core.arrays import Floats, Ints
from rarecast._core.column import Column
from rarecast._core.hashing import draw
from rarecast._core.time.duration import time_in_words
from rarecast._evaluation.flags import Flags
from rarecast._evaluation.intervals.design import event_design_effect, renumber_groups
from rarecast._evaluation.results import Labelling
from rarecast._metrics.scores import Scored
from rarecast._metrics.tolerances import LATEST_EVENTS
from rarecast._model.model import FrozenModel
from rarecast._policies.policy import Tally
from rarecast._roles.columns import times_of
from rarecast._roles.periods import PeriodSpan
from rarecast._rows.bound import ScoredBatch
from rarecast._rows.targets import TargetReader, Targets
from rarecast._scan import Collector
from rarecast._scoring.at_risk import RowsAtRisk
from rarecast._thresholds.rules import Rule

_MAX_EXACT_ROWS = 250_000
_STEPS_PER_UNIT = 2048
# Pooled scores keep whole clusters in this many groups, which is enough to estimate a variance.
_RANDOM_GROUPS = 64
# A timed sample keeps about this many non-events at random, and a risky one with a chance of this
# many times its probability.
_TIMED_ROWS, _RISK_FACTOR = 100_000, 10


class TimedScores(NamedTuple):
    """Log-odds with their times. Some non-events may stand for others, by their weights."""

    log_odds: Scored
    times: Floats
    positions: Ints
    time: Column


@dataclass(frozen=True)
class LatestScores:
    """The log-odds of the latest rows. Some non-events may stand for others, by their weights."""

    log_odds: Scored
    positions: Ints
    start: str  # in words

    @classmethod
    def of(
        cls, log_odds: Scored, times: Floats, positions: Ints, time: Column
    ) -> "LatestScores | None":
        """Keep the rows that hold the last tenth of the events; None if that takes all the rows."""
        event_times = np.sort(times[log_odds.event & ~np.isnan(times)])
        wanted = max(round(LATEST_EVENTS * event_design_effect(log_odds)), len(event_times) // 10)
        if len(event_times) <= wanted or (start := event_times[-wanted]) == event_times[0]:
            return None
        return cls(
            log_odds.take(times >= start), positions[times >= start], time_in_words(start, time)
        )


@dataclass(frozen=True)
class LabelledScores:
    """What a model is judged on: the log-odds of labelled rows, before calibration."""

    log_odds: Scored
    positions: Ints | None = None  # in the table, where the rows are kept one by one
    segments: pl.Series | None = None  # the rows' cells of ``by``, under its name
    tally: Tally | None = None  # of the decisions, where rows compete
    latest: LatestScores | None = None
    unlabelled_share: float = 0.0  # of the table's rows that should have had a label
    labelling: Labelling = field(default_factory=Labelling)
    at_risk: RowsAtRisk | None = None

    @property
    def segment_column(self) -> str | None:
        """The table's name for ``by``."""
        return None if self.segments is None else self.segments.name

    def flags(self, model: FrozenModel) -> Flags:
        """Return the model's decisions on these rows."""
        if self.tally:
            return self.tally.flags(self.positions)
        rows = model.calibration.apply_to(self.log_odds)
        return Flags.of(rows, model.decision.act(rows.score, rows.cost_cells))


def labelling_of(reader: TargetReader, rule: Rule, spans: Sequence[PeriodSpan] = ()) -> Labelling:
    """Say what figures allow for. An audited row cannot take the places of several in a queue."""
    blocks, time = (
        reader.blocks,
        reader.maturity.time if reader.maturity and reader.delays else None,
    )
    if blocks is None:
        return Labelling(reader.delays, time)
    hidden_share = 0.0 if blocks.are_audited(spans) and not rule.competes else blocks.share
    return Labelling(reader.delays, time, blocks.blocked, blocks.audited, hidden_share)


def single_rows(by: str | None) -> Collector[ScoredBatch, LabelledScores]:
    """Return the collector that keeps each row, for segments or for a paired comparison."""
    return Collector(partial(_rows_of_batch, by), _joined, raw=[by] if by else [])


def _rows_of_batch(by: str | None, rows: ScoredBatch) -> LabelledScores:
    segments = rows.batch.raw[by] if by else None
    return LabelledScores(rows.targets.scored(rows.log_odds), rows.targets.position, segments)


def _joined(parts: Sequence[LabelledScores]) -> LabelledScores:
    segments = [part.segments for part in parts if part.segments is not None]
    return LabelledScores(
        Scored.concatenate([part.log_odds for part in parts]),
        np.concatenate([part.positions for part in parts if part.positions is not None]),
        pl.concat(segments) if segments else None,
    )


def timed_rows(time: Column, rows: float) -> Collector[ScoredBatch, TimedScores]:
    """Return the collector of the log-odds and times that `LatestScores` is chosen from.

    It does not suit censored rows: of the latest, only the events would have any weight.
    """
    summarise = partial(_timed_sample, time, _TIMED_ROWS / max(rows, 1))
    return Collector(summarise, _joined_with_times, [time])


def _timed_sample(time: Column, keep_rate: float, rows: ScoredBatch) -> TimedScores:
    """Keep every event, and favour the risky non-events, which add most to the variance."""
    targets = rows.targets
    chance = np.where(targets.event, 1, (_RISK_FACTOR * rows.probability).clip(keep_rate, None))
    kept = draw(0, "latest", targets.position) < chance
    times = times_of(rows.batch, time) if targets.time is None else targets.time
    scored = targets.scored(rows.log_odds).take(kept)
    scored = scored if keep_rate >= 1 else scored.reweighted(1 / chance[kept].clip(max=1))
    return TimedScores(scored, times[kept], targets.position[kept], time)


def _joined_with_times(parts: Sequence[TimedScores]) -> TimedScores:
    scored, times, positions, columns = zip(*parts, strict=True)
    return TimedScores(
        Scored.concatenate(scored), np.concatenate(times), np.concatenate(positions), columns[0]
    )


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
        pools = rows > _MAX_EXACT_ROWS and not (reader.roles.group or reader.costs)
        pools &= not (model and model.decision.parsed.ranks_by_saving)
        return cls(pools, model if model and model.decision.goes_by_probability else None)

    def collector(self) -> Collector[ScoredBatch, Scored]:
        """Return the collector of the log-odds of a whole table."""
        return Collector(self._of_batch, self.merge)

    def _of_batch(self, rows: ScoredBatch) -> Scored:
        return self.summarise(rows.targets, rows.log_odds)

    def summarise(self, targets: Targets, log_odds: Floats) -> Scored:
        """Return the scores of one batch, pooled if this accumulator pools."""
        if not self.pools:
            return targets.scored(log_odds)
        # Round down if a threshold is yet to be chosen, so that the counts at every cut are exact.
        rounding = np.floor if self.model is None else np.rint
        rounded = rounding(log_odds * _STEPS_PER_UNIT) / _STEPS_PER_UNIT
        if self.model is not None:
            act, calibrate = self.model.decision.act, self.model.calibration.apply
            rounded = np.where(
                act(calibrate(rounded)) == act(calibrate(log_odds)), rounded, log_odds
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
    return structs.replace(scored, group=group, cost_cells=None).ranked()
