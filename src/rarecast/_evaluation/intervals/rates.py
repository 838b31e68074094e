"""One rate in each of several sets of rows, with the binomial trials that give its variance."""

from dataclasses import dataclass

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._evaluation.intervals.design import renumber_groups
from rarecast._metrics.scores import Scored


@dataclass(frozen=True)
class RatesBySet:
    """The weighted share of hits in each set. It is NaN where a set has no rows."""

    rate: Floats
    trials: Floats  # effective, given the weights and groups (Korn and Graubard)
    units: Floats  # the groups in each set; infinite for independent rows
    design_effect: Floats  # the factor by which the groups raise the variance, at least 1
    correlation: Floats | None  # between the sets' errors, where groups can span sets

    @classmethod
    @np.errstate(divide="ignore", invalid="ignore")
    def of(
        cls, rows: Scored, index: Ints, count: int, hit: Bools, shape: Floats | None = None
    ) -> "RatesBySet":
        """Tally entries, each in the set that ``index`` gives.

        With ``shape``, the variance is that of the hits about a multiple of ``shape``, as for the
        ratio of observed to expected events.
        """
        weight, squared = rows.weights, rows.squared_weights

        def total(values: Floats) -> Floats:
            return np.bincount(index, values, count).astype(np.float64, copy=False)

        size, hits = total(weight), total(weight * hit)
        rate = (hits / size).clip(0, 1)
        fitted = rate[index] if shape is None else shape * (hits / total(weight * shape))[index]
        residual = np.nan_to_num(hit - fitted)
        squares = total(squared * residual**2)
        varies = (rate > 0) & (rate < 1) & (squares > 0)
        trials = np.where(varies, rate * (1 - rate) * size**2 / squares, size**2 / total(squared))
        group = renumber_groups(rows.group)
        if group is None or not len(group):
            return cls(rate, trials, np.full(count, np.inf), np.ones(count), None)

        from scipy.sparse import csr_array

        def by_group(values: Floats) -> csr_array:
            return csr_array((values, (index, group)), (count, int(group.max()) + 1))

        errors, sizes = by_group(weight * residual), by_group(weight)
        covariance = (errors @ errors.T).toarray()
        variance, units = covariance.diagonal(), np.diff(sizes.indptr).astype(np.float64)
        # Where one outcome never occurred, all the rows of a group are taken to be alike.
        effect = np.where(
            varies & (units > 1),
            variance / squares * units / (units - 1),
            (sizes**2).sum(axis=1) / total(squared),
        )
        effect = np.nan_to_num(effect, nan=1.0).clip(1)
        correlation = np.nan_to_num(covariance / np.sqrt(np.outer(variance, variance)))
        return cls(rate, trials / effect, units, effect, correlation.clip(-1, 1))

    def trials_at(self, tail: float) -> Floats:
        """Return the trials, lowered for a variance from few groups. One group gives NaN."""
        from scipy.special import ndtri, stdtrit

        return np.asarray(self.trials * (ndtri(tail) / stdtrit(self.units - 1, tail)) ** 2)

    def jeffreys(self, tail: float) -> tuple[Floats, Floats]:
        """Return Jeffreys' bounds, each of which fails with about this probability."""
        from scipy.special import betaincinv

        trials = self.trials_at(tail)
        hits, misses = self.rate * trials + 0.5, (1 - self.rate) * trials + 0.5
        lower, upper = betaincinv(hits, misses, tail), betaincinv(hits, misses, 1 - tail)
        return np.minimum(lower, self.rate), np.maximum(upper, self.rate)
