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
from rarecast._metrics.probability import only_zero_and_one, why_not_probabilities
from rarecast._metrics.scores import Scored

Estimates = Mapping[str, Estimate]

FEW_EVENTS = 50
_FEW_GROUPS = 20
# On enough rows any flaw is significant, so a flaw must also be this large to be worth a warning.
LEVEL_RATIO = 1.1
SLOPE_RATIO = 1.25
_LOSS_RATIO = 1.01
# A rarecast model (`is_ours`) is already corrected and calibrated, so its faults have other causes
# and remedies.
_RETUNE = "Retune the model on recent rows whose labels are complete."
_WHY_TOO_HIGH = "Events may have become rarer, or the latest ones may not be labelled yet."


def group_findings(design: SamplingDesign) -> list[Finding]:
    """Warn where there are too few groups to estimate a variance."""
    if design.group is None or (groups := int(design.group.max()) + 1) >= _FEW_GROUPS:
        return []
    effect = "there are no intervals" if groups == 1 else "the intervals are only rough"
    message = (
        f"The rows fall in only {plural(groups, 'group')}, so {effect}. A group should be one "
        "customer, patient or the like; for results by segment, use by (--by)."
    )
    return [Finding("few-groups", "warning", message)]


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
        message = (
            f"There are no {kind}s{label} among the rows that count, so the metrics that need "
            "both classes are undefined."
        )
        findings.append(Finding("one-class", "warning", message))
    elif round(size) < FEW_EVENTS:
        few = f"only {plural(round(size), kind)}"
        among = event if kind == "event" else ~event
        rows = int(among.sum() if design.count is None else design.count[among].sum())
        if rows > round(size):
            few = (
                f"{plural(rows, kind)}, which count as {few} given any weights, groups and entities"
            )
        message = (
            f"The figures rest on {few}. Go by the intervals, not the estimates, and evaluate on "
            "more rows if you can."
        )
        findings.append(Finding("few-events", "warning", message))
    return findings


def optimistic_threshold(rule: str) -> Finding:
    """Return the finding for a threshold that was chosen on the rows being evaluated."""
    message = (
        f"The threshold was chosen ({rule}) on the rows being evaluated, so the metrics at the "
        "threshold are optimistic. For fair ones, give it as a number and evaluate on other rows."
    )
    return Finding("optimistic-threshold", "info", message)


def classifier_findings(
    estimates: Estimates, scored: Scored, classes: Classes | None, subject: Subject
) -> list[Finding]:
    """Diagnose one model."""
    is_ours = subject != "predictions"
    found = (
        *_kind_of_scores(scored),
        *_decisions(estimates),
        *_ranking(estimates, classes, is_ours),
        *_level(estimates, is_ours),
        *_slope(estimates["calibration_slope"], is_ours),
        *_loss(estimates, is_ours),
    )
    return list(found)


def _kind_of_scores(scored: Scored) -> Iterator[Finding]:
    if only_zero_and_one(scored.score):
        message = (
            "The predictions are labels, or scores of only 0 and 1. They are evaluated as given, "
            "with only the metrics at the threshold; a ROC AUC of labels is just their balanced "
            "accuracy. Give probabilities (predict_proba, not predict) for the rest."
        )
        yield Finding("hard-labels", "info", message)
    elif reason := why_not_probabilities(scored.score):
        message = (
            f"The probability metrics are undefined: {reason}. The ranking metrics hold; check "
            "that the threshold is on the scale of the scores."
        )
        yield Finding("not-probabilities", "info", message)
    elif len(wrong := np.flatnonzero(scored.score == ~scored.event)):
        message = (
            f"A probability of exactly 0 or 1 proved wrong on "
            f"{plural(scored.take(wrong).rows, 'row')}. The true log loss is infinite; the one "
            "shown charges 36 for each such row. Calibrating the model would mend this."
        )
        yield Finding("certain-and-wrong", "warning", message)


