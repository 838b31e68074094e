"""The questions that a report answers about a model, each decided here once.

The rule for a "yes" is in `_metrics/tolerances.py`. Checks are derived from the evidence and never
stored, so a report of any release has them. To add one, write its function, list it in
`decide_checks`, and word its reasons in `_render/content`.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from msgspec import Struct

from rarecast._assessment.corroboration import by_metric
from rarecast._core.finding import relevant_to
from rarecast._evaluation.findings import Estimates
from rarecast._evaluation.model_checks import (
    judge_calibration,
    judge_floor,
    judge_queue,
    judge_ranking,
)
from rarecast._evaluation.results import (
    Check,
    Comparison,
    DetectedChange,
    Estimate,
    Evidence,
    Timeline,
)
from rarecast._evaluation.segments.calibration import FAULTS
from rarecast._findings.conclusions import Conclusions, Flaw, conclusions_of
from rarecast._metrics.catalogue import METRICS
from rarecast._metrics.tolerances import MAX_UNLABELLED, NEARLY_ALL_FLAGGED, Outcome
from rarecast._thresholds.floors import Floor
from rarecast._thresholds.rules import Rule, parse_rule

Verdict = Literal["better", "worse", "unclear", "untested"]
Judge = Callable[[Estimates], Outcome]

_MIN_EVENTS = 10  # below this, only the exact interval of the event rate can be relied on
_OF_ANY_ROWS = ("new rows", "beats guessing")  # the questions that need no fair sample
_UNTESTED_FLAWS = ("no skill", "backwards")  # a few events can give these by chance


class CheckResult(Struct, frozen=True):
    """The answer to one question, the key of its wording in a report, and its figures."""

    outcome: Outcome
    reason: str
    figures: Mapping[str, float] = {}
    change: DetectedChange | None = None  # in monitoring: what decided it, and in which periods


@dataclass(frozen=True)
class _ModelEvidence:
    """The evidence, read for one model."""

    evidence: Evidence
    name: str
    known: Conclusions

    @cached_property
    def estimates(self) -> Estimates:
        return by_metric(self.evidence.estimates, self.name)

    @cached_property
    def trained(self) -> Estimates:
        return by_metric(self.evidence.corroboration.trained, self.name)

    def estimate(self, metric: str) -> Estimate:
        return self.estimates.get(metric, Estimate(self.name, metric, None))

    @cached_property
    def floor(self) -> Floor | None:
        """The floor that was promised."""
        fallback = self.evidence.decisions.fallback_rules.get(self.name)
        rule = parse_rule(fallback) if fallback else asked_rule(self.evidence, self.name)
        return Floor.of(rule) if rule and rule.is_floor else None

    def judge_ranking(self, estimates: Estimates) -> Outcome:
        return judge_ranking(self.trained.get("roc_auc"), estimates.get("roc_auc"))

    def judge_calibration(self, estimates: Estimates) -> Outcome:
        return judge_calibration(estimates, self.evidence.corroboration.unlabelled_share)

    def judge_floor(self, estimates: Estimates) -> Outcome:
        return judge_floor(self.floor, estimates) if self.floor else "cannot tell"

    def judge_queue(self, estimates: Estimates) -> Outcome:
        return judge_queue(self.trained, estimates)

    def lately(self, judge: Judge) -> Outcome:
        """Judge the latest rows alone. Where the rows have no times, they are all the latest."""
        section = self.evidence.corroboration
        return judge(
            by_metric(section.latest, self.name) if section.latest_from else self.estimates
        )

    def has_failed_lately(self, judge: Judge) -> bool:
        """Say whether the latest rows show a fault that all the rows together hide."""
        is_hidden = self.lately(judge) == "no" != judge(self.estimates)
        return is_hidden and not self.known.rows_were_seen

    def confirmed(self, judge: Judge, **figures: float) -> CheckResult:
        """Answer yes only if all the rows show it, and so do the latest rows alone."""
        if judge(self.estimates) != "yes":
            return CheckResult("cannot tell", "unconfirmed", figures)
        if self.lately(judge) != "yes" and not self.known.rows_were_seen:
            return CheckResult("cannot tell", "unconfirmed lately", figures)
        return self.affirmed(**figures)

    @property
    def lacks_events(self) -> bool:
        return self.known.has_few_events or self.known.has_one_class

    def affirmed(self, **figures: float) -> CheckResult:
        """Answer yes, unless the model was trained or tuned on these rows."""
        if self.known.rows_were_seen:
            return CheckResult("cannot tell", "seen rows", figures)
        return CheckResult("yes", "holds", figures)

    def too_few(self, **figures: float) -> CheckResult:
        """Name the class that has too few rows for an answer."""
        are_rare = 2 * (self.evidence.events or 0) <= self.evidence.rows
        return CheckResult("cannot tell", "few events" if are_rare else "few non-events", figures)


def decide_checks(evidence: Evidence, name: str) -> dict[str, CheckResult]:
    """Answer, for the model of that name, each question that the evidence bears on."""
    model = _ModelEvidence(evidence, name, conclusions_of(relevant_to(name, evidence.findings)))
    checks: dict[str, CheckResult | None] = {"new rows": model.affirmed()}
    if evidence.task == "regression":
        checks |= {"beats the mean": _beats_the_mean(model), "unbiased": _unbiased(model)}
    else:
        checks |= {
            "promise": _promise(model),
            "costs": _costs(model),
            "calibration": _calibration(model),
            "segments": _segments(model),
            "beats guessing": _beats_guessing(model),
            "ranking": _ranking(model),
        }
    if evidence.subject == "backtest" and (timeline := evidence.timeline):
        checks |= _backtest(model, timeline)
    if evidence.labelling.hidden_share:
        hidden = [name for name, check in checks.items() if check and name not in _OF_ANY_ROWS]
        hidden += ["promise"] if model.floor else []
        checks |= dict.fromkeys(hidden, CheckResult("cannot tell", "outcomes hidden"))
    return {question: result for question, result in checks.items() if result}


def asked_rule(evidence: Evidence, name: str) -> Rule | None:
    """Return the rule that was asked for; None for a number, which need not be a probability."""
    asked = evidence.decisions.other_rules.get(name, evidence.decisions.rule)
    return parse_rule(asked) if asked and (asked[0].isalpha() or asked[0] == "{") else None


def verdict_of(comparison: Comparison | None) -> Verdict:
    """Say whether a comparison's model is better than its baseline, beyond chance."""
    if comparison is None or comparison.lower is None or comparison.upper is None:
        return "untested"
    if comparison.lower <= 0 <= comparison.upper:
        return "unclear"
    higher_is_better = METRICS[comparison.metric].direction == "higher"
    return "better" if (comparison.lower > 0) == higher_is_better else "worse"


