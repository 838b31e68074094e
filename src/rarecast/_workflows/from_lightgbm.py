"""Import: convert models that were trained with LightGBM itself."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rarecast._calibration.calibration_map import CalibrationMap
from rarecast._calibration.correction import checked_keep_rate
from rarecast._core.errors import DataError, UsageError
from rarecast._core.label import Classes
from rarecast._core.odds import sigmoid
from rarecast._dataset.categories.spellings import with_spellings
from rarecast._features.inputs import Schema
from rarecast._findings.refusals import Allowed, enforce
from rarecast._learners.lightgbm.imported import ImportedBooster, combine, read_booster
from rarecast._model.artifact import Artifact
from rarecast._model.model import FrozenModel
from rarecast._roles.classes import choose_classes
from rarecast._thresholds.choose import fixed_decision
from rarecast._thresholds.rules import ThresholdRule, parse_rule


def import_models(
    models: object,
    negative_keep_rate: float | Sequence[float],
    threshold: ThresholdRule,
    pos_label: object,
    categorical_feature: Sequence[str | int] | None,
    allow: Allowed,
) -> Artifact:
    """Read the boosters, name the event, and make each booster a corrected bag model."""
    rule = parse_rule(threshold)
    if rule.is_fitted:
        raise UsageError(
            f"threshold rule {threshold!r} needs labelled rows. Give a number or costs here, and "
            "then the rule to model.retune(rows, threshold=...)."
        )
    imported = list(_boosters(models, _as_list(categorical_feature)))
    if not imported:
        raise UsageError("models is empty. Give at least one LightGBM model.")
    labels = {classes for _, classes in imported if classes} or {Classes(0, 1)}
    if len(labels) > 1:
        raise UsageError("The classifiers have different labels. Bags need the same.")
    boosters, as_trained = [booster for booster, _ in imported], labels.pop()
    keep_rates = _keep_rates(negative_keep_rate, len(boosters))
    enforce((refusal for booster in boosters for refusal in booster.refusals), allow)
    classes = _choose_event(as_trained, boosters[0], keep_rates[0], pos_label)
    if classes != as_trained:
        boosters = [replace(booster, forest=booster.forest.scaled(-1)) for booster in boosters]
    schema, derived, ensemble = combine(boosters, keep_rates)
    model = FrozenModel(
        _with_spellings(schema, boosters),
        derived,
        ensemble,
        CalibrationMap(),
        fixed_decision(rule),
        classes,
        rounds_integers=all(booster.rounds_integers for booster in boosters),
    )
    return Artifact(model)


def _with_spellings(schema: Schema, boosters: Sequence[ImportedBooster]) -> Schema:
    inputs = list(schema.inputs)
    for column in boosters[0].categories:
        texts = {
            c for booster in boosters for c in booster.categories[column] if isinstance(c, str)
        }
        inputs[column] = with_spellings(inputs[column], texts)
    return Schema(tuple(inputs))


def _as_list(columns: Any) -> list[str | int] | None:
    if columns is None:
        return None
    return (
        [columns] if isinstance(columns, str) or not isinstance(columns, Iterable) else [*columns]
    )


def _boosters(
    models: Any, category_columns: Sequence[str | int] | None
) -> Iterator[tuple[ImportedBooster, Classes | None]]:
    import lightgbm

    if isinstance(models, list | tuple):
        for model in models:
            yield from _boosters(model, category_columns)
    elif isinstance(models, lightgbm.Booster):
        yield read_booster(models, category_columns), None
    elif isinstance(models, lightgbm.CVBooster):
        best = models.best_iteration if models.best_iteration > 0 else None
        yield from (
            (read_booster(booster, category_columns, best), None) for booster in models.boosters
        )
    elif isinstance(models, lightgbm.LGBMClassifier):
        if not models.__sklearn_is_fitted__():
            raise UsageError("The LGBMClassifier is not fitted. Call its fit method first.")
        labels = models.classes_.tolist()
        by_label = models.class_weight if isinstance(models.class_weight, Mapping) else {}
        weights = {by_label.get(label, 1) for label in labels}
        is_unequal = models.class_weight == "balanced" or len(weights) > 1
        booster = read_booster(models.booster_, category_columns, has_class_weights=is_unequal)
        if len(labels) != 2:
            raise UsageError(f"The LGBMClassifier saw only the label {labels[0]!r}. It needs two.")
        yield booster, Classes(*labels)
    else:
        raise UsageError(
            f"models holds a {type(models).__name__}. Give a Booster, a CVBooster, an "
            "LGBMClassifier or a list of them; lightgbm.Booster(model_file=...) reads a file."
        )


def _choose_event(
    classes: Classes, booster: ImportedBooster, keep_rate: float, pos_label: object
) -> Classes:
    """Decide which label is the event. LightGBM's class 1 is only the label that sorts last."""
    labels = classes.negative, classes.positive
    last = round(1000 * float(sigmoid(booster.label_log_odds)))  # the last label's rows in 1,000
    try:
        chosen, by_rarity = choose_classes({labels[0]: 1000 - last, labels[1]: last}, pos_label, "")
    except DataError:
        raise UsageError(
            f'The labels are "{labels[0]}" and "{labels[1]}". Name the event with pos_label.'
        ) from None
    # Undoing the sampling could make the commoner label the rarer, were that label the event.
    is_within_sampling = abs(booster.label_log_odds) < -math.log(keep_rate)
    if by_rarity and (booster.weighted or is_within_sampling):
        raise UsageError(
            f'The labels are "{labels[0]}" and "{labels[1]}", and the model was trained '
            f"{'with weights' if booster.weighted else 'on a sample'}, which can make either seem "
            "the rarer. Name the event with pos_label."
        )
    return chosen


def _keep_rates(given: object, bags: int) -> list[float]:
    rates = list(given) if isinstance(given, Iterable) and np.ndim(given) else [given] * bags  # type: ignore[arg-type]
    if len(rates) != bags:
        raise UsageError(
            f"negative_keep_rate has {len(rates)} values for {bags} bags. "
            "Give one number, or one for each bag."
        )
    return [checked_keep_rate(rate) for rate in rates]