def _decisions(estimates: Estimates) -> Iterator[Finding]:
    accuracy, rate = estimates["accuracy"].estimate, estimates["event_rate"].estimate or 0
    if accuracy is not None and 0 < rate < 1 and accuracy <= 1 - rate + 1e-12:
        message = (
            f"Accuracy is {accuracy:.2%}, and always saying no would reach {1 - rate:.2%}. With "
            "rare events accuracy says little: go by precision, recall or cost."
        )
        yield Finding("accuracy-no-better", "info", message)
    if rate and estimates["flag_rate"].estimate == 0:
        message = (
            "No row reaches the threshold, so every event is missed. The probabilities of rare "
            "events are seldom high: try a rule such as f1 or max_flag_rate=0.01."
        )
        yield Finding("nothing-flagged", "warning", message)


def _ranking(estimates: Estimates, classes: Classes | None, is_ours: bool) -> Iterator[Finding]:
    auc = estimates["roc_auc"]
    if auc.upper is not None and auc.upper < 0.5:
        event = f'"{classes.positive}"' if classes else "the event"
        remedy = (
            "What the model learnt does not hold on these rows. Check that their labels mean "
            "what the training labels did."
            if is_ours
            else f"Are these the scores of the other label? A high score should mean {event}; if "
            "not, set pos_label (--pos-label)."
        )
        message = f"ROC AUC is {auc.estimate:.3f}, under the 0.5 of guessing. {remedy}"
        yield Finding("auc-below-half", "warning", message)


def _level(estimates: Estimates, is_ours: bool) -> Iterator[Finding]:
    shift = estimates["calibration_intercept"]
    mean, rate = estimates["mean_probability"].estimate, estimates["event_rate"].estimate
    if shift.estimate is None or not _is_far(shift, 0, log(LEVEL_RATIO)) or not (mean and rate):
        return
    gap = f"they average {percentage(mean)} where the event rate is {percentage(rate)}"
    if mean > rate:
        keep_rate = f"{exp(shift.estimate):.3g}"
        remedy = (
            f"Training on a share {keep_rate} of the non-events, or class weights to that effect, "
            f"would explain it. If so, use correct_undersampling(negative_keep_rate={keep_rate}) "
            "(--negative-keep-rate)."
        )
        remedy = f"{_WHY_TOO_HIGH} {_RETUNE}" if is_ours else remedy
        message = f"The probabilities are too high on the whole: {gap}. {remedy}"
        yield Finding("probabilities-too-high", "warning", message)
    else:
        remedy = ", or these rows may be a sample rich in events that needs sample_weight."
        message = (
            f"The probabilities are too low on the whole: {gap}. Events may have become more "
            f"common{f'. {_RETUNE}' if is_ours else remedy}"
        )
        yield Finding("probabilities-too-low", "warning", message)


def _slope(slope: Estimate, is_ours: bool) -> Iterator[Finding]:
    if slope.estimate is None or slope.estimate <= 0:
        return  # an inverted ranking has its own finding
    steep = slope.estimate > 1
    if _is_far(slope, 1, SLOPE_RATIO - 1 if steep else 1 - 1 / SLOPE_RATIO):
        meaning = "moderate: the risks differ more" if steep else "extreme: the risks differ less"
        remedy = _RETUNE if is_ours else "Calibrate them on rows that the model has not seen."
        message = (
            f"The calibration slope is {slope.estimate:.2f}, not 1. The probabilities are too "
            f"{meaning} than they say. {remedy}"
        )
        yield Finding("calibration-slope", "warning", message)


def _loss(estimates: Estimates, is_ours: bool) -> Iterator[Finding]:
    rate = estimates["event_rate"].estimate or 0
    if not 0 < rate < 1:
        return
    entropy = -rate * log(rate) - (1 - rate) * log(1 - rate)
    remedy = "check the columns, then retune on recent rows" if is_ours else "calibrate them"
    for metric, title, constant in (
        ("log_loss", "log loss", entropy),
        ("brier", "Brier score", rate * (1 - rate)),
    ):
        loss = estimates[metric].estimate
        if loss is not None and loss > _LOSS_RATIO * constant:
            message = (
                f"The probabilities are worse than giving every row the event rate: the {title} "
                f"is {loss:.3g} against {constant:.3g}. If the ranking is good, {remedy}."
            )
            yield Finding("worse-than-constant", "warning", message)
            return


def _is_far(found: Estimate, ideal: float, distance: float) -> bool:
    """Say whether an estimate is significantly off ``ideal``, and by more than ``distance``."""
    if found.estimate is None or found.lower is None or found.upper is None:
        return False
    return abs(found.estimate - ideal) > distance and not found.lower <= ideal <= found.upper
