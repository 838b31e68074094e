"""The questions that a report answers about a model, each decided here once.

Checks are derived from the evidence and never stored, so a report of any release has them. To add
one, write its function, list it in `decide_checks`, and word its reasons in `_render/content`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from msgspec import Struct

from rarecast._core.finding import relevant_to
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
from rarecast._metrics.tolerances import Outcome
from rarecast._thresholds.rules import Rule, parse_rule

Verdict = Literal["better", "worse", "unclear", "untested"]

_MIN_EVENTS = 10  # below this, only the exact interval of the event rate can be relied on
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

    def estimate(self, metric: str) -> Estimate:
        matching = (
            e for e in self.evidence.estimates if (e.metric, e.model) == (metric, self.name)
        )
        return next(matching, Estimate(self.name, metric, None))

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
        checks["backtest"] = _backtest(model, timeline)
        for check in get_args(Check):
            checks[f"{check} by period"] = _by_period(model, timeline, check)
    return {question: result for question, result in checks.items() if result}


def asked_rule(evidence: Evidence, name: str) -> Rule | None:
    """Return the rule that was asked for; None for a number, which need not be a probability."""
    asked = evidence.decisions.other_rules.get(name, evidence.decisions.rule)
    return parse_rule(asked) if asked and asked[0].isalpha() else None


def verdict_of(comparison: Comparison | None) -> Verdict:
    """Say whether a comparison's model is better than its baseline, beyond chance."""
    if comparison is None or comparison.lower is None or comparison.upper is None:
        return "untested"
    if comparison.lower <= 0 <= comparison.upper:
        return "unclear"
    higher_is_better = METRICS[comparison.metric].direction == "higher"
    return "better" if (comparison.lower > 0) == higher_is_better else "worse"


def _promise(model: _ModelEvidence) -> CheckResult | None:
    if model.known.promise == "kept":
        return model.affirmed()
    if model.known.promise == "broken":
        return CheckResult("no", "missed")
    if model.known.promise == "unclear":
        return CheckResult("cannot tell", "within chance")
    fallback = model.evidence.decisions.fallback_rules.get(model.name)
    if fallback and asked_rule(model.evidence, model.name) and not parse_rule(fallback).is_floor:
        return CheckResult("no", "no floor")
    return None


def _costs(model: _ModelEvidence) -> CheckResult | None:
    """Ask whether the rule costs less than flagging nothing or everything, for 1,000 cases."""
    totals = {
        cost.policy: cost.total
        for cost in model.evidence.decisions.costs
        if cost.model == model.name
    }
    if not totals:
        return None
    cases = sum(model.estimate(count).estimate or 0.0 for count in ("tp", "fp", "fn", "tn"))
    figures: dict[str, float] = {policy: total / cases * 1000 for policy, total in totals.items()}
    if totals["rule"] < min(totals["flag_nothing"], totals["flag_everything"]):
        return model.affirmed(**figures)
    return CheckResult("no", "no saving", figures)


def _calibration(model: _ModelEvidence) -> CheckResult:
    if model.estimate("mean_probability").estimate is None:
        return CheckResult("cannot tell", "not probabilities")
    if flaws := _sure_flaws(model):
        return CheckResult("no", flaws[0])
    if model.lacks_events:
        return model.too_few()
    if model.known.is_calibration_rough:
        return CheckResult("cannot tell", "within chance")
    if model.evidence.subject == "own report" and model.evidence.basis != "test":
        return CheckResult("cannot tell", "fitted here")
    return model.affirmed()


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
    calibrations = (segment.calibration for segment in model.evidence.breakdown.segments)
    verdicts = [by_model[model.name] for by_model in calibrations if model.name in by_model]
    if len(verdicts) < 2:
        return None
    faulty, few = sum(verdict in FAULTS for verdict in verdicts), verdicts.count("too few")
    figures = {"segments": len(verdicts), "faulty": faulty, "few": few}
    if faulty:
        return CheckResult("no", "off", figures)
    if few:
        return CheckResult("cannot tell", "few events", figures)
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
    if model.known.ranking_decayed:
        return CheckResult("no", "decayed", {"roc_auc": auc})
    if beats_guessing == "yes":
        return model.affirmed(roc_auc=auc)
    if model.known.has_few_events:
        return model.too_few(roc_auc=auc)
    reason = "few groups" if model.known.has_few_groups else "within chance"
    return CheckResult("cannot tell", reason, {"roc_auc": auc})


def _backtest(model: _ModelEvidence, timeline: Timeline) -> CheckResult:
    """Ask whether a back-test's results hold up on the whole."""
    if failed := sum(bool(period.faults) for period in timeline.periods if period.estimates):
        return CheckResult("no", "in periods", {"failed": failed})
    if timeline.faults:
        return CheckResult("no", "taken together")
    if model.lacks_events:
        return CheckResult("cannot tell", "few events")
    if _beats_guessing(model).outcome != "yes":
        return CheckResult("cannot tell", "like guessing")
    if "slope" in model.known.flaws:
        return CheckResult("no", "only on average")
    return CheckResult("yes", "holds")


def _by_period(model: _ModelEvidence, timeline: Timeline, check: Check) -> CheckResult:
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
    return CheckResult("yes", "holds")


def _beats_the_mean(model: _ModelEvidence) -> CheckResult | None:
    if (r2 := model.estimate("r2").estimate) is None:
        return None
    if r2 > 0:
        return CheckResult("yes", "holds", {"r2": r2})
    return CheckResult("no", "no skill", {"r2": r2})


def _unbiased(model: _ModelEvidence) -> CheckResult | None:
    bias = model.estimate("bias")
    if bias.estimate is None or bias.lower is None or bias.upper is None:
        return None
    figures = {"bias": bias.estimate}
    if bias.lower <= 0 <= bias.upper:
        return CheckResult("yes", "within chance", figures)
    return CheckResult("no", "too high" if bias.estimate > 0 else "too low", figures)
