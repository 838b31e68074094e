"""How the segments' rates differ: each from the largest segment's, and the highest from the lowest.

An interval combines the intervals of the two rates, by the method of variance estimates recovery
(MOVER: Zou and Donner), which suits small counts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._evaluation.intervals.rates import RatesBySet
from rarecast._evaluation.results import Disparity
from rarecast._metrics.scores import Scored

Measure = Literal["difference", "ratio"]
_MEASURES: tuple[Measure, ...] = ("difference", "ratio")


@dataclass(frozen=True)
class SegmentedRows:
    """One model's entries, with the index of each one's segment."""

    scored: Scored
    segment: Ints

    @classmethod
    def of(cls, scored: Scored, segment: Ints) -> "SegmentedRows":
        """Leave out the entries that have no weight."""
        counted = scored.weights > 0
        return (
            cls(scored, segment) if counted.all() else cls(scored.take(counted), segment[counted])
        )

    def rates(self, count: int, hit: Bools, among: Bools | None = None) -> RatesBySet:
        """Return the share of hits in each segment, among some of the entries or all."""
        if among is None:
            return RatesBySet.of(self.scored, self.segment, count, hit)
        return RatesBySet.of(self.scored.take(among), self.segment[among], count, hit[among])

    def observed_and_expected(self, count: int) -> tuple[RatesBySet, Floats]:
        """Return each segment's event rate, given its probabilities, and its mean probability."""
        rows, segment = self.scored, self.segment
        size, expected = (
            np.bincount(segment, values, count)
            for values in (rows.weights, rows.weights * rows.score)
        )
        return RatesBySet.of(rows, segment, count, rows.event, rows.score), expected / size


def disparities(
    model: str,
    names: Sequence[str],
    reference: int,
    decisions: SegmentedRows | None,
    probabilities: SegmentedRows | None,
    confidence: float,
    *,
    has_true_negatives: bool = True,
) -> list[Disparity]:
    """Compare the segments on each rate that is known. A decision is a score of 1 or 0."""
    count, by_metric = len(names), {}
    if decisions:
        event, flagged = decisions.scored.event, decisions.scored.score > 0
        if has_true_negatives:
            by_metric["flag_rate"] = _ScaledRates(decisions.rates(count, flagged))
            by_metric["false_positive_rate"] = _ScaledRates(decisions.rates(count, flagged, ~event))
        by_metric["false_negative_rate"] = _ScaledRates(decisions.rates(count, ~flagged, event))
        by_metric["recall"] = _ScaledRates(decisions.rates(count, flagged, event))
        by_metric["precision"] = _ScaledRates(decisions.rates(count, event, flagged))
    if probabilities:
        observed, expected = probabilities.observed_and_expected(count)
        by_metric["observed_over_expected"] = _ScaledRates(
            observed, np.where(expected > 0, expected, np.nan)
        )
    return [
        Disparity(
            model, metric, measure, scope, names[segment], names[other], *map(_finite, figures)
        )
        for metric, rates in by_metric.items()
        for measure in _MEASURES
        for scope, segment, other, *figures in (
            *_extremes(rates, measure, confidence),
            *_against_reference(rates, reference, measure, confidence),
        )
    ]


@dataclass(frozen=True)
class _ScaledRates:
    """A rate in each segment, over a scale that is taken as known."""

    rates: RatesBySet
    scale: Floats | float = 1.0

    @property
    def value(self) -> Floats:
        return self.rates.rate / self.scale

    @np.errstate(divide="ignore", invalid="ignore")
    def estimate(self, measure: Measure, segment: Ints, other: Ints) -> Floats:
        first, second = self.value[segment], self.value[other]
        return first - second if measure == "difference" else first / second

    @np.errstate(divide="ignore", invalid="ignore")
    def lower(self, measure: Measure, segment: Ints, other: Ints, tail: float) -> Floats:
        """Return lower bounds for pairs of segments."""
        low, high = (bound / self.scale for bound in self.rates.jeffreys(tail))
        first, second = self.value[segment], self.value[other]
        down, up = first - low[segment], high[other] - second
        correlation = self.rates.correlation
        shared = 0.0 if correlation is None else correlation[segment, other] * down * up
        if measure == "difference":
            return np.asarray(first - second - np.sqrt((down**2 + up**2 - 2 * shared).clip(0)))
        # The smaller root r of (first - r second)² = down² + r² up² - 2 r shared.
        a, b, c = second**2 - up**2, first * second - shared, first**2 - down**2
        bound = c / (b + np.sqrt((b**2 - a * c).clip(0)))
        return np.where(c == 0, 0 * up, bound)

    @np.errstate(divide="ignore")
    def upper(self, measure: Measure, segment: Ints, other: Ints, tail: float) -> Floats:
        """Return upper bounds, which are the lower bounds of the pairs reversed."""
        reverse = self.lower(measure, other, segment, tail)
        return -reverse if measure == "difference" else 1 / reverse


_Row = tuple[Literal["extremes", "segment"], int, int, float, float, float]


def _against_reference(
    rates: _ScaledRates, reference: int, measure: Measure, confidence: float
) -> Iterator[_Row]:
    compared = np.delete(np.arange(len(rates.value)), reference)
    other, tail = np.full(len(compared), reference), (1 - confidence) / 2
    estimate = rates.estimate(measure, compared, other)
    lower, upper = (bound(measure, compared, other, tail) for bound in (rates.lower, rates.upper))
    for k, segment in enumerate(compared):
        yield "segment", int(segment), reference, estimate[k], lower[k], upper[k]


def _extremes(rates: _ScaledRates, measure: Measure, confidence: float) -> Iterator[_Row]:
    """Yield the highest minus the lowest, or the lowest over the highest.

    Chance alone makes some pair differ. So the bound nearer to equality is simultaneous
    (Bonferroni) over the pairs that could be the true extremes. The other bound needs no
    adjustment, as it holds whenever the bound of the true extremes does.
    """
    known = np.flatnonzero(np.isfinite(rates.value))
    if len(known) < 2:
        return
    order = known[np.argsort(rates.value[known], kind="stable")]
    high, low = (known[indices] for indices in np.nonzero(~np.eye(len(known), dtype=np.bool_)))
    alpha = 1 - confidence
    is_above = rates.lower("difference", high, low, alpha / len(high)) > 0
    possible = ~np.isin(high, low[is_above]) & ~np.isin(low, high[is_above])
    strict = alpha / max(int(possible.sum()), 2)
    if measure == "difference":
        pair = order[-1:], order[:1]
        lower = rates.lower(measure, high, low, strict).max(initial=0)
        upper = rates.upper(measure, high, low, alpha / 2).max()
    else:
        pair = order[:1], order[-1:]
        lower = rates.lower(measure, low, high, alpha / 2).min()
        upper = rates.upper(measure, low, high, strict).min(initial=1)
    yield "extremes", pair[0][0], pair[1][0], rates.estimate(measure, *pair)[0], lower, upper


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
