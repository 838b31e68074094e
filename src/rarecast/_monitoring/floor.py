"""The periods in which a model's promised floor was missed, or is expected to be."""

from collections.abc import Iterator, Mapping, Sequence, Set
from statistics import NormalDist

import numpy as np

from rarecast._evaluation.flags import Flags
from rarecast._evaluation.periods.checks import floor_is_broken
from rarecast._evaluation.results import DetectedChange, Period
from rarecast._monitoring.change_points import (
    EXACTLY_KNOWN,
    Stretch,
    find_stretches,
    runs,
    share_contrast,
)
from rarecast._thresholds.decisions import Decision
from rarecast._thresholds.floors import Floor

_CELLS = {"min_precision": ("tp", "fp"), "min_recall": ("tp", "fn"), "max_fpr": ("tn", "fp")}


def check_floor(
    decision: Decision, count: int, flags: Mapping[int, Flags]
) -> Iterator[DetectedChange]:
    """Find where the rate changes, and give each stretch the exact test of `evaluate`."""
    if decision.promise is None or not flags:
        return
    floor, periods = Floor.of(decision.promise), np.zeros((count, 4))
    for index, period_flags in flags.items():
        periods[index] = _sums(floor.name, period_flags)
    testable, promised = periods[:, 1] > 0, np.array([floor.bound, 1, 0, 0]) * EXACTLY_KNOWN
    segmentation = find_stretches(
        promised, periods, testable, lambda a, b: share_contrast(a[:, :2], b[:, :2])
    )
    alpha = NormalDist().cdf(-np.sqrt(2 * segmentation.critical))

    def is_broken(stretch: Stretch) -> bool:
        within = [
            period_flags
            for index, period_flags in flags.items()
            if stretch.first <= index <= stretch.last
        ]
        return bool(floor_is_broken(decision, Flags.concatenate(within), alpha))

    for run in runs(list(filter(is_broken, segmentation.stretches)), testable):
        detail = _detail(floor, run.sums[2] / run.sums[3])
        yield DetectedChange("floor", run.first, run.last, run.is_latest, "retune", detail)


def check_expected_floor(
    decision: Decision, periods: Sequence[Period], unknown: Set[int]
) -> Iterator[DetectedChange]:
    """Among the ``unknown`` periods, find those whose whole expected interval misses the floor."""
    if decision.promise is None:
        return
    floor, stretches = Floor.of(decision.promise), []
    latest = max(index for index, period in enumerate(periods) if period.rows)
    for index in sorted(unknown):
        estimates = {estimate.metric: estimate for estimate in periods[index].estimates}
        successes, failures = (estimates[cell].estimate or 0 for cell in _CELLS[floor.name])
        if floor.name == "max_fpr":
            best = 1 - (estimates["fp"].lower or 0) / (successes + failures)
        else:
            best = estimates[floor.metric].upper or 1
        if best < floor.bound:
            sums = np.array([successes, successes + failures])
            stretches.append(Stretch(index, index, sums, index == latest))
    for run in runs(stretches, np.array([period.rows > 0 for period in periods])):
        detail = _detail(floor, run.sums[0] / run.sums[1])
        yield DetectedChange("expected floor", run.first, run.last, run.is_latest, "watch", detail)


def _detail(floor: Floor, rate: float) -> str:
    return f"the {floor.title} was {floor.shown(rate)}, and the promise is {floor.rule}"


def _sums(floor: str, flags: Flags) -> tuple[float, float, float, float]:
    """Return the successes and the trials: as effective counts, and then as weights."""
    cases, flagged = flags.cases, flags.cases.score > 0
    trial = {"min_precision": flagged, "min_recall": cases.event, "max_fpr": ~cases.event}[floor]
    if not (trials := float(cases.weights @ trial)):
        return 0.0, 0.0, 0.0, 0.0
    successes = float(cases.weights @ (trial & (flagged == cases.event)))
    row_weight = float(cases.squared_weights @ trial) / trials
    return successes / row_weight, trials / row_weight, successes, trials
