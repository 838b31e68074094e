"""The metrics that depend only on the order of the scores."""

from copy import copy

import numpy as np

from rarecast._core.arrays import Floats, Ints
from rarecast._metrics.scores import Scored
from rarecast._metrics.statistic import NO_EVENTS, NO_NON_EVENTS, Statistic, Undefined


class RankBins:
    """Ranked entries in bins of rising score.

    There is a bin for each distinct score of an event, and one, which may be empty, for each gap
    around those scores. No rank statistic depends on the order of the non-events within a gap, so
    with rare events everything after the sort works on short arrays.
    """

    def __init__(self, ranked: Scored) -> None:
        split = int(ranked.event.searchsorted(True))
        non_events, events = ranked.score[:split], ranked.score[split:]
        event_scores = np.unique(events)
        self._sizes = np.stack(
            [_bin_sizes(scores, event_scores) for scores in (non_events, events)]
        )
        unweighted = ranked.weight is None and ranked.count is None
        totals = self._sizes.astype(np.float64) if unweighted else self.totals(ranked.weights)
        self.non_events: Floats = totals[0]
        self.events: Floats = totals[1]

    def totals(self, values: Floats) -> Floats:
        """Sum the entries' values within each bin: one row for non-events, then one for events."""
        sizes = self._sizes.ravel()
        sums = np.zeros(len(sizes))
        sums[sizes > 0] = np.add.reduceat(values, (np.cumsum(sizes) - sizes)[sizes > 0])
        return sums.reshape(2, -1)

    def broadcast(self, for_non_events: Floats, for_events: Floats) -> Floats:
        """Give each entry the value for its bin and class."""
        return np.repeat(np.concatenate([for_non_events, for_events]), self._sizes.ravel())

    def with_top_non_event(self, weight: float) -> "RankBins":
        """Return a copy with one more non-event, which scores above every other entry."""
        bins = copy(self)
        bins.non_events = np.append(self.non_events[:-1], self.non_events[-1] + weight)
        return bins

    def class_totals(self) -> tuple[float, float]:
        """Return the weight of the non-events and of the events; raise Undefined if either is 0."""
        negative, positive = float(self.non_events.sum()), float(self.events.sum())
        if not (negative and positive):
            raise Undefined(NO_NON_EVENTS if positive else NO_EVENTS)
        return negative, positive


def _bin_sizes(scores: Floats, event_scores: Floats) -> Ints:
    bounds = np.repeat(scores.searchsorted(event_scores)[:, None], 2, axis=1)
    if len(scores):  # a second search is needed only where a score ties with an event's
        tied = scores.take(bounds[:, 0], mode="clip") == event_scores
        bounds[tied, 1] = scores.searchsorted(event_scores[tied], "right")
    return np.diff(bounds.ravel(), prepend=0, append=len(scores))


def _cumsum_from_top(weight: Floats) -> Floats:
    return np.cumsum(weight[..., ::-1], axis=-1)[..., ::-1]


def pairs_won(values: Floats, others: Floats) -> float:
    """Count the pairs in which a value is above one of the others, a tie counting as half."""
    ordered = np.sort(others)
    return float((ordered.searchsorted(values) + ordered.searchsorted(values, "right")).sum() / 2)


def roc_auc(bins: RankBins) -> Statistic:
    """Return the chance that an event outscores a non-event, a tie counting as half."""
    negative, positive = bins.class_totals()
    non_events_below = (np.cumsum(bins.non_events) - bins.non_events / 2) / negative
    # Counting the losses too gives exactly 0 or 1 at the extremes, whatever the weights.
    non_events_above = (_cumsum_from_top(bins.non_events) - bins.non_events / 2) / negative
    wins, losses = float(bins.events @ non_events_below), float(bins.events @ non_events_above)
    auc = wins / (wins + losses)

    def influence() -> Floats:
        events_above = (_cumsum_from_top(bins.events) - bins.events / 2) / positive
        return bins.broadcast((events_above - auc) / negative, (non_events_below - auc) / positive)

    return Statistic(auc, influence)


def average_precision(bins: RankBins) -> Statistic:
    """Return the mean, over the events, of the precision with the event's score as threshold."""
    positive = float(bins.events.sum())
    if not positive:
        raise Undefined(NO_EVENTS)
    tp, fp = _cumsum_from_top(bins.events), _cumsum_from_top(bins.non_events)
    flagged = np.where(tp > 0, tp + fp, 1)
    precision = tp / flagged
    value = float((bins.events * precision).sum()) / positive

    def influence() -> Floats:
        # An entry also moves the precision of every event that scores no higher.
        events_per_alert = bins.events / flagged
        of_event = precision - value + np.cumsum(events_per_alert * (1 - precision))
        return bins.broadcast(
            -np.cumsum(events_per_alert * precision) / positive, of_event / positive
        )

    return Statistic(value, influence)


def separation(non_events: Floats, events: Floats) -> Floats:
    """Return recall minus the false-positive rate, with each bin (the last axis) as threshold."""
    tp, fp = _cumsum_from_top(events), _cumsum_from_top(non_events)
    return tp / tp[..., :1] - fp / fp[..., :1]


def ks(bins: RankBins) -> Statistic:
    """Return the greatest distance between the two classes' distributions of scores."""
    negative, positive = bins.class_totals()
    distance = separation(bins.non_events, bins.events)
    cut = int(np.abs(distance).round(12).argmax())  # rounded, so that ties break consistently

    def influence() -> Floats:
        above = np.sign(distance[cut]) * (np.arange(len(distance)) >= cut)
        return bins.broadcast(
            (bins.non_events @ above / negative - above) / negative,
            (above - bins.events @ above / positive) / positive,
        )

    return Statistic(abs(float(distance[cut])), influence)


def isotonic(events: Floats, weight: Floats) -> Floats:
    """Return the isotonic regression of ``events / weight``; 0 where there is no weight."""
    from scipy.optimize import isotonic_regression

    fit, used = np.zeros(len(weight)), weight > 0
    fit[used] = isotonic_regression(events[used] / weight[used], weights=weight[used]).x
    return fit


def isotonic_loss(bins: RankBins) -> float:
    """Return the residual sum of squares of the isotonic regression."""
    weight = bins.events + bins.non_events
    fit = isotonic(bins.events, weight)
    return float((weight * fit * (1 - fit)).sum())


RANKING = {"roc_auc": roc_auc, "average_precision": average_precision, "ks": ks}
