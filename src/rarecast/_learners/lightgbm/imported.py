"""Converting LightGBM models that were trained elsewhere."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._core.column import Column
from rarecast._core.errors import UsageError
from rarecast._core.finding import Finding
from rarecast._core.odds import sigmoid
from rarecast._core.text import text_key
from rarecast._features.derivation import Derived
from rarecast._features.inputs import Input, Schema
from rarecast._learners.lightgbm.categories import match_categories
from rarecast._learners.lightgbm.parser import forest_from_text, read_settings
from rarecast._model.ensemble import BagModel, Ensemble
from rarecast._model.trees.arrays import Forest
from rarecast._model.trees.component import Trees
from rarecast._tables.parsing.spelling import MISSING, as_text, trim

if TYPE_CHECKING:
    from lightgbm import Booster

_EXACT_IN_FLOAT32 = 2**24  # every whole number up to this
_MIN_LEAVES, _MAX_MISFIT = 4, 0.01  # to tell class weights from other weights


@dataclass(frozen=True)
class ImportedBooster:
    """One booster: trees that give log-odds, and what it records about its columns."""

    forest: Forest
    names: tuple[str, ...]
    categories: dict[int, list[object]]  # by column: the pandas categories, in code order
    findings: tuple[Finding, ...]
    label_log_odds: float  # of label 1 among the training rows, as far as the first tree tells
    weighted: bool  # if so, those log-odds may be far off


def read_booster(
    booster: "Booster",
    category_columns: Sequence[str | int] | None,
    num_iteration: int | None = None,
    class_weights: Sequence[float] | None = (1, 1),
) -> ImportedBooster:
    """Convert a booster, or raise an error that names what cannot be reproduced.

    ``class_weights`` are those of labels 0 and 1, which the booster itself does not record; None
    where they were set to balance the classes.
    """
    text = booster.model_to_string(num_iteration=num_iteration)
    head = dict(re.findall(r"^(\w+)=?(.*)$", text[: text.index("\ntree_sizes=")], re.MULTILINE))
    settings = read_settings(text)
    objective, *options = head.get("objective", "custom").split()
    if objective not in ("binary", "cross_entropy"):
        raise UsageError(
            f"The model's objective is {objective}, so it does not give the log-odds of one event. "
            'Use a model trained with objective="binary" or "cross_entropy".'
        )
    forest = forest_from_text(text)
    scale = next((float(o[8:]) for o in options if o.startswith("sigmoid:")), 1.0)
    log_odds, weighted = _label_log_odds(text, scale, settings)
    if class_weights and all(class_weights):
        log_odds -= math.log(class_weights[1] / class_weights[0])
    if "average_output" in head:
        scale /= forest.n_trees
    names, feature_infos = tuple(head["feature_names"].split(" ")), head["feature_infos"].split()
    lists = booster.pandas_categorical or []
    categories, ambiguities = match_categories(lists, names, feature_infos, category_columns)
    findings = (
        *_rebalancing_findings(
            settings, class_weights, weighted and _seems_rebalanced(text, settings)
        ),
        *ambiguities,
        *_blank_findings(names, categories),
        *_rounding_findings(names, feature_infos, forest),
    )
    return ImportedBooster(forest.scaled(scale), names, categories, findings, log_odds, weighted)


def _first_leaves(text: str) -> Iterator[Floats]:
    """Yield the value, the Hessian and the number of rows of the first tree's leaves."""
    for field in ("leaf_value", "leaf_weight", "leaf_count"):
        yield np.array(text.partition(f"\n{field}=")[2].partition("\n")[0].split(), np.float64)


def _label_log_odds(text: str, scale: float, settings: Mapping[str, str]) -> tuple[float, bool]:
    """Return the log-odds that boosting started from, and whether the rows had unequal weights.

    Boosting starts from the weighted mean label, and the first tree's steps from there average to
    zero. Every row has the same Hessian at that point, so a leaf's Hessian per row is proportional
    to its rows' weight.
    """
    value, hessian, rows = _first_leaves(text)
    if len(value) < 2:
        return scale * float(value.sum()), False
    start, weight = np.average(value, weights=hessian), hessian / np.maximum(rows, 1)
    weighted = not np.allclose(weight, weight[0], rtol=0.01, atol=0)
    if weighted and settings.get("is_unbalance") == "1":
        # The steps can then outweigh the start; but the heavier label is the rarer, by design.
        towards_heavier = start - np.average(value, weights=rows)
        return -math.copysign(math.inf, towards_heavier), True
    return scale * float(start), weighted


def _seems_rebalanced(text: str, settings: Mapping[str, str]) -> bool:
    """Say whether the first tree shows one weight for each label, in favour of the rarer.

    With such weights, a leaf's rows per unit of weight are linear in its weighted share of label 1,
    and its step gives that share. Weights that undo under-sampling make the labels less even.
    """
    value, hessian, rows = _first_leaves(text)
    if len(value) < _MIN_LEAVES or not {"learning_rate", "lambda_l2", "sigmoid"} <= set(settings):
        return False
    rate, ridge = float(settings["learning_rate"]), float(settings["lambda_l2"])
    scale = float(settings["sigmoid"]) if settings["objective"] == "binary" else 1.0
    start = np.average(value, weights=hessian + ridge)
    p = float(sigmoid(scale * start))
    share = p + p * (1 - p) * scale * (value - start) / rate * (1 + ridge / hessian)
    design, per_weight = np.column_stack([1 - share, share]), rows / hessian
    inverse_weights = np.linalg.lstsq(design, per_weight)[0]
    misfit = np.abs(design @ inverse_weights - per_weight).max()
    if misfit > _MAX_MISFIT * np.ptp(per_weight) or inverse_weights.min() <= 0:
        return False
    unweighted = scale * start + math.log(inverse_weights[1] / inverse_weights[0])
    overshoots = start * unweighted < 0 and abs(unweighted) > 1  # the rare label became the common
    return bool(overshoots or abs(unweighted) > abs(scale * start))


