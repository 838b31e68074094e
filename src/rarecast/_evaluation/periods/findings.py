"""The findings of a back-test: the checks that failed, and in which periods."""

from collections.abc import Sequence

from rarecast._core.finding import Finding
from rarecast._core.text import percentage
from rarecast._evaluation.periods.frame import period_name
from rarecast._evaluation.results import Check, Estimate, Timeline

_MAX_NAMED = 4
# For each check: the code, what is wrong, the figures that show it, and the remedy.
_FAULTS: dict[Check, tuple[str, str, dict[str, str], str]] = {
    "ranking": (
        "ranking-decayed",
        "The model told events from the rest less well than in its training",
        {"roc_auc": "ROC AUC"},
        "Look for a change in the columns or the labels at that time. If later periods recover, "
        "training more often would shorten such a spell.",
    ),
    "level": (
        "calibration-drift",
        "The probabilities did not match the event rate",
        {"mean_probability": "mean probability", "event_rate": "event rate"},
        "The event rate moves between trainings. Train or retune more often; and if the latest "
        "labels are not complete yet, give label_delay (--label-delay).",
    ),
    "floor": (
        "promise-broken",
        "The promised floor was missed",
        {"precision": "precision", "recall": "recall", "specificity": "specificity"},
        "Ask for a floor with more room than you need, or retune more often.",
    ),
    "queue": (
        "queue-weakened",
        "The queue's precision and recall were both lower than in training",
        {"precision": "precision", "recall": "recall"},
        "Look for a new kind of event at that time, which the model had not yet seen.",
    ),
}


def fault_findings(timeline: Timeline, overall: Sequence[Estimate]) -> list[Finding]:
    """Give one warning for each check that failed, in any period or in all together."""
    findings = []
    for check, (code, fault, titles, remedy) in _FAULTS.items():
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
            message = f"{fault}, by more than chance explains, {'; '.join(places)}. {remedy}"
            findings.append(Finding(code, "warning", message))
    return findings


def _figures(estimates: Sequence[Estimate], titles: dict[str, str]) -> str:
    values = {each.metric: each.estimate for each in estimates}
    return ", ".join(
        f"{title} {f'{value:.3f}' if metric == 'roc_auc' else percentage(value)}"
        for metric, title in titles.items()
        if (value := values.get(metric)) is not None
    )
