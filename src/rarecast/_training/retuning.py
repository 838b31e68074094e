"""A new calibration, event rate or threshold for a model, without training it again."""

import math
from dataclasses import dataclass

import numpy as np
from msgspec import structs

from rarecast._calibration.correction import checked_event_rate, prevalence_factor
from rarecast._calibration.fit import fit_calibration
from rarecast._calibration.maps import CalibrationMap
from rarecast._core.errors import DataError, UsageError
from rarecast._core.findings import Finding, warn_of
from rarecast._core.wording import percentage
from rarecast._features.drift import rescored
from rarecast._metrics.scored import Scored
from rarecast._thresholds.choose import decide, stated_threshold
from rarecast._thresholds.decision import Decision
from rarecast._thresholds.rules import Rule, parse_rule
from rarecast._training.restating import restated
from rarecast._training.trained import Trained


def retune(
    trained: Trained,
    new: Scored | None,
    *,
    threshold: str | float | None = None,
    calibration: str | None = None,
    prevalence: float | None = None,
) -> Trained:
    """Calibrate, move to an event rate and apply the rule, in that order.

    ``new`` holds log-odds before calibration. It takes the place of the held-out scores, and
    always refits the calibration.
    """
    model, old = trained.model, trained.model.decision
    rule = parse_rule(old.rule if threshold is None else threshold)
    if new is None and threshold is None and calibration is None and prevalence is None:
        raise UsageError("Nothing to retune. Give data, threshold, calibration or prevalence.")
    rows = trained.held_out if new is None else new
    if rows is None:
        return _without_rows(trained, rule, calibration is not None or prevalence is not None)
    if new is not None and calibration is None:
        calibration = "auto" if model.calibration.method == "none" else model.calibration.method
    state = _State(rows, model.calibration).calibrated(calibration).moved(prevalence)
    scored = state.rows.with_score(state.calibration.apply(state.rows.score))

    if lacks_costs := new is None and bool(rule.cost_columns):
        decision, flagged = Decision(str(rule), None, clustering=old.clustering), None
        findings = [_costs_unseen(rule)]
    else:
        # A rule that was only inherited must not stand in the way of the change that was asked for.
        decision, findings = decide(
            rule, scored, fallback=threshold is None, clustering=old.clustering
        )
        flagged = decision.flag(scored.score, scored.cost_fp, scored.cost_fn)
    findings += _voided(old, decision, moved=prevalence is not None)
    warn_of(findings, depth=2)

    profile = model.profile and rescored(model.profile, scored, flagged)
    model = structs.replace(
        model, calibration=state.calibration, decision=decision, profile=profile
    )
    evidence = None
    if not lacks_costs:
        changes = (*state.changes, f"threshold rule {rule}")
        evidence = restated(trained, model, scored, changes, findings, fresh=new is not None)
    return structs.replace(trained, model=model, evidence=evidence, held_out=state.rows.pooled())


@dataclass(frozen=True)
class _State:
    """Labelled log-odds, the map that suits them, and how it came about."""

    rows: Scored
    calibration: CalibrationMap
    changes: tuple[str, ...] = ()

    def calibrated(self, method: str | None) -> "_State":
        if method is None:
            return self
        fitted = fit_calibration(self.rows, method)
        return _State(self.rows, fitted, (*self.changes, f"calibration {method}"))

    def moved(self, prevalence: float | None) -> "_State":
        """Shift the map, and weigh the rows so that they stand for the new population."""
        if prevalence is None:
            return self
        rows, new = self.rows, checked_event_rate("prevalence", prevalence)
        old = float(np.average(rows.event, weights=rows.weights))
        if not 0 < old < 1:
            raise DataError("prevalence: the rows need both events and non-events. Give more.")
        factor = np.where(rows.event, new / old, (1 - new) / (1 - old))
        squared = None if rows.count is None else rows.squared_weights * factor**2
        return _State(
            structs.replace(rows, weight=rows.weights * factor, weight_squared=squared),
            self.calibration.shifted(math.log(prevalence_factor(old, new))),
            (*self.changes, f"event rate moved from {percentage(old)} to {percentage(new)}"),
        )


def _without_rows(trained: Trained, rule: Rule, recalibrates: bool) -> Trained:
    if recalibrates or rule.is_fitted:
        raise UsageError(
            "This model was trained elsewhere and has seen no labelled rows, so only a number or "
            "costs can be set. Give retune labelled data that the model was not trained on."
        )
    decision = Decision(str(rule), stated_threshold(rule))
    return structs.replace(trained, model=structs.replace(trained.model, decision=decision))


def _costs_unseen(rule: Rule) -> Finding:
    message = (
        f"A model keeps no costs, so under {rule} the new one has no report, and nothing has "
        "checked that the cost is known before the outcome. Give retune labelled data for both."
    )
    return Finding("costs-unseen", "warning", message)


def _voided(old: Decision, new: Decision, moved: bool) -> list[Finding]:
    promise = old.promise
    if promise is None:
        return []
    if moved and promise.name == "min_precision":
        message = f"Precision depends on the event rate, so the earlier promise {promise} is void."
        if new.promise is not None:
            message += (
                f" The threshold was chosen again, for {new.promise}. That holds only if the "
                "event rate is all that has changed: check it on labelled rows."
            )
        return [Finding("promise-void", "warning", message)]
    if new.promise != promise:
        message = f"The earlier promise {promise} no longer applies to this model."
        return [Finding("promise-void", "info", message)]
    return []
