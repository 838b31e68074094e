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
from rarecast._findings.models import BLANK_CATEGORY, REBALANCED_MODEL
from rarecast._learners.lightgbm.categories import match_categories
from rarecast._learners.lightgbm.parser import forest_from_text, read_settings
from rarecast._model.ensemble import BagModel, Ensemble
from rarecast._model.trees.arrays import CATEGORY, Forest
from rarecast._model.trees.component import Trees
from rarecast._tables.names import listed
from rarecast._tables.parsing.spelling import MISSING, as_text, trim

if TYPE_CHECKING:
    from lightgbm import Booster

_EXACT_IN_FLOAT32 = 2**24  # float32 holds every whole number up to this
_MIN_LEAVES, _MAX_MISFIT = 4, 0.01  # to tell class weights from other weights


@dataclass(frozen=True)
class ImportedBooster:
    """One booster: trees that give log-odds, and what it records about its columns."""

    forest: Forest
    names: tuple[str, ...]
    categories: dict[int, list[object]]  # by column: the pandas categories, in code order
    refusals: tuple[Finding, ...]
    # The log-odds of label 1 among the training rows, as far as the first tree tells.
    label_log_odds: float
    weighted: bool  # if so, `label_log_odds` may be far off
    rounds_integers: bool  # see `FrozenModel.rounds_integers`


def read_booster(
    booster: "Booster",
    category_columns: Sequence[str | int] | None,
    num_iteration: int | None = None,
    has_class_weights: bool = False,
) -> ImportedBooster:
    """Convert a booster, or raise an error that names what cannot be reproduced.

    ``has_class_weights`` comes from a classifier, as the booster itself does not record them.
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
    log_odds, weighted = _label_log_odds(text, scale)
    if "average_output" in head:
        scale /= forest.n_trees
    names, feature_infos = tuple(head["feature_names"].split(" ")), head["feature_infos"].split()
    lists = booster.pandas_categorical or []
    categories = match_categories(lists, names, feature_infos, category_columns)
    rebalancing = _rebalancing(settings, has_class_weights)
    if weighted and not rebalancing and _seems_rebalanced(text, settings):
        rebalancing = ["more weight on the rarer label, to judge by its first tree"]
    if not rebalancing and _had_init_score(text, settings):
        rebalancing = ["an init_score, which LightGBM does not save"]
    is_from_array = booster.pandas_categorical is None  # a frame leaves a list, even an empty one
    return ImportedBooster(
        forest.scaled(scale),
        names,
        categories,
        (*_rebalancing_refusals(rebalancing), *_blank_refusals(names, categories, forest)),
        log_odds,
        weighted or bool(rebalancing),
        is_from_array and _fits_float32(feature_infos),
    )


def _first_leaves(text: str) -> Iterator[Floats]:
    """Yield the value, the Hessian and the number of rows of the first tree's leaves."""
    for field in ("leaf_value", "leaf_weight", "leaf_count"):
        yield np.array(text.partition(f"\n{field}=")[2].partition("\n")[0].split(), np.float64)


def _label_log_odds(text: str, scale: float) -> tuple[float, bool]:
    """Return the log-odds that boosting started from, and whether the rows had unequal weights.

    Boosting starts from the weighted mean label, and the first tree's steps from there average to
    zero. Every row has the same Hessian at that point, so a leaf's Hessian per row is proportional
    to its rows' weight.
    """
    value, hessian, rows = _first_leaves(text)
    if len(value) < 2:
        return scale * float(value.sum()), False
    start, weight = np.average(value, weights=hessian), hessian / np.maximum(rows, 1)
    return scale * float(start), not np.allclose(weight, weight[0], rtol=0.01, atol=0)


def _had_init_score(text: str, settings: Mapping[str, str]) -> bool:
    """Say whether boosting began from scores that the model lacks.

    A start from the mean label is added to the first tree, whose shrinkage then reads 1. With no
    start, every row begins at a probability of one half, where its Hessian is a quarter.
    """
    shrinkage = float(text.partition("\nshrinkage=")[2].partition("\n")[0] or 1)
    _, hessian, rows = _first_leaves(text)
    if shrinkage == 1 or len(hessian) < 2 or settings.get("boosting") != "gbdt":
        return False
    scale = float(settings.get("sigmoid", 1)) if settings.get("objective") == "binary" else 1.0
    is_sampled = settings.get("data_sample_strategy") == "goss"
    return not is_sampled and bool(hessian.sum() < 0.99 * rows.sum() * scale**2 / 4)


def _seems_rebalanced(text: str, settings: Mapping[str, str]) -> bool:
    """Say whether the first tree shows one weight for each label, in favour of the rarer label.

    With one weight for each label, a leaf's rows per unit of weight are linear in its weighted
    share of label 1, and its step gives that share. Weights that undo under-sampling make the
    labels less even.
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
    # The rare label became the common label.
    overshoots = start * unweighted < 0 and abs(unweighted) > 1
    return bool(overshoots or abs(unweighted) > abs(scale * start))


def _rebalancing(settings: Mapping[str, str], has_class_weights: bool) -> list[str]:
    """Return the recorded parameters that give one label more weight than the other."""
    neutral = {"is_unbalance": 0, "scale_pos_weight": 1}
    if settings.get("bagging_freq", "0") != "0":
        neutral |= {"pos_bagging_fraction": 1, "neg_bagging_fraction": 1}
    used = [name for name, value in neutral.items() if float(settings.get(name, value)) != value]
    return [*used, "class_weight"] if has_class_weights else used


def _rebalancing_refusals(causes: Sequence[str]) -> Iterator[Finding]:
    if causes:
        yield REBALANCED_MODEL(causes=" and ".join(causes))


def _blank_refusals(
    names: Sequence[str], categories: dict[int, list[object]], forest: Forest
) -> Iterator[Finding]:
    """Refuse a blank category that the trees score otherwise than a missing value."""
    columns = []
    for column, values in categories.items():
        spellings = _spellings(names[column], values)
        if "" in spellings and _may_differ_from_missing(forest, column, spellings.index("")):
            columns.append(names[column])
    if columns:
        yield BLANK_CATEGORY(names=listed(columns))


def _may_differ_from_missing(forest: Forest, column: int, code: int) -> bool:
    # A category split sends a missing value the way of every code that it does not list.
    is_of_column = forest.feature == column
    is_listed = code in forest.codes[np.repeat(is_of_column, forest.code_counts)]
    return is_listed or bool((forest.split_type[is_of_column] != CATEGORY).any())


def _fits_float32(feature_infos: Sequence[str]) -> bool:
    """Say whether the ranges pass float32's whole numbers, and yet end on float32 values."""
    ranges = [text.strip("[]").split(":") for text in feature_infos if text.startswith("[")]
    ends = np.array(ranges, np.float64)
    with np.errstate(over="ignore"):
        is_single = (ends.astype(np.float32) == ends).all()
    return bool(is_single and (np.abs(ends) >= _EXACT_IN_FLOAT32).any())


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
        by_booster = [_spellings(name, booster.categories[column]) for booster in boosters]
        spellings = list(dict.fromkeys(text for of_booster in by_booster for text in of_booster))
        # To this model, "NA" may be a country and not a missing value.
        missing = () if any(text.lower() in MISSING for text in spellings) else None
        inputs.append(Input(Column(name, "category", missing=missing), _levels(spellings), True))
        for bag, texts in enumerate(by_booster):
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
    texts = [trim(as_text(category) or "") for category in categories]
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
