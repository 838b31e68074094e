"""Whether a saved model's ranking, calibration and promise still hold on newly labelled rows."""

import math
from statistics import NormalDist

import numpy as np

from rarecast._core.finding import Finding
from rarecast._core.text import percentage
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
    RANKING_DECAYED,
    SLOPE_DRIFTED,
)
from rarecast._metrics.scores import Scored
from rarecast._thresholds.decisions import Decision
from rarecast._thresholds.floors import Floor
from rarecast._thresholds.proportions import Proportion

_ALPHA = 0.05
_MIN_EVENTS = 10
_LARGE_DECAY = 0.1


def ranking_findings(before: Estimate | None, now: Estimate | None, where: str) -> list[Finding]:
    """Warn if ROC AUC has fallen by an amount that is both large and significant."""
    if not (before and before.estimate and before.lower and now and now.estimate and now.upper):
        return []
    margin = math.hypot(before.estimate - before.lower, now.upper - now.estimate)
    if not is_large_decay(before, now) or before.estimate - now.estimate <= margin:
        return []
    return [RANKING_DECAYED(before=before.estimate, now=now.estimate, where=where)]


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
        entry = PROMISE_HOLDS
    else:
        entry = PROMISE_BROKEN if floor.is_missed(proportion, cut, _ALPHA) else PROMISE_UNCLEAR
    return [
        entry(rule=floor.rule, title=floor.title, rows=rows, value=value, is_test=basis == "test")
    ]
