"""Rows whose outcome an earlier decision hid: what stands in for them in a fit, and in figures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.column import Column
from rarecast._core.odds import logit, sigmoid
from rarecast._metrics.logistic import fit_logistic
from rarecast._roles.columns import times_of
from rarecast._roles.labels import LabelCells
from rarecast._roles.periods import PeriodSpan
from rarecast._rows.unreported import unreported_weight

_SHIFT_PRIOR = 0.5  # the standard deviation, in log-odds, of the logged probabilities' error
_SUREST = 1e-6
_FEW = 0.1  # of the blocked rows
MIN_AUDITED = 5  # with fewer, the intervals cover the truth too seldom
_NEW_SHARE = 9.0  # the log-likelihood ratio that shows a change of the audited share


class AuditStretch(NamedTuple):
    """A stretch of time with one audited share, and the weights of its rows of each kind."""

    start: float
    blocked: float
    unlogged: float
    audited: float


@dataclass(frozen=True)
class Blocks:
    """A table's blocked rows, and those that an audit let through."""

    blocked: int
    unlogged: int  # of the blocked rows, those with no logged probability
    audited: int
    share: float  # of the table's rows that are blocked; 0 if they are too few to matter
    # The sample weights of those three kinds of row, if the table has any.
    sampled: tuple[float, float, float] | None = None
    shift: float = 0.0  # by which the audit corrects the logged log-odds
    seed: int = 0
    # Where the audited share changes along this time, each stretch stands for itself.
    time: Column | None = None
    stretches: tuple[AuditStretch, ...] = ()

    def chances(self, cells: LabelCells) -> Floats:
        """Return each blocked row's chance of an event; NaN for the rest, and if none was logged.

        A fit draws the row's label with this chance, so that every step sees a plain label. The
        learners alone are then given both labels, each with its weight.
        """
        return np.where(cells.blocked, sigmoid(_log_odds(cells.logged) + self.shift), np.nan)

    def weights(self, cells: LabelCells, *, has_drawn_labels: bool) -> Floats | None:
        """Weight the audited rows to stand also for the blocked rows that are left out."""
        if self.time:
            starts, *sums = np.array(self.stretches).T
            stretch = starts.searchsorted(times_of(cells.batch, self.time), "right") - 1
            each = sums[1 if has_drawn_labels else 0] / np.where(sums[2], sums[2], np.inf)
            return np.where(cells.audited, 1 + each[stretch], 1.0) if each.any() else None
        blocked, unlogged, audited = self.sampled or (self.blocked, self.unlogged, self.audited)
        left_out = unlogged if has_drawn_labels else blocked
        return (
            np.where(cells.audited, 1 + left_out / audited, 1.0) if left_out and audited else None
        )

    def within(self, span: PeriodSpan) -> "Blocks":
        """Let a period's own audited rows stand for its blocked rows, for the right totals."""
        if self.sampled or not (self.audited and span.audited):
            return self
        return replace(self, blocked=span.blocked, audited=span.audited, time=None, stretches=())

    def are_audited(self, spans: Sequence[PeriodSpan] = ()) -> bool:
        """Say whether audited rows stand for the blocked ones, in nearly all of any periods."""
        periods = spans or self.stretches
        unaudited = sum(period.blocked for period in periods if not period.audited)
        return bool(self.audited) and unaudited <= _FEW * sum(period.blocked for period in periods)

    @property
    def are_unknown(self) -> bool:
        """Whether nothing stands in for some of the blocked rows in a fit."""
        return bool(self.share and self.unlogged and not self.audited)


def audit_stretches(marked: Floats, start: float = -np.inf) -> tuple[AuditStretch, ...]:
    """Cut the blocked and the audited rows wherever the audited share changes beyond chance.

    The rows are in the order of time. Each has its time and weight, and whether it is blocked,
    unlogged and audited.
    """
    times, weight, audited = marked[:, 0], marked[:, 1], marked[:, 4]
    cuts = np.flatnonzero(np.diff(times) > 0) + 1
    before, total, rows = np.cumsum(audited)[cuts - 1], audited.sum(), len(marked)
    gain = _log_likelihood(before, cuts) + _log_likelihood(total - before, rows - cuts)
    if len(cuts) and gain.max() > _log_likelihood(total, np.array(rows)) + _NEW_SHARE:
        cut = cuts[gain.argmax()]
        return audit_stretches(marked[:cut], start) + audit_stretches(marked[cut:], times[cut])
    blocked, unlogged, of_audited = (weight @ marked[:, 2:]).tolist()
    return (
        AuditStretch(float(start), blocked, unlogged, of_audited if total >= MIN_AUDITED else 0),
    )


def _log_likelihood(audited: Floats, rows: Ints) -> Floats:
    return np.asarray(sum(n * np.log(np.maximum(n, 1) / rows) for n in (audited, rows - audited)))


def audit_shift(logged: Floats, event: Bools, reported: Floats, weight: Floats) -> float:
    """Return how far the audited rows' outcomes move the logged log-odds; little if they are few.

    ``reported`` is the share of each row's events that would have been reported by now.
    """
    if not len(event):
        return 0.0
    weight = weight * weight.sum() / (weight @ weight)  # they add up to the effective sample size
    weight = weight * np.where(event, 1, unreported_weight(reported, logged.clip(max=1 - _SUREST)))
    ones = np.ones((len(event), 1))
    return float(fit_logistic(ones, event, weight, _log_odds(logged), 1 / _SHIFT_PRIOR**2)[0])


def _log_odds(probability: Floats) -> Floats:
    return logit(probability.clip(_SUREST, 1 - _SUREST))
