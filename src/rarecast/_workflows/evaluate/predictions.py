"""Evaluating any model's predictions, from a table's columns or from arrays."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from math import isfinite

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._assessment.labelling import with_labelling
from rarecast._calibration.correction import checked_keep_rate, scale_odds
from rarecast._core.arrays import Floats
from rarecast._core.column import Kind
from rarecast._core.errors import DataError, UsageError
from rarecast._core.finding import Finding
from rarecast._evaluation.classification import evaluate_scored
from rarecast._evaluation.estimates import IntervalSettings
from rarecast._evaluation.inputs.arrays import (
    holds_labels,
    read_classes,
    read_events,
    read_probabilities,
    read_weights,
)
from rarecast._evaluation.inputs.columns import EvaluationColumns, read_vectors
from rarecast._evaluation.regression import evaluate_numeric
from rarecast._evaluation.results import Decisions, Evidence, Provenance
from rarecast._findings.evaluation import OPTIMISTIC_THRESHOLD
from rarecast._findings.models import option_ignored
from rarecast._metrics.probability import only_zero_and_one, why_not_probabilities
from rarecast._metrics.scores import Scored
from rarecast._policies.policy import Policy, Setting, Tally
from rarecast._policies.registry import policy_for
from rarecast._rows.targets import Targets
from rarecast._tables.store.selection import StoreRows
from rarecast._tables.table import Table
from rarecast._thresholds.choose import decide
from rarecast._thresholds.formulas import MAX_MAGNITUDE
from rarecast._thresholds.rules import Rule, ThresholdRule, parse_rule
from rarecast._workflows.evaluate.stored import judged_records


def evaluate_columns(
    table: Table,
    target: str | None = None,
    *,
    probability: Sequence[str] = (),
    prediction: Sequence[str] = (),
    regression: bool = False,
    negative_keep_rate: float | None = None,
    by: str | None = None,
    sample_weight: str | None = None,
    groups: str | None = None,
    threshold: ThresholdRule | None = None,
    pos_label: object = None,
    confidence_level: float = 0.95,
    n_resamples: int = 1000,
    random_state: int | None = 0,
) -> Evidence:
    """Evaluate the named columns of a table, reading no others. Each column is one model."""
    settings = IntervalSettings(confidence_level, n_resamples, random_state)
    rule = read_rule(threshold)
    models = [*probability, *prediction]
    if not models or len(set(models)) < len(models):
        raise UsageError("Name each column to evaluate once, with --probability or --prediction.")
    if regression and (probability or str(rule) != "0.5" or pos_label is not None):
        raise UsageError(
            "--regression goes with --prediction, not --probability, --threshold or --pos-label."
        )
    if negative_keep_rate is not None:
        negative_keep_rate = checked_keep_rate(negative_keep_rate)
        if not probability:
            raise UsageError("--negative-keep-rate corrects probabilities: give --probability.")

    store, judged = StoreRows.of(table), None
    if target is None:
        if store is None:
            raise UsageError("Name the column that holds the outcome with --target.")
        target = store.columns.layout.target
    if store and not regression and table.find(target) == table.find(store.columns.layout.target):
        pos_label = store.columns.event(pos_label)
        judged = judged_records(store, probability, prediction, sample_weight, rule)
        table = judged.table
    policy = policy_for(rule, Setting(table))
    # Identifiers are read as text, which keeps long ones apart.
    kinds: dict[str, Kind | None] = {} if groups is None else {groups: "category"}
    kinds |= {name: None for name in (target, by, *prediction) if name is not None}
    numbers = [
        *rule.cost_columns,
        sample_weight,
        *([target, *models] if regression else probability),
    ]
    kinds |= {name: "number" for name in numbers if name is not None}
    vectors, findings = read_vectors(table, kinds)
    weights, grouping, segments = (
        None if name is None else vectors[name] for name in (sample_weight, groups, by)
    )
    columns = EvaluationColumns(
        vectors[target],
        {name: vectors[name] for name in models},
        weights,
        grouping,
        segments,
        {name: vectors[name] for name in rule.cost_columns},
        segment_column=None if by is None else table.find(by),
    )
    if regression:
        evidence = evaluate_regressors(columns, settings)
    else:
        if policy.rule.is_tallied and policy.columns:
            batches = (batch for part in table.parts for batch in part.batches(policy.columns))
            columns = replace(columns, rule_cells=pl.concat(batch.frame for batch in batches))
        evidence = evaluate_classifiers(
            columns,
            policy,
            pos_label,
            settings,
            is_default_rule=threshold is None,
            labelled=prediction,
            keep_rate=negative_keep_rate,
            targets=judged.targets if judged else None,
        )
    if judged:
        evidence = with_labelling(evidence, judged.labelling)
        findings += judged.findings
    provenance = Provenance(table.name, target, negative_keep_rate=negative_keep_rate)
    return structs.replace(
        evidence, findings=(*findings, *evidence.findings), provenance=provenance
    )


def evaluate_classifiers(
    columns: EvaluationColumns,
    policy: Policy,
    pos_label: object,
    settings: IntervalSettings,
    *,
    is_default_rule: bool,
    labelled: Collection[str] | None = None,
    keep_rate: float | None = None,
    targets: Mapping[str, Targets] | None = None,
) -> Evidence:
    """Evaluate scores, and labels for the models that are ``labelled``; None means detect them.

    The default rule suits probabilities, so other scores then get no threshold. ``targets`` gives
    each model the weights that allow for late and hidden labels.
    """
    (columns, unlabelled), rule = columns.labelled(), policy.rule
    text_labels = next((v for v in columns.predictions.values() if not v.is_numeric), None)
    classes, findings = read_classes(columns.truth, pos_label, text_labels)
    event = read_events(columns.truth, classes)
    weight, group = read_weights(columns.weights), columns.group_numbers()
    costs = [_read_cost(columns, name) for name in rule.cost_columns]
    cost_cells = np.column_stack(costs) if costs else None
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
        models[name] = Scored(score, event, weight, group=group, cost_cells=cost_cells)
        if targets:
            weighted = targets[name].scored(score)
            models[name] = structs.replace(weighted, group=group, cost_cells=cost_cells)

    thresholds, threshold_findings = _choose_thresholds(policy, models)
    if is_default_rule:
        thresholds |= {
            name: None for name in models if why_not_probabilities(_counted(models[name]))
        }
    has_rule = not is_default_rule or any(thresholds.values())
    tallies = _tallies(policy, columns.rule_cells, models)
    tally = next(iter(tallies.values()), None)
    evidence = evaluate_scored(
        models,
        decisions=Decisions(str(rule) if has_rule else None, thresholds),
        classes=classes,
        costs=rule.costs,
        by=columns.segments(),
        segment_column=columns.segment_column,
        confidence_level=settings.confidence_level,
        n_resamples=settings.n_resamples,
        random_state=settings.random_state,
        flags={
            name: model_tally.flags(np.arange(len(event))) for name, model_tally in tallies.items()
        },
    )
    threshold_findings += tally.findings() if tally else []
    return structs.replace(
        evidence,
        findings=(*unlabelled, *findings, *threshold_findings, *evidence.findings),
        timeline=tally and tally.timeline(tallies, settings.confidence_level),
    )


def evaluate_regressors(columns: EvaluationColumns, settings: IntervalSettings) -> Evidence:
    """Evaluate numeric predictions."""
    columns, unlabelled = columns.labelled()
    evidence = evaluate_numeric(
        columns.truth.numbers(),
        {name: predicted.numbers() for name, predicted in columns.predictions.items()},
        weight=read_weights(columns.weights),
        group=columns.group_numbers(),
        by=columns.segments(),
        segment_column=columns.segment_column,
        settings=settings,
    )
    return structs.replace(evidence, findings=(*unlabelled, *evidence.findings))


def read_rule(threshold: ThresholdRule | None) -> Rule:
    """Parse a rule, letting a number lie outside 0..1, as scores may. The default is 0.5."""
    if threshold is None:
        return Rule("fixed", 0.5)
    if isinstance(threshold, Mapping):
        return parse_rule(threshold)
    try:
        number = float(threshold)
    except (TypeError, ValueError):
        return parse_rule(threshold)
    is_cut = isfinite(number) and not isinstance(threshold, bool)
    return Rule("fixed", number) if is_cut else parse_rule(threshold)


def ignored_by_regression(n_resamples: int) -> list[Finding]:
    """Return a finding if ``n_resamples`` was set, as a regression does not use it."""
    is_asked = n_resamples not in (0, IntervalSettings().n_resamples)
    return [option_ignored("n_resamples", "a regression needs no bootstrap")] if is_asked else []


def _read_cost(columns: EvaluationColumns, cost: str) -> Floats:
    if cost not in columns.costs:
        raise UsageError(
            f'threshold: the cost "{cost}" is not a number, and arrays have no columns to take it '
            "from. Give a number, or evaluate a table with `rarecast evaluate` or Model.evaluate."
        )
    column = columns.costs[cost]
    values = column.numbers()
    column.refuse(np.abs(values) > MAX_MAGNITUDE, "too large", "Rescale the column to nearer 1.")
    return values


def _tallies(policy: Policy, cells: pl.DataFrame, models: dict[str, Scored]) -> dict[str, Tally]:
    """Tally each model's decisions, if need be. Rows of zero weight take no part."""
    if not policy.rule.is_tallied:
        return {}
    rows = np.flatnonzero(next(iter(models.values())).weights)
    cells = cells[rows] if cells.width else cells
    tallies = {
        name: policy.tally(cells, rows, scored.take(rows)) for name, scored in models.items()
    }
    return {name: tally for name, tally in tallies.items() if tally}


