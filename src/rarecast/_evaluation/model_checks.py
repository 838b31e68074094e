"""Whether a saved model's ranking, calibration and promise still hold on newly labelled rows."""

import math
from statistics import NormalDist

import numpy as np

from rarecast._core.finding import Finding
from rarecast._core.text import percentage
from rarecast._evaluation.results import Basis, Estimate, Evidence
from rarecast._metrics.scores import Scored
from rarecast._thresholds.decisions import Decision
from rarecast._thresholds.floors import Floor
from rarecast._thresholds.proportions import Proportion

LEVEL_CODES = frozenset({"probabilities-too-high", "probabilities-too-low"})
_SLOPE_CODE = "calibration-slope"
# What an evaluation says of any model's calibration; these findings say it of a saved one.
SUPERSEDED_CODES = LEVEL_CODES | {_SLOPE_CODE}

_ALPHA = 0.05
_MIN_EVENTS = 10
_LARGE_DECAY = 0.1
_REFIT = "retune(data) (rarecast retune MODEL DATA)"


def ranking_findings(before: Estimate | None, now: Estimate | None, where: str) -> list[Finding]:
    """Warn if ROC AUC has fallen by an amount that is both large and significant."""
    if not (before and before.estimate and before.lower and now and now.estimate and now.upper):
        return []
    margin = math.hypot(before.estimate - before.lower, now.upper - now.estimate)
    if not is_large_decay(before, now) or before.estimate - now.estimate <= margin:
        return []
    message = (
        f"The model tells events from the rest less well than it did: ROC AUC has fallen from "
        f"{before.estimate:.3f} to {now.estimate:.3f} {where}, which chance does not explain. "
        "Retuning cannot mend that. Check that the columns and labels still mean the same, and "
        "train again on recent rows."
    )
    return [Finding("ranking-decayed", "warning", message)]


def is_large_decay(before: Estimate, now: Estimate) -> bool:
    """Say whether a ROC AUC that was clearly above 0.5 has fallen by enough to matter."""
    # The normal quantile of ROC AUC measures the separation of the classes. On that scale, a fall
    # from 0.99 to 0.98 is like one from 0.75 to 0.72.
    old, new = (
        NormalDist().inv_cdf(min(max(auc.estimate or 0, 0.001), 0.999)) for auc in (before, now)
    )
    return (before.lower or 0) > 0.5 and new < (1 - _LARGE_DECAY) * old


def calibration_findings(evidence: Evidence, fitted_on: int = 0) -> list[Finding]:
    """Check a saved model's calibration, from the evidence of new rows.

    ``fitted_on`` is the number of events that set the calibration, where that is known.
    """
    value = {each.metric: each.estimate for each in evidence.estimates}
    mean, rate, slope = value["mean_probability"], value["event_rate"], value["calibration_slope"]
    codes = {finding.code for finding in evidence.findings}
    # A model looks miscalibrated on its own training rows, and retuning on them would make it so.
    if not mean or not rate or codes & {"one-class", "seen-rows"}:
        return []
    level = (
        f"the probabilities average {percentage(mean)} where the event rate is {percentage(rate)}"
    )
    if codes & SUPERSEDED_CODES and fitted_on and _within_both_errors(evidence, fitted_on):
        shape = f"its slope is {slope:.2f}, and " if _SLOPE_CODE in codes else ""
        message = (
            f"The calibration is off here: {shape}{level}. One fitted on {fitted_on:,} "
            f"events can miss by that much with no change in the data. To refit it, use {_REFIT}."
        )
        return [Finding("calibration-imprecise", "info", message)]
    if _SLOPE_CODE in codes:
        message = (
            f"The calibration is off here: its slope is {slope:.2f}, not 1, and {level}. "
            f"To refit it on these rows, use {_REFIT}."
        )
    elif codes & LEVEL_CODES:
        message = (
            f"The calibration is off here: {level}. To refit it on these rows, use {_REFIT}; "
            f"if only the event rate has changed, retune(prevalence={rate:.3g}) (--prevalence) "
            "needs no rows."
        )
    elif (evidence.events or 0) >= _MIN_EVENTS and "auc-below-half" not in codes:
        message = f"These rows show no clear fault in the calibration: {level}."
        return [Finding("calibration-holds", "info", message)]
    else:
        return []
    if "column-drift" in codes:
        message += " A column has moved too: if its feed is broken, mend that and do not retune."
    return [Finding("calibration-drift", "warning", message)]


def _within_both_errors(evidence: Evidence, fitted_on: int) -> bool:
    """Say whether chance explains the faults, once the rows that set the calibration count too."""
    widening = math.sqrt(1 + (evidence.events or 0) / fitted_on)
    ideals = {"calibration_intercept": 0, "calibration_slope": 1}
    return all(
        abs(each.estimate - ideals[each.metric]) <= widening * (each.upper - each.lower) / 2
        for each in evidence.estimates
        if each.metric in ideals
        and each.estimate is not None
        and each.lower is not None
        and each.upper is not None
    )


def promise_findings(decision: Decision, scored: Scored, basis: Basis = "given") -> list[Finding]:
    """Check a model's promised floor on rows that were not used to choose its threshold."""
    if decision.promise is None:
        return []
    floor = Floor.of(decision.promise)
    decided = scored.with_score(decision.flag(scored.score).astype(np.float64))
    measured = Proportion.of_decisions(floor.name, decided, decision.design_effects)
    if measured is None:
        message = f"The promise {floor.rule} cannot be checked: no row here counts towards it."
        return [Finding("promise-unclear", "info", message)]
    proportion, cut = measured
    rows = "the test rows" if basis == "test" else "these rows"
    found = f"the {floor.title} on {rows} is {floor.shown(float(proportion.observed[cut]))}"
    if floor.is_met(proportion)[cut]:
        return [Finding("promise-holds", "info", f"The promise {floor.rule} holds: {found}.")]
    if not floor.is_missed(proportion, cut, _ALPHA):
        message = f"The promise {floor.rule} is missed, but by no more than chance allows: {found}."
        return [Finding("promise-unclear", "info", message)]
    message = (
        f"The promise {floor.rule} is broken: {found}, a miss too large to be chance. To choose "
        f"the threshold again on {'recent' if basis == 'test' else 'these'} rows, use {_REFIT}."
    )
    return [Finding("promise-broken", "warning", message)]
