"""Measuring scored rows period by period, under one model or under a model for each period."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from rarecast._core.column import Column
from rarecast._core.time.duration import Duration
from rarecast._evaluation.classification import estimate_metrics
from rarecast._evaluation.flags import Flags
from rarecast._evaluation.money.estimator import estimate_money
from rarecast._evaluation.periods.checks import Expectation, check_period, significance
from rarecast._evaluation.results import Check, Period, Timeline
from rarecast._metrics.scores import Scored
from rarecast._thresholds.costs import CostMatrix

_OF_FLAGS = ("tp", "fp", "fn", "precision", "recall", "specificity")
_OF_SCORES = ("roc_auc", "average_precision", "log_loss", "mean_probability", "event_rate")
_OF_TRAINING = ("roc_auc", "precision", "recall")
_CONFIDENCE = 0.95


@dataclass(frozen=True)
class PeriodScores:
    """One period's probabilities and decisions, and what its model was expected to do."""

    start: float
    scored: Scored
    flags: Flags
    expected: Expectation
    partial: bool = False
    segments: pl.Series | None = None  # each entry's segment
    hidden_share: float = 0.0  # as in `Labelling`


def together(periods: Sequence[PeriodScores]) -> PeriodScores:
    """Join periods into one."""
    weights = [period.scored.rows for period in periods]
    segments = [period.segments for period in periods if period.segments is not None]
    return PeriodScores(
        periods[0].start,
        Scored.concatenate([period.scored for period in periods]),
        Flags.concatenate(
            [period.flags for period in periods], [len(period.scored.score) for period in periods]
        ),
        Expectation.overall([period.expected for period in periods], weights),
        segments=pl.concat(segments) if segments else None,
    )


def measure_timeline(
    time: Column,
    every: Duration,
    periods: Sequence[PeriodScores],
    skipped: Sequence[Period] = (),
    costs: CostMatrix | None = None,
) -> Timeline:
    """Estimate and check each period; check them together too, for faults too small for one."""
    alpha = significance(len(periods))
    tested = [*periods, together(periods)] if len(periods) > 1 else periods
    checks = [
        check_period(period.expected, period.scored, period.flags, alpha) for period in tested
    ]
    measured = [*map(partial(_measured, costs), periods, checks), *skipped]
    return Timeline(
        time,
        str(every),
        tuple(sorted(measured, key=lambda period: period.start or 0)),
        len(measured),
        checked=tuple(dict.fromkeys(check for of_period in checks for check in of_period)),
        faults=_faults(checks[-1]) if len(periods) > 1 else (),
    )


def _measured(costs: CostMatrix | None, period: PeriodScores, checks: dict[Check, bool]) -> Period:
    scored = period.scored
    estimates = (
        *period.flags.estimates(_OF_FLAGS, _CONFIDENCE),
        *estimate_metrics(scored, _OF_SCORES, _CONFIDENCE).values(),
        *estimate_money(scored, period.flags, costs),
    )
    return Period(
        period.start,
        scored.rows,
        scored.events,
        estimates,
        partial=period.partial,
        faults=_faults(checks),
        trained=tuple(period.expected.estimates[metric] for metric in _OF_TRAINING),
    )


def _faults(checks: dict[Check, bool]) -> tuple[Check, ...]:
    return tuple(check for check, is_fault in checks.items() if is_fault)
