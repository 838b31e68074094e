"""Choosing the threshold that a rule asks for, from labelled probabilities."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from msgspec import structs

from rarecast._core.arrays import Floats
from rarecast._core.column import Column
from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.odds import logit, sigmoid
from rarecast._findings.refusals import Allowed, enforce
from rarecast._findings.rules import DEFAULT_THRESHOLD, FLOOR_REFUSED, FLOOR_WEAKENED
from rarecast._findings.traits import REFUSED_AFTER_FITTING
from rarecast._metrics.scores import Scored
from rarecast._thresholds.cuts import Cuts, best_cut, flag_rate_cut
from rarecast._thresholds.decisions import Decision, check_cost_columns
from rarecast._thresholds.floors import Floor, explain_shortfall
from rarecast._thresholds.proportions import DesignEffects, Proportion, measure_design_effects
from rarecast._thresholds.rules import Rule, parse_rule

_WIDE_GAP = 1.0  # in log-odds
# The quantile map from single bags to the ensemble is itself estimated from the training rows,
# which about doubles the variance of a false-positive rate. The map's error is small beside the
# error of the other floors, which rest on the few events.
_MAPPED_SIZE_RATIO = 0.5  # effective sample size divided by actual


def decide(
    rule: Rule | str | float,
    scored_probabilities: Scored,
    *,
    fallback: bool = False,
    log_odds: Floats | None = None,
    out_of_fold: bool = False,
    design_effects: DesignEffects | None = None,
    time: Column | None = None,
) -> tuple[Decision, list[Finding]]:
    """Apply a rule to labelled probabilities.

    A floor that the rows cannot support is an error; with ``fallback`` it gives the best floor that
    they can, and a note for `require_floor`. ``design_effects`` is used where pooling has dropped
    the groups.

    The threshold is the lowest score flagged. For a rarecast model, pass the ``log_odds`` before
    calibration too: the threshold then moves to the middle of any wide gap below that score. Scores
    that are ``out_of_fold`` come from other models than the one that will use the threshold.
    ``time`` is the model's time column, which the rule may need.
    """
    rule = parse_rule(rule)
    scored = scored_probabilities
    if scored.weight is not None:
        counted = scored.weight > 0
        scored, log_odds = scored.take(counted), None if log_odds is None else log_odds[counted]
    design_effects = measure_design_effects(scored) or design_effects
    if not rule.is_fitted:
        check_cost_columns(rule, scored)
        return structs.replace(fixed_decision(rule, time), design_effects=design_effects), []
    _check_classes(rule, scored)
    cuts = Cuts(scored)
    promised, findings = None, [DEFAULT_THRESHOLD()] if rule.name == "f1" else []
    if rule.is_floor:
        size_ratio = _MAPPED_SIZE_RATIO if out_of_fold and rule.name == "max_fpr" else 1.0
        cut, promised, findings = _floor_cut(
            rule, cuts, log_odds, design_effects, size_ratio, fallback
        )
    elif rule.name == "max_flag_rate":
        cut = flag_rate_cut(rule.value, cuts.weight)
    else:
        cut = best_cut(rule, cuts.weight)
    scores = cuts.weight.threshold
    threshold = float(scores[cut]) if log_odds is None else _middle_of_gap(scores, cut)
    return Decision(str(rule), threshold, promised, design_effects), findings


def require_floor(findings: Iterable[Finding], allowed: Allowed, remedy: str = "") -> None:
    """Refuse a threshold that follows a weaker rule than the floor that was asked for."""
    weakened = REFUSED_AFTER_FITTING.among(findings)
    enforce(
        [FLOOR_REFUSED(shortfall=finding.message, remedy=remedy) for finding in weakened], allowed
    )


def _middle_of_gap(scores: Floats, cut: int) -> float:
    """Return a threshold that flags the same rows, with room for new rows that score lower."""
    if 0 < cut < len(scores) - 1:
        flagged, unflagged = logit(scores[cut : cut + 2])
        if flagged - unflagged > _WIDE_GAP:
            return float(sigmoid((flagged + unflagged) / 2))
    return float(scores[cut])


def fixed_decision(rule: Rule, time: Column | None = None) -> Decision:
    """Return the decision of a rule that needs no rows."""
    return Decision(str(rule), fixed_threshold(rule), time=rule.measured_on(time))


def fixed_threshold(rule: Rule) -> float | None:
    """Return the threshold of a rule that needs no rows; None if it has no single one."""
    if rule.is_tallied:
        return None
    return rule.costs.threshold if rule.costs else rule.value


def _check_classes(rule: Rule, scored: Scored) -> None:
    lacks_events = not scored.event.any() and rule.name not in ("max_fpr", "max_flag_rate")
    lacks_non_events = scored.event.all() and rule.name not in ("min_recall", "max_flag_rate")
    if lacks_events or lacks_non_events or not scored.rows:
        raise DataError(
            f"threshold rule {rule}: the {scored.rows:,} rows that carry weight hold "
            f"{scored.events:,} events. Give rows with both events and non-events, or a number "
            "as the threshold."
        )


def _floor_cut(
    rule: Rule,
    cuts: Cuts,
    log_odds: Floats | None,
    design_effects: DesignEffects | None,
    size_ratio: float,
    fallback: bool,
) -> tuple[int, float | None, list[Finding]]:
    tested = cuts
    if rule.name == "min_precision" and log_odds is not None:
        # The steps of an isotonic calibration end where the precision on these rows is high by
        # chance, so the cuts inside the steps must pass the test too.
        tested = Cuts(cuts.scored.with_score(log_odds))
    proportion = Proportion.of(rule.name, tested, design_effects).scaled(size_ratio)
    proportion = replace(proportion, available=np.isin(tested.row_share, cuts.row_share))

    def cut_of(floor: Floor | None) -> int | None:
        cut = floor.cut(proportion) if floor else None
        return None if cut is None else int(cuts.row_share.searchsorted(tested.row_share[cut]))

    floor = Floor.of(rule)
    if (cut := cut_of(floor)) is not None:
        return cut, rule.value, []
    weaker = floor.best_supported(proportion)
    message = explain_shortfall(floor, weaker, proportion, cuts.scored)
    if not fallback:
        raise DataError(message)
    cut, findings = cut_of(weaker), [FLOOR_WEAKENED(shortfall=message)]
    if weaker is None or cut is None:
        return best_cut(Rule("f1"), cuts.weight), None, findings
    return cut, weaker.rule.value, findings
