"""From a sheet of predictions to evidence: check them, settle the thresholds, and measure."""

from collections.abc import Collection
from math import isfinite

import numpy as np
from msgspec import structs

from rarecast._calibration.correction import scale_odds
from rarecast._core.arrays import Floats
from rarecast._core.errors import DataError, UsageError
from rarecast._core.finding import Finding, model_opening, option_ignored, warn_of
from rarecast._evaluation.classification import evaluate_scored
from rarecast._evaluation.estimates import Settings
from rarecast._evaluation.findings import optimistic_threshold
from rarecast._evaluation.inputs.arrays import (
    holds_labels,
    read_classes,
    read_events,
    read_groups,
    read_probabilities,
    read_weights,
)
from rarecast._evaluation.inputs.columns import EvaluationColumns
from rarecast._evaluation.regression import evaluate_predictions
from rarecast._evaluation.results import Evidence
from rarecast._metrics.probability import only_zero_and_one, why_not_probabilities
from rarecast._metrics.scores import Scored
from rarecast._thresholds.choose import decide
from rarecast._thresholds.rules import Rule, parse_rule


def read_rule(threshold: str | float) -> Rule:
    """Parse a rule, letting a number lie outside 0..1, as scores may."""
    try:
        number = float(threshold)
    except (TypeError, ValueError):
        return parse_rule(threshold)
    is_cut = isfinite(number) and not isinstance(threshold, bool)
    return Rule("fixed", number) if is_cut else parse_rule(threshold)


def judge_classifiers(
    columns: EvaluationColumns,
    rule: Rule,
    pos_label: object,
    settings: Settings,
    *,
    labelled: Collection[str] | None = None,
    keep_rate: float | None = None,
) -> Evidence:
    """Evaluate scores, and labels for the models that are ``labelled``; None means detect them."""
    worded = next((v for v in columns.predictions.values() if not v.is_numeric), None)
    classes, findings = read_classes(columns.truth, pos_label, worded)
    event = read_events(columns.truth, classes)
    weight, group = read_weights(columns.weights), read_groups(columns.groups)
    cost_fp, cost_fn = (_read_cost(columns, cost) for cost in rule.costs or (0, 0))
    models = {}
    for name, predicted in columns.predictions.items():
        if holds_labels(predicted, classes) if labelled is None else name in labelled:
            score = read_events(predicted, classes).astype(np.float64)
        elif keep_rate is not None:
            score = scale_odds(read_probabilities(predicted, "negative_keep_rate"), keep_rate)
        else:
            score = (
                read_probabilities(predicted, "a cost rule") if rule.costs else predicted.numbers()
            )
        if rule.name == "fixed":
            score = _widened(score, rule.value)
        models[name] = Scored(score, event, weight, group=group, cost_fp=cost_fp, cost_fn=cost_fn)

    thresholds, on_thresholds = _choose(rule, models)
    evidence = evaluate_scored(
        models,
        thresholds=thresholds,
        classes=classes,
        threshold_rule=str(rule),
        costs=rule.costs,
        by=columns.segments(),
        confidence_level=settings.confidence_level,
        n_resamples=settings.n_resamples,
        random_state=settings.random_state,
    )
    return structs.replace(
        evidence,
        findings=(*findings, *on_thresholds, *evidence.findings),
        segment_column=columns.segment_column,
    )


def judge_regressors(columns: EvaluationColumns, settings: Settings) -> Evidence:
    """Evaluate numeric predictions."""
    if settings.n_resamples not in (0, Settings().n_resamples):
        warn_of([option_ignored("n_resamples", "a regression needs no bootstrap")], depth=2)
    evidence = evaluate_predictions(
        columns.truth.numbers(),
        {name: predicted.numbers() for name, predicted in columns.predictions.items()},
        weight=read_weights(columns.weights),
        group=read_groups(columns.groups),
        by=columns.segments(),
        settings=settings,
    )
    return structs.replace(evidence, segment_column=columns.segment_column)


def _read_cost(columns: EvaluationColumns, cost: float | str) -> Floats | None:
    if not isinstance(cost, str):
        return None
    if cost not in columns.costs:
        raise UsageError(
            f'threshold: the cost "{cost}" is not a number, and arrays have no columns to take it '
            "from. Give a number, or evaluate a table with `rarecast evaluate` or Model.evaluate."
        )
    column = columns.costs[cost]
    values = column.numbers()
    column.refuse(values < 0, "negative", "A cost must be zero or more.")
    return values


def _widened(score: Floats, threshold: float) -> Floats:
    """Let a single-precision 0.7, which is 0.69999999, reach the threshold 0.7."""
    with np.errstate(over="ignore"):
        single = np.float32(threshold)
    if float(single) >= threshold or float(str(single)) != threshold:
        return score
    return np.where(score == float(single), threshold, score)


def _choose(rule: Rule, models: dict[str, Scored]) -> tuple[dict[str, float | None], list[Finding]]:
    """Give each model its own threshold under the rule."""
    labels = {name for name, scored in models.items() if only_zero_and_one(scored.score)}
    if rule.name == "fixed":
        if not 0 <= rule.value <= 1 and not any(
            why_not_probabilities(scored.score) for scored in models.values()
        ):
            parse_rule(rule.value)  # refuses a number that no probability can be cut at
        # Labels are decisions already, whatever the cut for the scores beside them.
        cut_of_labels = rule.value if 0 < rule.value <= 1 else 0.5
        return {name: cut_of_labels if name in labels else rule.value for name in models}, []
    thresholds: dict[str, float | None] = {}
    is_optimistic = rule.is_fitted and len(labels) < len(models)
    findings = [optimistic_threshold(str(rule))] if is_optimistic else []
    for name, scored in models.items():
        opening = model_opening(name, models)
        if rule.is_fitted and name in labels:
            thresholds[name] = 0.5
            message = (
                f"Predicted labels are judged as they stand: {rule} needs scores to choose from."
            )
            findings.append(Finding("rule-not-applied", "warning", opening + message))
            continue
        try:
            decision, found = decide(rule, scored)
        except DataError as error:
            raise DataError(f"{opening}{error}") from None
        thresholds[name] = decision.threshold
        # Here the rule was asked for, so it is nobody's default.
        findings += [
            Finding(f.code, f.level, opening + f.message)
            for f in found
            if f.code != "default-threshold"
        ]
    return thresholds, findings
