"""The periods in which a model's promised floor was missed, or is expected to be."""

from collections.abc import Mapping, Sequence, Set
from functools import partial
from statistics import NormalDist

import numpy as np

from rarecast._evaluation.flags import Flags
from rarecast._evaluation.periods.checks import floor_is_broken
from rarecast._evaluation.results import Estimate, Period, Remedy
from rarecast._metrics.tolerances import LARGE_FLOOR_MISS
from rarecast._monitoring.causes import Diagnosis
from rarecast._monitoring.change_points import (
    EXACTLY_KNOWN,
    Stretch,
    find_stretches,
    share_contrast,
)
from rarecast._thresholds.decisions import Decision
from rarecast._thresholds.floors import Floor
from rarecast._thresholds.rules import Rule

_CELLS = {"min_precision": ("tp", "fp"), "min_recall": ("tp", "fn"), "max_fpr": ("tn", "fp")}
_MATERIAL_STEP = LARGE_FLOOR_MISS / 2  # a further miss of this share of the floor is a new change


def floor_miss(promise: Rule, flags: Flags, confidence: float) -> Estimate:
    """Return the share of the floor by which it was missed, which is negative if it was met."""
    floor = Floor.of(promise)
    [rate] = flags.estimates([floor.metric], confidence)
    values = (
        None if x is None else _miss(floor, x) for x in (rate.estimate, rate.upper, rate.lower)
    )
    return Estimate("model", "floor_miss", next(values), next(values), next(values))


def check_floor(
    decision: Decision, count: int, flags: Mapping[int, Flags], diagnosis: Diagnosis
) -> None:
    """Find where the rate changes, and give each stretch the exact test of `evaluate`."""
    if decision.promise is None or not flags:
        return
    floor, periods = Floor.of(decision.promise), np.zeros((count, 4))
    for index, period_flags in flags.items():
        periods[index] = _sums(floor.name, period_flags)
    testable, promised = periods[:, 1] > 0, np.array([floor.bound, 1, 0, 0]) * EXACTLY_KNOWN
    segmentation = find_stretches(
        promised,
        periods,
        testable,
        lambda a, b: share_contrast(a[:, :2], b[:, :2]),
        landmarks=diagnosis.landmarks("floor"),
    )
    alpha = NormalDist().cdf(-np.sqrt(2 * segmentation.critical))
    faults = {
        stretch: _miss(floor, _rate(stretch)) / _MATERIAL_STEP
        for stretch in segmentation.stretches
        if floor_is_broken(decision, Flags.concatenate([flags[i] for i in stretch.periods]), alpha)
    }
    diagnosis.add("floor", faults, testable, partial(_describe, floor, "retune"))


def check_expected_floor(
    decision: Decision, periods: Sequence[Period], unknown: Set[int], diagnosis: Diagnosis
) -> None:
    """Among the ``unknown`` periods, find those whose whole expected interval misses the floor."""
    if decision.promise is None:
        return
    floor, faults = Floor.of(decision.promise), {}
    for index in sorted(unknown):
        estimates = {estimate.metric: estimate for estimate in periods[index].estimates}
        successes, failures = (estimates[cell].estimate or 0 for cell in _CELLS[floor.name])
        if floor.name == "max_fpr":
            best = 1 - (estimates["fp"].lower or 0) / (successes + failures)
        else:
            best = estimates[floor.metric].upper or 1
        if best < floor.bound:
            faults[Stretch((index,), np.array([successes, successes + failures]))] = 1.0
    has_rows = np.array([period.rows > 0 for period in periods])
    diagnosis.add("expected floor", faults, has_rows, partial(_describe, floor, "watch"))


def _miss(floor: Floor, rate: float) -> float:
    """Return a shortfall as a share of the value in the rule, which for max_fpr is the cap."""
    return (floor.bound - rate) / max(floor.rule.value, 1e-12)


def _rate(stretch: Stretch) -> float:
    return float(stretch.sums[-2] / stretch.sums[-1])


def _describe(floor: Floor, remedy: Remedy, run: Stretch) -> tuple[Remedy, str]:
    rate = floor.shown(_rate(run))
    return remedy, f"the {floor.title} was {rate}, and the promise is {floor.rule}"


def _sums(floor: str, flags: Flags) -> tuple[float, float, float, float]:
    """Return the successes and the trials: as effective counts, and then as weights."""
    cases, flagged = flags.cases, flags.cases.score > 0
    trial = {"min_precision": flagged, "min_recall": cases.event, "max_fpr": ~cases.event}[floor]
    if not (trials := float(cases.weights @ trial)):
        return 0.0, 0.0, 0.0, 0.0
    successes = float(cases.weights @ (trial & (flagged == cases.event)))
    row_weight = float(cases.squared_weights @ trial) / trials
    return successes / row_weight, trials / row_weight, successes, trials