def _promise(model: _ModelEvidence) -> CheckResult | None:
    promise = model.known.promise
    if promise is None:
        fallback = model.evidence.decisions.fallback_rules.get(model.name)
        is_abandoned = fallback and asked_rule(model.evidence, model.name) and not model.floor
        return CheckResult("no", "no floor") if is_abandoned else None
    if model.has_failed_lately(model.judge_floor):
        return CheckResult("no", "failed lately")
    if promise == "broken":
        return CheckResult("no", "missed")
    if _is_empty_promise(model):
        return CheckResult("cannot tell", "empty")
    if promise == "unclear":
        return CheckResult("cannot tell", "unconfirmed")
    if model.known.rows_chose_threshold:
        return CheckResult("cannot tell", "fitted here")
    if model.evidence.corroboration.unlabelled_share > MAX_UNLABELLED:
        return CheckResult("cannot tell", "labels missing")
    return model.confirmed(model.judge_floor)


def _is_empty_promise(model: _ModelEvidence) -> bool:
    """Say whether the floor is met with no help from the model, by flagging all rows or none."""
    flag_rate, rate = (model.estimate(metric).estimate for metric in ("flag_rate", "event_rate"))
    if model.floor and model.floor.name == "min_precision" and model.floor.bound <= (rate or 0):
        return True
    return flag_rate is not None and not 0 < flag_rate < NEARLY_ALL_FLAGGED


