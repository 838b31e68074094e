"""Whether a model does in each period what its training report says, beyond chance.

The tests share one alpha (Bonferroni), so more periods give no more false alarms.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from rarecast._evaluation.classification import estimate_metrics
from rarecast._evaluation.flags import Flags
from rarecast._evaluation.model_checks import is_large_decay
from rarecast._evaluation.results import Check, Estimate
from rarecast._metrics.scores import Scored
from rarecast._thresholds.decisions import Decision
from rarecast._thresholds.floors import Floor
from rarecast._thresholds.proportions import Proportion

_FALSE_ALARM_RATE = 0.05
_TESTS_A_PERIOD = 4  # one-sided: the ranking, the base rate twice, and the floor or the queue
_MIN_CLASS_ROWS = 10  # below this, the variance of ROC AUC is too poorly estimated to test with
_LARGE_RATIO = 1.1  # on enough rows any change is significant, so it must also be this large
_EXPECTED = ("roc_auc", "event_rate", "precision", "recall")
_Z_OF_REPORTS = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Expectation:
    """What a model should do on new rows: its training report's estimates, and its decision."""

    estimates: Mapping[str, Estimate]
    decision: Decision

    @classmethod
    def overall(cls, parts: Sequence["Expectation"], weights: Sequence[int]) -> "Expectation":
        """Average several models' estimates, and take the weakest of their promises.

        The bounds are averaged too, since models trained on much the same rows err together.
        """

        def average(metric: str) -> Estimate:
            estimates = [part.estimates[metric] for part in parts]
            values = np.array([(e.estimate, e.lower, e.upper) for e in estimates], float)
            means = np.average(values, axis=0, weights=weights).tolist()
            estimate, lower, upper = (None if math.isnan(mean) else mean for mean in means)
            return Estimate("model", metric, estimate, lower, upper)

        def strength(decision: Decision) -> float:
            return Floor.of(decision.promise).bound if decision.promise else -1.0

        weakest = min((part.decision for part in parts), key=strength)
        return cls({metric: average(metric) for metric in _EXPECTED}, weakest)


def significance(periods: int) -> float:
    """Return the alpha of each test, where the periods are tested singly and together."""
    return _FALSE_ALARM_RATE / (_TESTS_A_PERIOD * (periods + 1))


def check_period(
    expected: Expectation, scored: Scored, flags: Flags, alpha: float
) -> dict[Check, bool]:
    """Say whether each check finds a fault. A check that has too few rows is left out."""
    confidence, z = 1 - 2 * alpha, NormalDist().inv_cdf(1 - alpha)
    now = estimate_metrics(scored, ("roc_auc", "event_rate", "mean_probability"), confidence)
    before, faults = expected.estimates, dict[Check, bool | None]()
    if min(scored.events, scored.rows - scored.events) >= _MIN_CLASS_ROWS:
        faults["ranking"] = _ranking_fell(before["roc_auc"], now["roc_auc"], z)
    faults["level"] = _base_rate_is_off(before["event_rate"], now, z)
    if expected.decision.promise:
        faults["floor"] = floor_is_broken(expected.decision, flags, alpha)
    elif expected.decision.competes:
        faults["queue"] = _queue_weakened(
            before, flags.estimates(("precision", "recall"), confidence), z
        )
    return {check: fault for check, fault in faults.items() if fault is not None}


def _ranking_fell(before: Estimate, now: Estimate, z: float) -> bool | None:
    fell = _is_lower(before, now, z)
    return fell and is_large_decay(before, now)


def _queue_weakened(
    before: Mapping[str, Estimate], now: Sequence[Estimate], z: float
) -> bool | None:
    """Require both rates to fall: a change in the number of events alone moves them apart."""
    fell = [_is_lower(before[rate.metric], rate, z) for rate in now]
    if None in fell:
        return None
    return all(fell) and all(
        (rate.estimate or 0) * _LARGE_RATIO < (before[rate.metric].estimate or 0) for rate in now
    )


def _is_lower(before: Estimate, now: Estimate, z: float) -> bool | None:
    """Test a fall by the two intervals (Newcombe). ``now``'s interval is at the test's alpha."""
    if before.estimate is None or before.lower is None or now.estimate is None or now.upper is None:
        return None
    earlier_margin = (before.estimate - before.lower) * z / _Z_OF_REPORTS
    return before.estimate - now.estimate > math.hypot(earlier_margin, now.upper - now.estimate)


def _base_rate_is_off(fitted_on: Estimate, now: Mapping[str, Estimate], z: float) -> bool | None:
    """Test the mean probability against the event rate, allowing for the calibration's error."""
    mean, rate = now["mean_probability"].estimate, now["event_rate"]
    if not mean or rate.estimate is None or rate.lower is None or not rate.upper:
        return None
    if not (fitted_on.lower and fitted_on.upper):
        return None
    of_calibration = math.log(fitted_on.upper / fitted_on.lower) / 2 * z / _Z_OF_REPORTS
    if not rate.estimate:
        return math.log(mean / rate.upper) > of_calibration
    bound = rate.upper if mean > rate.estimate else max(rate.lower, 1e-300)
    margin = math.hypot(math.log(bound / rate.estimate), of_calibration)
    return abs(math.log(mean / rate.estimate)) > max(margin, math.log(_LARGE_RATIO))


def floor_is_broken(decision: Decision, flags: Flags, alpha: float) -> bool | None:
    """Test the promised floor. None means that no row counts towards it."""
    assert decision.promise is not None
    floor = Floor.of(decision.promise)
    measured = Proportion.of_decisions(floor.name, flags.cases, decision.design_effects)
    return None if measured is None else floor.is_missed(*measured, alpha)
