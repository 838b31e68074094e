"""Changes in the share of rows flagged and in the mean probability, which need no labels."""

from collections.abc import Iterator, Sequence

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._drift.findings import describe_change
from rarecast._drift.reference import ScoreSummary, against_all
from rarecast._drift.statistics import find_change
from rarecast._evaluation.results import ChangeKind, DetectedChange
from rarecast._model.model import FrozenModel
from rarecast._monitoring.change_points import find_stretches, runs, share_contrast
from rarecast._monitoring.tally import PeriodSummary

_QUANTITIES: dict[ChangeKind, str] = {
    "alerts": "the share of rows flagged",
    "scores": "the mean probability",
}


def check_scores(
    model: FrozenModel, period_summaries: Sequence[PeriodSummary | None]
) -> list[DetectedChange]:
    """Compare with training, or with the first period if the model keeps no training scores."""
    kinds: Sequence[ChangeKind] = ["scores"] if model.decision.is_tallied else ["alerts", "scores"]
    summaries = model.reference.scores if model.reference else ()
    return [change for kind in kinds for change in _changes(kind, summaries, period_summaries)]


def _changes(
    kind: ChangeKind,
    summaries: Sequence[ScoreSummary],
    period_summaries: Sequence[PeriodSummary | None],
) -> Iterator[DetectedChange]:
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
        np.array([rate * rows, rows]), periods, testable, share_contrast, tests=2
    )
    moves = {
        stretch.last: against_all(
            find_change(*old, _rate(stretch.sums), stretch.sums[1]) for old in trained
        )
        for stretch in segmentation.stretches
    }
    for run in runs(
        [stretch for stretch in segmentation.departures(share_contrast) if moves[stretch.last]],
        testable,
    ):
        move = moves[run.last]
        assert move is not None
        detail = describe_change(move, _QUANTITIES[kind])
        yield DetectedChange(kind, run.first, run.last, run.is_latest, "watch", detail)


def _sums(kind: ChangeKind, summary: PeriodSummary | None) -> tuple[float, float]:
    """Return a period's total and its rows, both scaled to its effective sample size."""
    if summary is None:
        return 0.0, 0.0
    sums = summary.sums
    total = sums.flagged.weight if kind == "alerts" else sums.everything.mean
    return total / sums.everything.weight * sums.effective_rows, sums.effective_rows


def _rate(sums: Floats) -> float:
    return float(sums[0] / sums[1])