def _costs(model: _ModelEvidence) -> CheckResult | None:
    """Ask whether the rule saves money over any one action for all rows; a queue, over none."""
    totals = {
        cost.policy: cost.total
        for cost in model.evidence.decisions.costs
        if cost.model == model.name
    }
    if not totals:
        return None
    if totals["rule"] >= min(totals["flag_nothing"], totals.get("flag_everything", math.inf)):
        return CheckResult("no", "no saving")
    saving = model.estimate(
        "money_saved_over_best" if "flag_everything" in totals else "money_saved"
    )
    if saving.lower is None:
        return CheckResult("cannot tell", "no interval")
    if saving.lower <= 0:
        return CheckResult("cannot tell", "unconfirmed")
    latest = by_metric(model.evidence.corroboration.latest, model.name).get("money_saved")
    if latest and latest.upper is not None and latest.upper < 0:
        return CheckResult("no", "failed lately")
    if latest and (latest.lower or 0) <= 0:
        return CheckResult("cannot tell", "unconfirmed lately")
    return model.affirmed()


def _calibration(model: _ModelEvidence) -> CheckResult:
    if model.estimate("mean_probability").estimate is None:
        return CheckResult("cannot tell", "not probabilities")
    if model.has_failed_lately(model.judge_calibration):
        return CheckResult("no", "failed lately")
    if flaws := _sure_flaws(model):
        return CheckResult("no", flaws[0])
    if judge_calibration(model.estimates) == "yes" != model.judge_calibration(model.estimates):
        return CheckResult("cannot tell", "labels missing")
    if model.lacks_events:
        return model.too_few()
    if model.known.is_calibration_rough:
        return CheckResult("no", "rough")
    if model.evidence.subject == "own report" and model.evidence.basis != "test":
        return CheckResult("cannot tell", "fitted here")
    if (delays := model.evidence.labelling.delays) and not delays.has_ended:
        return CheckResult("cannot tell", "delays unfinished")
    return model.confirmed(model.judge_calibration)


def _sure_flaws(model: _ModelEvidence) -> list[Flaw]:
    """Return the flaws of the probabilities that there are enough events to be sure of."""
    flaws = model.known.flaws
    if not model.known.has_few_events:
        return list(flaws)
    rate, mean = model.estimate("event_rate"), model.estimate("mean_probability").estimate or 0
    is_plausible = (rate.lower or 0) <= mean <= (rate.upper or 1)
    if is_plausible and (model.evidence.events or 0) < _MIN_EVENTS:
        return [flaw for flaw in flaws if flaw == "certain and wrong"]
    return [flaw for flaw in flaws if flaw not in _UNTESTED_FLAWS]


def _segments(model: _ModelEvidence) -> CheckResult | None:
    segments = [s for s in model.evidence.breakdown.segments if model.name in s.calibration]
    if len(segments) < 2:
        return None
    faulty = sum(segment.calibration[model.name] in FAULTS for segment in segments)
    few = sum(
        model.judge_calibration(by_metric(segment.estimates, model.name)) != "yes"
        for segment in segments
    )
    figures = {"segments": len(segments), "faulty": faulty, "few": few}
    if faulty:
        return CheckResult("no", "off", figures)
    if few:
        return CheckResult("cannot tell", "few events", figures)
    if _calibration(model).outcome != "yes":
        return CheckResult("cannot tell", "unconfirmed", figures)
    return CheckResult("yes", "holds", figures)


def _beats_guessing(model: _ModelEvidence) -> CheckResult:
    auc = model.estimate("roc_auc")
    if auc.lower is not None and auc.lower > 0.5:
        return CheckResult("yes", "holds")
    if auc.upper is not None and auc.upper < 0.5:
        return CheckResult("no", "backwards")
    return CheckResult("cannot tell", "within chance")


