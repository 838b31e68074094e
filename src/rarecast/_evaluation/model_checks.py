"""Whether a saved model's ranking, calibration and promise still hold on newly labelled rows."""

import math
from statistics import NormalDist

import numpy as np

from rarecast._core.finding import Finding
from rarecast._core.text import percentage
from rarecast._evaluation.findings import Estimates
from rarecast._evaluation.results import Basis, Estimate, Evidence
from rarecast._findings.conclusions import conclusions_of
from rarecast._findings.evaluation import (
    CALIBRATION_HOLDS,
    CALIBRATION_IMPRECISE,
    EVENT_RATE_DRIFTED,
    PROMISE_BROKEN,
    PROMISE_HOLDS,
    PROMISE_UNCHECKED,
    PROMISE_UNCLEAR,
    PROMISE_UNPROVEN,
    RANKING_DECAYED,
    SLOPE_DRIFTED,
)
from rarecast._metrics.scores import Scored
from rarecast._metrics.tolerances import (
    BASE_RATE,
    LARGE_AUC_FALL,
    LARGE_QUEUE_FALL,
    Outcome,
    judge_slope,
)
from rarecast._thresholds.decisions import Decision
from rarecast._thresholds.floors import Floor
from rarecast._thresholds.proportions import Proportion

_ALPHA = 0.05
_MIN_EVENTS = 10
_LARGE_DECAY = 0.1


def judge_ranking(before: Estimate | None, now: Estimate | None) -> Outcome:
    """Say whether a ROC AUC is above guessing, and has held up against any earlier one."""
    if now is None or now.estimate is None or now.lower is None or now.upper is None:
        return "cannot tell"
    if before and (fall := fall_between(before, now)):
        if fall[0] > 0 and is_large_decay(before, now):
            return "no"
        if fall[1] >= LARGE_AUC_FALL:
            return "cannot tell"
    return "yes" if now.lower > 0.5 else "cannot tell"


def fall_between(before: Estimate, now: Estimate) -> tuple[float, float] | None:
    """Return the interval of a fall between two independent estimates (Newcombe)."""
    if None in (*before.bounded, *now.bounded):
        return None
    (old, old_lower, old_upper), (new, lower, upper) = np.array([before.bounded, now.bounded])
    return (
        old - new - math.hypot(old - old_lower, upper - new),
        old - new + math.hypot(old_upper - old, new - lower),
    )


def judge_calibration(estimates: Estimates, unlabelled_share: float = 0.0) -> Outcome:
    """Say whether the base rate and the slope of the probabilities are both right.

    A "yes" must hold even if every row that lacks its label is a non-event.
    """
    shift, slope = estimates.get("calibration_intercept"), estimates.get("calibration_slope")
    if shift is None or slope is None or shift.lower is None:
        return "cannot tell"
    lowest = shift.lower + math.log1p(-unlabelled_share)
    outcomes = {BASE_RATE.judge(shift.estimate, lowest, shift.upper), judge_slope(*slope.bounded)}
    return "no" if "no" in outcomes else "yes" if outcomes == {"yes"} else "cannot tell"


def judge_floor(floor: Floor, estimates: Estimates) -> Outcome:
    """Say whether a floor is missed by more than chance, or clearly not missed by much."""
    measured = estimates.get(floor.metric)
    if measured is None or measured.lower is None or measured.upper is None:
        return "cannot tell"
    if measured.upper < floor.bound:
        return "no"
    return "yes" if measured.lower > floor.far_miss else "cannot tell"


def judge_queue(trained: Estimates, estimates: Estimates) -> Outcome:
    """Say whether a queue is clearly not much weaker than it was.

    One of its two rates is enough, as a change in the number of events alone moves them apart.
    """
    for metric in {"precision", "recall"} & trained.keys() & estimates.keys():
        fall = fall_between(trained[metric], estimates[metric])
        if fall and fall[1] < LARGE_QUEUE_FALL * (trained[metric].estimate or 0):
            return "yes"
    return "cannot tell"


def ranking_findings(before: Estimate | None, now: Estimate | None, where: str) -> list[Finding]:
    """Warn if ROC AUC has fallen by an amount that is both large and significant."""
    if before and now and judge_ranking(before, now) == "no":
        return [RANKING_DECAYED(before=before.estimate, now=now.estimate, where=where)]
    return []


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
    value = {estimate.metric: estimate.estimate for estimate in evidence.estimates}
    mean, rate, slope = value["mean_probability"], value["event_rate"], value["calibration_slope"]
    known = conclusions_of(evidence.findings)
    # A model looks miscalibrated on its training rows, and retuning on them would miscalibrate it.
    if not mean or not rate or known.has_one_class or known.rows_were_seen:
        return []
    values = {"mean": percentage(mean), "rate": percentage(rate), "slope": slope}
    is_slope_off = "slope" in known.flaws
    if not (is_slope_off or "too high" in known.flaws or "too low" in known.flaws):
        is_tested = (evidence.events or 0) >= _MIN_EVENTS and "backwards" not in known.flaws
        return [CALIBRATION_HOLDS(**values)] if is_tested else []
    if fitted_on and _within_both_errors(evidence, fitted_on):
        return [CALIBRATION_IMPRECISE(**values, is_slope_off=is_slope_off, events=fitted_on)]
    drifted = SLOPE_DRIFTED if is_slope_off else EVENT_RATE_DRIFTED
    return [drifted(**values, prevalence=rate, column_moved=known.column_moved)]


def _within_both_errors(evidence: Evidence, fitted_on: int) -> bool:
    """Say whether chance explains the faults, once the rows that set the calibration count too."""
    widening = math.sqrt(1 + (evidence.events or 0) / fitted_on)
    ideals = {"calibration_intercept": 0, "calibration_slope": 1}
    return all(
        abs(fitted.estimate - ideals[fitted.metric]) <= widening * (fitted.upper - fitted.lower) / 2
        for fitted in evidence.estimates
        if fitted.metric in ideals
        and fitted.estimate is not None
        and fitted.lower is not None
        and fitted.upper is not None
    )


def promise_findings(decision: Decision, scored: Scored, basis: Basis = "given") -> list[Finding]:
    """Check a model's promised floor on rows that were not used to choose its threshold."""
    if decision.promise is None:
        return []
    floor = Floor.of(decision.promise)
    decided = scored.with_score(decision.flag(scored.score).astype(np.float64))
    measured = Proportion.of_decisions(floor.name, decided, decision.design_effects)
    if measured is None:
        return [PROMISE_UNCHECKED(rule=floor.rule)]
    proportion, cut = measured
    rows = "the test rows" if basis == "test" else "these rows"
    value = floor.shown(float(proportion.observed[cut]))
    if floor.is_met(proportion)[cut]:
        is_shown = proportion.p_value(floor.far_miss, cut) <= _ALPHA / 2
        entry = PROMISE_HOLDS if is_shown else PROMISE_UNPROVEN
    else:
        entry = PROMISE_BROKEN if floor.is_missed(proportion, cut, _ALPHA) else PROMISE_UNCLEAR
    return [
        entry(rule=floor.rule, title=floor.title, rows=rows, value=value, is_test=basis == "test")
    ]
