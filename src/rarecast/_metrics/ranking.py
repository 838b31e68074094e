"""The metrics that depend only on the order of the scores."""

from copy import copy

import numpy as np

from rarecast._core.arrays import Floats, Ints
from rarecast._metrics.scores import Scored
from rarecast._metrics.statistic import NO_EVENTS, NO_NON_EVENTS, Statistic, Undefined


class Ladder:
    """Ranked entries as rungs of rising score: each distinct score of an event, and the gaps.

    The order of the non-events within a gap matters to no rank statistic, so with rare events
    everything after the sort works on short arrays. A gap may be empty.
    """

    def __init__(self, ranked: Scored) -> None:
        split = int(ranked.event.searchsorted(True))
        non_events, events = ranked.score[:split], ranked.score[split:]
        steps = np.unique(events)
        self._sizes = np.stack([_rung_sizes(side, steps) for side in (non_events, events)])
        plain = ranked.weight is None and ranked.count is None
        totals = self._sizes.astype(np.float64) if plain else self.totals(ranked.weights)
        self.non_events: Floats = totals[0]
        self.events: Floats = totals[1]

    def totals(self, values: Floats) -> Floats:
        """Sum a value of each entry by rung: one row for non-events, then one for events."""
        sizes = self._sizes.ravel()
        sums = np.zeros(len(sizes))
        sums[sizes > 0] = np.add.reduceat(values, (np.cumsum(sizes) - sizes)[sizes > 0])
        return sums.reshape(2, -1)

    def spread(self, for_non_events: Floats, for_events: Floats) -> Floats:
        """Give each entry the value of its rung and class."""
        return np.repeat(np.concatenate([for_non_events, for_events]), self._sizes.ravel())

    def under_a_non_event(self, weight: float) -> "Ladder":
        """Return the ladder with one more non-event, which outscores everything."""
        ladder = copy(self)
        ladder.non_events = np.append(self.non_events[:-1], self.non_events[-1] + weight)
        return ladder

    def class_totals(self) -> tuple[float, float]:
        """Return the weight of the non-events and of the events, neither of which may be zero."""
        negative, positive = float(self.non_events.sum()), float(self.events.sum())
        if not (negative and positive):
            raise Undefined(NO_NON_EVENTS if positive else NO_EVENTS)
        return negative, positive


def _rung_sizes(scores: Floats, steps: Floats) -> Ints:
    bounds = np.repeat(scores.searchsorted(steps)[:, None], 2, axis=1)
    if len(scores):  # a second search is needed only where a score ties with the step
        tied = scores.take(bounds[:, 0], mode="clip") == steps
        bounds[tied, 1] = scores.searchsorted(steps[tied], "right")
    return np.diff(bounds.ravel(), prepend=0, append=len(scores))


def _from_top(weight: Floats) -> Floats:
    return np.cumsum(weight[..., ::-1], axis=-1)[..., ::-1]


def roc_auc(ladder: Ladder) -> Statistic:
    """Return the chance that an event outscores a non-event, a tie counting as half."""
    negative, positive = ladder.class_totals()
    beaten = (np.cumsum(ladder.non_events) - ladder.non_events / 2) / negative
    # Counting the losses too gives exactly 0 or 1 at the extremes, whatever the weights.
    beating = (_from_top(ladder.non_events) - ladder.non_events / 2) / negative
    wins, losses = float(ladder.events @ beaten), float(ladder.events @ beating)
    auc = wins / (wins + losses)

    def influence() -> Floats:
        beaten_by = (_from_top(ladder.events) - ladder.events / 2) / positive
        return ladder.spread((beaten_by - auc) / negative, (beaten - auc) / positive)

    return Statistic(auc, influence)


def average_precision(ladder: Ladder) -> Statistic:
    """Return the mean, over the events, of the precision when cutting at the event's score."""
    positive = float(ladder.events.sum())
    if not positive:
        raise Undefined(NO_EVENTS)
    tp, fp = _from_top(ladder.events), _from_top(ladder.non_events)
    flagged = np.where(tp > 0, tp + fp, 1)
    precision = tp / flagged
    value = float((ladder.events * precision).sum()) / positive

    def influence() -> Floats:
        # An entry also moves the precision of every event that scores no higher.
        reach = ladder.events / flagged
        of_event = precision - value + np.cumsum(reach * (1 - precision))
        return ladder.spread(-np.cumsum(reach * precision) / positive, of_event / positive)

    return Statistic(value, influence)


def separation(non_events: Floats, events: Floats) -> Floats:
    """Return recall less the false positive rate when cutting at each rung (the last axis)."""
    tp, fp = _from_top(events), _from_top(non_events)
    return tp / tp[..., :1] - fp / fp[..., :1]


def ks(ladder: Ladder) -> Statistic:
    """Return the greatest distance between the two classes' distributions of scores."""
    negative, positive = ladder.class_totals()
    distance = separation(ladder.non_events, ladder.events)
    cut = int(np.abs(distance).round(12).argmax())  # rounded, so that a draw goes one way

    def influence() -> Floats:
        above = np.sign(distance[cut]) * (np.arange(len(distance)) >= cut)
        return ladder.spread(
            (ladder.non_events @ above / negative - above) / negative,
            (above - ladder.events @ above / positive) / positive,
        )

    return Statistic(abs(float(distance[cut])), influence)


def isotonic(events: Floats, weight: Floats) -> Floats:
    """Return the rising event rates nearest to ``events / weight``; 0 where there is no weight."""
    from scipy.optimize import isotonic_regression

    fit, used = np.zeros(len(weight)), weight > 0
    fit[used] = isotonic_regression(events[used] / weight[used], weights=weight[used]).x
    return fit


def isotonic_loss(ladder: Ladder) -> float:
    """Return the sum of the squared errors that the isotonic fit leaves."""
    weight = ladder.events + ladder.non_events
    fit = isotonic(ladder.events, weight)
    return float((weight * fit * (1 - fit)).sum())


RANKING = {"roc_auc": roc_auc, "average_precision": average_precision, "ks": ks}