def _ranking(model: _ModelEvidence) -> CheckResult | None:
    auc, beats_guessing = model.estimate("roc_auc").estimate, _beats_guessing(model).outcome
    if auc is None:
        return None
    if beats_guessing == "no":
        return CheckResult("no", "backwards", {"roc_auc": auc})
    if model.has_failed_lately(model.judge_ranking):
        return CheckResult("no", "failed lately", {"roc_auc": auc})
    if model.known.ranking_decayed:
        return CheckResult("no", "decayed", {"roc_auc": auc})
    if beats_guessing == "yes" and (model.evidence.events or 0) >= _MIN_EVENTS:
        return model.confirmed(model.judge_ranking, roc_auc=auc)
    if model.known.has_few_events:
        return model.too_few(roc_auc=auc)
    reason = "few groups" if model.known.has_few_groups else "within chance"
    return CheckResult("cannot tell", reason, {"roc_auc": auc})


def _backtest(model: _ModelEvidence, timeline: Timeline) -> dict[str, CheckResult]:
    """Answer each question that a back-test asks, and whether its results hold up on the whole."""
    judges: dict[Check, Judge] = {"ranking": model.judge_ranking, "level": model.judge_calibration}
    if rule := asked_rule(model.evidence, model.name):
        judges |= {"queue": model.judge_queue} if rule.competes else {}
        judges |= {"floor": model.judge_floor} if rule.is_floor else {}
    parts = {check: _by_period(model, timeline, check, judge) for check, judge in judges.items()}
    reasons = {part.reason for part in parts.values()}
    if failed := sum(bool(period.faults) for period in timeline.periods if period.estimates):
        whole = CheckResult("no", "in periods", {"failed": failed})
    elif timeline.faults:
        whole = CheckResult("no", "taken together")
    elif reasons == {"holds"}:
        whole = CheckResult("yes", "holds")
    else:
        doubts = (part for part in parts.values() if part.outcome != "yes")
        whole = min(doubts, key=lambda part: part.outcome != "no")
    return {"backtest": whole} | {f"{check} by period": part for check, part in parts.items()}


def _by_period(
    model: _ModelEvidence, timeline: Timeline, check: Check, judge: Judge
) -> CheckResult:
    """Ask whether one of a back-test's checks passes in each period, and in all together."""
    if check in timeline.faults or any(check in period.faults for period in timeline.periods):
        return CheckResult("no", "failed")
    if check not in timeline.checked or model.lacks_events:
        return CheckResult("cannot tell", "few events")
    rests_on_ranking = check not in ("level", "floor")
    if rests_on_ranking and _beats_guessing(model).outcome != "yes":
        return CheckResult("cannot tell", "like guessing")
    if check == "level" and "slope" in model.known.flaws:
        return CheckResult("no", "only on average")
    if check == "floor" and model.known.is_floor_weakened:
        return CheckResult("no", "weaker floor")
    if check == "floor" and _is_empty_promise(model):
        return CheckResult("cannot tell", "empty")
    if check == "floor" and model.evidence.corroboration.unlabelled_share > MAX_UNLABELLED:
        return CheckResult("cannot tell", "labels missing")
    floor = model.floor if check == "floor" else None
    if floor and (model.estimate(floor.metric).estimate or 0) < floor.bound:
        return CheckResult("cannot tell", "unconfirmed")
    return model.confirmed(judge)


def _beats_the_mean(model: _ModelEvidence) -> CheckResult | None:
    if (r2 := model.estimate("r2")).estimate is None:
        return None
    figures = {"r2": r2.estimate}
    if r2.estimate <= 0:
        return CheckResult("no", "no skill", figures)
    if r2.lower is None or r2.lower <= 0:
        return CheckResult("cannot tell", "unconfirmed", figures)
    return CheckResult("yes", "holds", figures)


def _unbiased(model: _ModelEvidence) -> CheckResult | None:
    bias = model.estimate("bias")
    if bias.estimate is None or bias.lower is None or bias.upper is None:
        return None
    figures = {"bias": bias.estimate}
    if bias.lower <= 0 <= bias.upper:
        return CheckResult("cannot tell", "within chance", figures)
    return CheckResult("no", "too high" if bias.estimate > 0 else "too low", figures)
