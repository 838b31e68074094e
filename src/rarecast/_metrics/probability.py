"""The metrics that need the scores to be probabilities: losses and calibration."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rarecast._core.arrays import Floats, Ints
from rarecast._core.odds import logit, sigmoid
from rarecast._metrics.logistic import fit_logistic
from rarecast._metrics.ranking import RankBins, isotonic
from rarecast._metrics.scores import Scored
from rarecast._metrics.statistic import Quantiles, Statistic, Undefined, mean

_MIN_PROBABILITY = float(np.finfo(np.float64).eps)
_CERTAIN_LOG_ODDS = 750.0  # beyond the log-odds of any probability that is not 0 or 1
_SEPARATED = "the probabilities separate the classes completely"
DECILES = np.arange(1, 10) / 10


@dataclass(frozen=True)
class Coefficient(Statistic):
    """A logistic regression coefficient, with its entry in the inverse information matrix."""

    inverse_information: float


class ProbabilityMetrics:
    """The probability metrics of ranked entries. Each metric is the method of the same name."""

    def __init__(self, ranked: Scored, bins: RankBins) -> None:
        self._probability, self._event, self._weight = ranked.score, ranked.event, ranked.weights
        self._bins = bins

    def statistic(self, metric: str) -> Statistic:
        """Compute a metric by name."""
        statistic: Statistic = getattr(self, metric)()
        return statistic

    def event_rate(self) -> Statistic:
        """Return mean(y)."""
        return mean(self._event.astype(np.float64), self._weight)

    def mean_probability(self) -> Statistic:
        """Return mean(p)."""
        return mean(self._probability, self._weight)

    def log_loss(self) -> Statistic:
        """Return -mean(log of the probability given to the true class), clipped at eps."""
        of_true_class = np.where(self._event, self._probability, 1 - self._probability)
        return mean(-np.log(of_true_class.clip(_MIN_PROBABILITY)), self._weight)

    def brier(self) -> Statistic:
        """Return mean((y - p)²)."""
        return mean(self.residuals() ** 2, self._weight)

    def uncertainty(self) -> Statistic:
        """Return r(1 - r) for the event rate r."""
        rate = self.event_rate()
        return rate.transform(rate.value * (1 - rate.value), 1 - 2 * rate.value)

    def brier_skill(self) -> Statistic:
        """Return 1 - brier / uncertainty."""
        self._bins.class_totals()  # raises Undefined unless both classes are present
        ratio = self.brier().divided_by(self.uncertainty())
        return ratio.transform(1 - ratio.value, -1)

    def miscalibration(self) -> Statistic:
        """Return the Brier score minus the Brier score after isotonic recalibration."""
        return _not_negative(self.brier().minus(self._recalibrated_brier()))

    def discrimination(self) -> Statistic:
        """Return the uncertainty minus the Brier score after isotonic recalibration."""
        return _not_negative(self.uncertainty().minus(self._recalibrated_brier()))

    def ece(self) -> Statistic:
        """Return the sum, over the deciles of p, of |mean(y - p)| times the decile's share."""
        residuals = self.residuals()
        signs = np.sign(np.bincount(self.decile, self._weight * residuals))
        return mean(signs[self.decile] * residuals, self._weight)

    def calibration_intercept(self) -> Coefficient:
        """Return a in: log-odds of the event = a + logit(p). That shift makes the means agree."""
        _, events = self._bins.class_totals()
        least, most = (
            self._weight @ part for part in (self._probability == 1, self._probability > 0)
        )
        if not least < events * (1 - 1e-12) < events * (1 + 1e-12) < most:
            raise Undefined("too many probabilities are exactly 0 or 1, which no shift can move")
        offset = self._log_odds.clip(-_CERTAIN_LOG_ODDS, _CERTAIN_LOG_ODDS)
        return self._last_coefficient(np.ones((1, len(offset))), offset, self._weight)

    def calibration_slope(self) -> Coefficient:
        """Return b in: log-odds of the event = a + b logit(p)."""
        self._bins.class_totals()  # raises Undefined unless both classes are present
        certain = np.isinf(self._log_odds)
        if (self._probability[certain] != self._event[certain]).any():
            raise Undefined("a probability of exactly 0 or 1 proved wrong")
        # A correct probability of exactly 0 or 1 fits any slope perfectly, so its row is left out.
        log_odds, weight = np.where(certain, 0, self._log_odds), self._weight * ~certain
        events, non_events = log_odds[self._event & ~certain], log_odds[~self._event & ~certain]
        if not (len(events) and len(non_events)):
            raise Undefined(_SEPARATED)
        if events.min() == events.max() == non_events.min() == non_events.max():
            raise Undefined("the probabilities do not vary")
        if events.min() >= non_events.max() or events.max() <= non_events.min():
            raise Undefined(_SEPARATED)
        # With logit(p) as the offset, the fit starts at a slope of 1 and estimates slope - 1.
        columns = np.stack([np.ones(len(log_odds)), log_odds - events.mean()])
        excess = self._last_coefficient(columns, log_odds, weight)
        return Coefficient(1 + excess.value, excess.influence, excess.inverse_information)

    def residuals(self) -> Floats:
        """Return y - p for each entry."""
        return self._event - self._probability

    @cached_property
    def decile(self) -> Ints:
        """The weighted decile of each entry's probability. Tied entries share a decile."""
        edges = Quantiles(self._probability, self._weight, nearly_sorted=True).at(DECILES)
        return edges.searchsorted(self._probability)

    def _recalibrated_brier(self) -> Statistic:
        bins = self._bins
        fit = isotonic(bins.events, bins.events + bins.non_events)
        # The fit minimises this score, so its own derivative adds nothing to the influence.
        return mean(bins.broadcast(fit**2, (1 - fit) ** 2), self._weight)

    @cached_property
    def _log_odds(self) -> Floats:
        return logit(self._probability)

    def _last_coefficient(self, columns: Floats, offset: Floats, weight: Floats) -> Coefficient:
        coefficients = fit_logistic(columns.T, self._event, weight, offset)
        fitted = sigmoid(offset + coefficients @ columns)
        information = (columns * (weight * fitted * (1 - fitted))) @ columns.T
        if information[0, 0] < 1e-14 * weight.sum():
            raise Undefined("the probabilities are too near 0 and 1 to determine it")
        inverse = np.linalg.pinv(information)[-1]
        return Coefficient(
            float(coefficients[-1]),
            lambda: (inverse @ columns) * (self._event - fitted) * (weight > 0),
            float(inverse[-1]),
        )


def _not_negative(statistic: Statistic) -> Statistic:
    """Clip at zero, since rounding can make a difference of equal scores slightly negative."""
    return Statistic(max(statistic.value, 0.0), statistic.influence)


def why_not_probabilities(score: Floats) -> str | None:
    """Say why scores cannot be probabilities, if they cannot."""
    low, high = score.min(), score.max()
    if low >= 0 and high <= 1:
        return None
    return f"the scores run from {low:.10g} to {high:.10g}, so they are not probabilities"


def only_zero_and_one(score: Floats) -> bool:
    """Say whether every score is 0 or 1, as predicted labels are."""
    # Checking the first few scores avoids a full pass in the usual case.
    return all(((part == 0) | (part == 1)).all() for part in (score[:64], score))