def _rebalancing_findings(
    settings: Mapping[str, str], class_weights: Sequence[float] | None, seems_rebalanced: bool
) -> tuple[Finding, ...]:
    neutral = {"is_unbalance": 0, "scale_pos_weight": 1}
    if settings.get("bagging_freq", "0") != "0":
        neutral |= {"pos_bagging_fraction": 1, "neg_bagging_fraction": 1}
    used = [name for name, value in neutral.items() if float(settings.get(name, value)) != value]
    used += ["class_weight"] * (class_weights is None or class_weights[0] != class_weights[1])
    if seems_rebalanced and not used:
        used = ["more weight on the rarer label, to judge by its first tree"]
    message = (
        f"The model was trained with {' and '.join(used)}, which distorts its probabilities in a "
        'way that no keep rate undoes. Mend them with retune(labelled_rows, calibration="auto").'
    )
    return (Finding("rebalanced-model", "warning", message),) if used else ()


def _blank_findings(names: Sequence[str], categories: dict[int, list[object]]) -> Iterator[Finding]:
    for column, own in categories.items():
        if "" in _spellings(names[column], own):
            message = (
                f'column "{names[column]}": the model has a blank category. A table cannot tell '
                "that from a missing value, so missing values will be scored as blank too."
            )
            yield Finding("blank-category", "warning", message)


def _rounding_findings(
    names: Sequence[str], feature_infos: Sequence[str], forest: Forest
) -> Iterator[Finding]:
    """Find the columns whose whole numbers LightGBM had rounded to float32 when it trained."""
    beyond = np.abs(forest.threshold)
    large = (beyond > _EXACT_IN_FLOAT32) & (beyond < np.finfo(np.float32).max)
    rounded = []
    for column in np.unique(forest.feature[large]):
        ends = np.array(feature_infos[column].strip("[]").split(":"), np.float64)
        # A threshold is the float64 just above the midpoint of two values of the column.
        middle = np.nextafter(forest.threshold[large & (forest.feature == column)], -np.inf)
        on_grid = middle % (np.spacing(np.abs(middle).astype(np.float32)) / 2) == 0
        with np.errstate(over="ignore"):
            if (ends.astype(np.float32) == ends).all() and on_grid.mean() > 0.5:
                rounded.append(f'"{names[column]}"')
    if rounded:
        message = (
            f"The model seems to have been trained on {', '.join(rounded)} rounded to float32, as "
            "LightGBM rounds an array of integers. rarecast does not round, so a value near a "
            "split may score otherwise. For the same scores, cast the values to float32 first."
        )
        yield Finding("rounded-inputs", "warning", message)


def combine(
    boosters: Sequence[ImportedBooster], keep_rates: Sequence[float]
) -> tuple[Schema, tuple[Derived, ...], Ensemble]:
    """Make each booster a bag model, corrected for its keep rate, over one set of inputs."""
    first = boosters[0]
    if any((b.names, set(b.categories)) != (first.names, set(first.categories)) for b in boosters):
        raise UsageError("The models have different columns. Bags need the same, in one order.")
    inputs, derived = list[Input](), list[Derived]()
    columns = np.tile(np.arange(len(first.names)), (len(boosters), 1))
    for column, name in enumerate(first.names):
        if column not in first.categories:
            inputs.append(Input(Column(name, "number"), had_missing=True))
            continue
        own = [_spellings(name, booster.categories[column]) for booster in boosters]
        spellings = list(dict.fromkeys(text for each in own for text in each))
        # To this model, "NA" may be a country and not a missing value.
        missing = () if any(text.lower() in MISSING for text in spellings) else None
        inputs.append(Input(Column(name, "category", missing=missing), _levels(spellings), True))
        for bag, texts in enumerate(own):
            if texts != spellings:  # this booster has other codes
                codes = {text: code for code, text in enumerate(texts)}
                table = np.array([*(codes.get(text, np.nan) for text in spellings), np.nan])
                columns[bag, column] = len(first.names) + len(derived)
                derived.append(Derived("lookup", (column,), table))
    models = tuple(
        BagModel(math.log(rate), (Trees(booster.forest.renumbered(indices)),))
        for booster, rate, indices in zip(boosters, keep_rates, columns, strict=True)
    )
    return Schema(tuple(inputs)), tuple(derived), Ensemble(models)


def _spellings(name: str, categories: list[object]) -> list[str]:
    """Spell categories as a table's reader does."""
    texts = [trim(as_text(each) or "") for each in categories]
    if len(set(texts)) < len(texts):
        duplicate = Counter(texts).most_common(1)[0][0]
        raise UsageError(
            f'column "{name}": the model tells apart categories that are all read as '
            f'"{duplicate}", as padding is ignored. Trim the column and train the model again.'
        )
    return texts


def _levels(spellings: list[str]) -> tuple[str, ...]:
    sharing = Counter(map(text_key, spellings))
    return tuple(text_key(text) if sharing[text_key(text)] == 1 else text for text in spellings)
