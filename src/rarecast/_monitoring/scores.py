"""Changes in the share of rows flagged and in the mean probability, which need no labels."""

from collections.abc import Sequence
from math import log

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._drift.findings import describe_change
from rarecast._drift.reference import ScoreSummary, against_all
from rarecast._drift.statistics import Change, find_change
from rarecast._evaluation.results import ChangeKind, Remedy
from rarecast._model.model import FrozenModel
from rarecast._monitoring.causes import Diagnosis
from rarecast._monitoring.change_points import Stretch, find_stretches, share_contrast
from rarecast._monitoring.tally import PeriodSummary

_QUANTITIES: dict[ChangeKind, str] = {
    "alerts": "the share of rows flagged",
    "scores": "the mean probability",
}
_MATERIAL_RATIO = 1.5
_STOPPED = 0.05  # of the usual share of rows flagged


def check_scores(
    model: FrozenModel, period_summaries: Sequence[PeriodSummary | None], diagnosis: Diagnosis
) -> None:
    """Compare with training, or with the first period if the model keeps no training scores."""
    kinds: Sequence[ChangeKind] = ["scores"] if model.decision.is_tallied else ["alerts", "scores"]
    summaries = model.reference.scores if model.reference else ()
    for kind in kinds:
        _check(kind, summaries, period_summaries, diagnosis)


def _check(
    kind: ChangeKind,
    summaries: Sequence[ScoreSummary],
    period_summaries: Sequence[PeriodSummary | None],
    diagnosis: Diagnosis,
) -> None:
    periods = np.array([_sums(kind, summary) for summary in period_summaries])
    testable = periods[:, 1] > 0
    first = int(testable.argmax())
    trained = [
        (rate, summary.histogram.rows)
        for summary in summaries
        if (rate := summary.flag_rate if kind == "alerts" else summary.mean) is not None
    ]
    if not trained:
        trained, testable[first] = [(_rate(periods[first]), periods[first, 1])], False
    # After training with weights, the rows may be like the table or like its population.
    rate, rows = min(trained, key=lambda baseline: abs(baseline[0] - _rate(periods[first])))
    segmentation = find_stretches(
        np.array([rate * rows, rows]),
        periods,
        testable,
        share_contrast,
        2,
        diagnosis.landmarks(kind),
    )
    moved = {
        stretch: log(max(_rate(stretch.sums), 1e-12) / max(rate, 1e-12)) / log(_MATERIAL_RATIO)
        for stretch in segmentation.departures(share_contrast)
        if against_all(find_change(*old, _rate(stretch.sums), stretch.sums[1]) for old in trained)
    }

    def describe(run: Stretch) -> tuple[Remedy, str]:
        return "watch", describe_change(Change(rate, _rate(run.sums)), _QUANTITIES[kind])

    if kind == "alerts":
        stopped = [stretch for stretch in moved if _rate(stretch.sums) < _STOPPED * rate]
        diagnosis.add("no alerts", dict.fromkeys(stopped, -1.0), testable, describe)
        moved = {stretch: size for stretch, size in moved.items() if stretch not in stopped}
    diagnosis.add(kind, moved, testable, describe)


def _sums(kind: ChangeKind, summary: PeriodSummary | None) -> tuple[float, float]:
    """Return a period's total and its rows, both scaled to its effective sample size."""
    if summary is None:
        return 0.0, 0.0
    sums = summary.sums
    total = sums.flagged.weight if kind == "alerts" else sums.everything.mean
    return total / sums.everything.weight * sums.effective_rows, sums.effective_rows


def _rate(sums: Floats) -> float:
    return float(sums[0] / sums[1])