def _counted(scored: Scored) -> Floats:
    return scored.score[scored.weights > 0]


def _widened(score: Floats, threshold: float) -> Floats:
    """Let a single-precision 0.7, which is 0.69999999, reach the threshold 0.7."""
    with np.errstate(over="ignore"):
        single = np.float32(threshold)
    if float(single) >= threshold or float(str(single)) != threshold:
        return score
    return np.where(score == float(single), threshold, score)


def _choose_thresholds(
    policy: Policy, models: dict[str, Scored]
) -> tuple[dict[str, float | None], list[Finding]]:
    """Give each model its own threshold under the rule."""
    rule = policy.rule
    if policy.rule.is_tallied:
        return dict.fromkeys(models), []
    labels = {name for name, scored in models.items() if only_zero_and_one(scored.score)}
    if rule.name == "fixed":
        if not 0 <= rule.value <= 1 and not any(
            why_not_probabilities(scored.score) for scored in models.values()
        ):
            parse_rule(rule.value)  # refuses a number that no probability can be cut at
        # Predicted labels are already decisions, whatever the threshold for other models' scores.
        cut_of_labels = rule.value if 0 < rule.value <= 1 else 0.5
        return {name: cut_of_labels if name in labels else rule.value for name in models}, []
    if rule.is_fitted and len(labels) == len(models):
        raise DataError(
            f"threshold rule {rule} needs scores to choose from, and the predictions are labels, "
            "or only 0 and 1. Give probabilities, or leave the rule out to evaluate the labels."
        )
    thresholds: dict[str, float | None] = dict.fromkeys(models, 0.5)
    findings = [OPTIMISTIC_THRESHOLD(rule=rule)] if rule.is_fitted else []
    for name, scored in models.items():
        if rule.is_fitted and name in labels:
            continue  # beside other models' scores, labels are evaluated as given
        try:
            decision, _ = decide(rule, scored)  # a rule that was given needs no note
        except DataError as error:
            raise DataError(f'Model "{name}": {error}' if len(models) > 1 else str(error)) from None
        thresholds[name] = decision.threshold
    return thresholds, findings
