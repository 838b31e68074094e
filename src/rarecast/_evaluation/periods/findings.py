"""The findings of a back-test: the checks that failed, and in which periods."""

from collections.abc import Sequence

from rarecast._core.finding import Finding
from rarecast._core.text import percentage
from rarecast._evaluation.periods.frame import period_name
from rarecast._evaluation.results import Check, Estimate, Timeline
from rarecast._findings.monitoring import (
    PERIODS_MISCALIBRATED,
    PERIODS_MISS_FLOOR,
    PERIODS_QUEUE_WEAKER,
    PERIODS_RANK_WORSE,
)
from rarecast._findings.wording import Wording

_MAX_NAMED = 4
# For each check: its finding, and the figures that show the fault.
_FAULTS: dict[Check, tuple[Wording, dict[str, str]]] = {
    "ranking": (PERIODS_RANK_WORSE, {"roc_auc": "ROC AUC"}),
    "level": (
        PERIODS_MISCALIBRATED,
        {"mean_probability": "mean probability", "event_rate": "event rate"},
    ),
    "floor": (
        PERIODS_MISS_FLOOR,
        {"precision": "precision", "recall": "recall", "specificity": "specificity"},
    ),
    "queue": (PERIODS_QUEUE_WEAKER, {"precision": "precision", "recall": "recall"}),
}


def fault_findings(timeline: Timeline, overall: Sequence[Estimate]) -> list[Finding]:
    """Give one warning for each check that failed, in any period or in all together."""
    findings = []
    for check, (entry, titles) in _FAULTS.items():
        failed = [period for period in timeline.periods if check in period.faults]
        places = [
            f"in the period from {period_name(timeline, period)} "
            f"({_figures(period.estimates, titles)})"
            for period in failed[:_MAX_NAMED]
        ]
        if len(failed) > _MAX_NAMED:
            places.append(f"in {len(failed) - _MAX_NAMED:,} more")
        if check in timeline.faults:
            places.append(f"over all the periods ({_figures(overall, titles)})")
        if places:
            findings.append(entry(places="; ".join(places)))
    return findings


def _figures(estimates: Sequence[Estimate], titles: dict[str, str]) -> str:
    values = {estimate.metric: estimate.estimate for estimate in estimates}
    return ", ".join(
        f"{title} {f'{value:.3f}' if metric == 'roc_auc' else percentage(value)}"
        for metric, title in titles.items()
        if (value := values.get(metric)) is not None
    )
