"""The findings of an evaluation: problems with the sample, and with each model's scores."""

from collections.abc import Iterator, Mapping
from math import exp, log

import numpy as np

from rarecast._core.arrays import Bools
from rarecast._core.finding import Finding
from rarecast._core.label import Classes
from rarecast._core.text import percentage, plural
from rarecast._evaluation.intervals.design import SamplingDesign
from rarecast._evaluation.results import Estimate, Subject
from rarecast._findings.evaluation import (
    ACCURACY_NO_BETTER,
    CERTAIN_AND_WRONG,
    FEW_GROUPS,
    HARD_LABELS,
    NOT_PROBABILITIES,
    NOTHING_FLAGGED,
    ONE_CLASS,
    RANKS_BACKWARDS,
    SLOPE_OFF,
    TOO_FEW_EVENTS,
    TOO_HIGH,
    TOO_LOW,
    WORSE_THAN_EVENT_RATE,
)
from rarecast._metrics.probability import only_zero_and_one, why_not_probabilities
from rarecast._metrics.scores import Scored
from rarecast._metrics.tolerances import BASE_RATE, judge_slope

Estimates = Mapping[str, Estimate]

FEW_EVENTS = 50
_FEW_GROUPS = 20
_LOSS_RATIO = 1.01  # on enough rows any excess of log loss is significant, so it must be this large


def group_findings(design: SamplingDesign) -> list[Finding]:
    """Warn where there are too few groups to estimate a variance."""
    if design.group is None or (groups := int(design.group.max()) + 1) >= _FEW_GROUPS:
        return []
    return [FEW_GROUPS(groups=plural(groups, "group"), is_one=groups == 1)]


def sample_findings(design: SamplingDesign, event: Bools, classes: Classes | None) -> list[Finding]:
    """Warn of too few groups, events or non-events, which limit the evaluation of any model."""
    findings = group_findings(design)
    size, kind = min(
        (design.independent_rows(event), "event"), (design.independent_rows(~event), "non-event")
    )
    if not size:
        label = (
            f' ("{classes.positive if kind == "event" else classes.negative}")' if classes else ""
        )
        findings.append(ONE_CLASS(kind=kind, label=label))
    elif round(size) < FEW_EVENTS:
        among = event if kind == "event" else ~event
        rows = int(among.sum() if design.count is None else design.count[among].sum())
        counted = plural(rows, kind) if rows > round(size) else None
        findings.append(TOO_FEW_EVENTS(independent=plural(round(size), kind), counted=counted))
    return findings


def classifier_findings(
    estimates: Estimates, scored: Scored, classes: Classes | None, subject: Subject
) -> list[Finding]:
    """Diagnose one model."""
    is_ours = subject != "predictions"
    findings = (
        *_kind_of_scores(scored),
        *_decisions(estimates),
        *backwards_findings(estimates["roc_auc"], classes, is_ours),
        *_base_rate(estimates, is_ours),
        *_slope(estimates["calibration_slope"], is_ours),
        *_loss(estimates, is_ours),
    )
    return list(findings)


def _kind_of_scores(scored: Scored) -> Iterator[Finding]:
    if only_zero_and_one(scored.score):
        yield HARD_LABELS()
    elif reason := why_not_probabilities(scored.score):
        yield NOT_PROBABILITIES(reason=reason)
    elif len(wrong := np.flatnonzero(scored.score == ~scored.event)):
        yield CERTAIN_AND_WRONG(rows=plural(scored.take(wrong).rows, "row"))


def _decisions(estimates: Estimates) -> Iterator[Finding]:
    accuracy, rate = estimates["accuracy"].estimate, estimates["event_rate"].estimate or 0
    if accuracy is not None and 0 < rate < 1 and accuracy <= 1 - rate + 1e-12:
        yield ACCURACY_NO_BETTER(accuracy=accuracy, baseline=1 - rate)
    if rate and estimates["flag_rate"].estimate == 0:
        yield NOTHING_FLAGGED()


def backwards_findings(
    auc: Estimate | None, classes: Classes | None, is_ours: bool
) -> list[Finding]:
    """Warn of a ranking that is clearly worse than guessing."""
    if auc is None or auc.upper is None or not auc.upper < 0.5:
        return []
    event = f'"{classes.positive}"' if classes else "the event"
    return [RANKS_BACKWARDS(auc=auc.estimate, event=event, is_ours=is_ours)]


def _base_rate(estimates: Estimates, is_ours: bool) -> Iterator[Finding]:
    shift = estimates["calibration_intercept"]
    mean, rate = estimates["mean_probability"].estimate, estimates["event_rate"].estimate
    if shift.estimate is None or BASE_RATE.judge(*shift.bounded) != "no" or not (mean and rate):
        return
    values = {"mean": percentage(mean), "rate": percentage(rate), "is_ours": is_ours}
    yield TOO_HIGH(**values, keep_rate=exp(shift.estimate)) if mean > rate else TOO_LOW(**values)


def _slope(slope: Estimate, is_ours: bool) -> Iterator[Finding]:
    if slope.estimate is None or slope.estimate <= 0:
        return  # an inverted ranking has its own finding
    if judge_slope(*slope.bounded) == "no":
        yield SLOPE_OFF(slope=slope.estimate, is_steep=slope.estimate > 1, is_ours=is_ours)


def _loss(estimates: Estimates, is_ours: bool) -> Iterator[Finding]:
    rate = estimates["event_rate"].estimate or 0
    if not 0 < rate < 1:
        return
    entropy = -rate * log(rate) - (1 - rate) * log(1 - rate)
    for metric, title, constant in (
        ("log_loss", "log loss", entropy),
        ("brier", "Brier score", rate * (1 - rate)),
    ):
        loss = estimates[metric].estimate
        if loss is not None and loss > _LOSS_RATIO * constant:
            yield WORSE_THAN_EVENT_RATE(title=title, loss=loss, constant=constant, is_ours=is_ours)
            return
