"""Freezing LightGBM models that were trained elsewhere."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from rarecast._core.columns import Column
from rarecast._core.errors import UsageError
from rarecast._core.findings import Finding
from rarecast._core.text import text_key
from rarecast._features.derived import Derived
from rarecast._features.schema import Input, Schema
from rarecast._learners.freeze import read_trees
from rarecast._scoring.ensemble import Bag, Ensemble
from rarecast._scoring.forest import Forest
from rarecast._tables.spelling import MISSING, as_text, trim

if TYPE_CHECKING:
    from lightgbm import Booster


@dataclass(frozen=True)
class Imported:
    """One booster: trees that give log-odds, and what it knows of its columns."""

    forest: Forest
    names: tuple[str, ...]
    categories: dict[int, list[object]]  # by column: the pandas categories, in code order
    findings: tuple[Finding, ...]


def read_booster(booster: "Booster", num_iteration: int | None = None) -> Imported:
    """Freeze a booster, or say by name what it has that cannot be reproduced."""
    text = booster.model_to_string(num_iteration=num_iteration)
    head = dict(re.findall(r"^(\w+)=?(.*)$", text[: text.index("\ntree_sizes=")], re.MULTILINE))
    settings = dict(re.findall(r"^\[(\w+): (.*)\]$", text[text.index("\nend of trees") :], re.M))
    objective, *options = head.get("objective", "custom").split()
    if objective not in ("binary", "cross_entropy"):
        raise UsageError(
            f"The model's objective is {objective}, so it does not give the log-odds of one event. "
            'Use a model trained with objective="binary" or "cross_entropy".'
        )
    forest = read_trees(text)
    scale = next((float(o[8:]) for o in options if o.startswith("sigmoid:")), 1.0)
    if "average_output" in head:
        scale /= forest.n_trees
    categories = _place_categories(booster.pandas_categorical or [], head["feature_infos"].split())
    names = tuple(head["feature_names"].split(" "))
    findings = (*_rebalancing(settings), *_blanks(names, categories))
    return Imported(forest.scaled(scale), names, categories, findings)


def _rebalancing(settings: dict[str, str]) -> tuple[Finding, ...]:
    neutral = {"is_unbalance": 0, "scale_pos_weight": 1}
    if settings.get("bagging_freq", "0") != "0":
        neutral |= {"pos_bagging_fraction": 1, "neg_bagging_fraction": 1}
    used = [name for name, value in neutral.items() if float(settings.get(name, value)) != value]
    message = (
        f"The model was trained with {' and '.join(used)}, which distorts its probabilities in a "
        'way that no keep rate undoes. Mend them with retune(labelled_rows, calibration="auto").'
    )
    return (Finding("rebalanced-model", "warning", message),) if used else ()


def _blanks(names: Sequence[str], categories: dict[int, list[object]]) -> Iterator[Finding]:
    for column, own in categories.items():
        if "" in _spellings(names[column], own):
            message = (
                f'column "{names[column]}": the model has a blank category. A table cannot tell '
                "that from a missing value, so missing values will be scored as blank too."
            )
            yield Finding("blank-category", "warning", message)


def _place_categories(lists: Sequence[list[object]], seen: list[str]) -> dict[int, list[object]]:
    """Work out whose each list of pandas categories is: LightGBM keeps only their order.

    ``seen`` has for each column its codes ("0:2:1"), its range as a number ("[0:2]"), or "none"
    where it was of no use.
    """
    coded = [i for i, values in enumerate(seen) if values != "none" and values[0] != "["]
    if len(coded) == len(lists) and all(map(_could_hold, lists, [seen[i] for i in coded])):
        return dict(zip(coded, lists, strict=True))

    # Ordered categories were read as numbers, and whole numbers may have been named as categories.
    def first_fit(columns: Sequence[int], lists: Sequence[list[object]]) -> list[int | None]:
        rest = iter(columns)
        return [next((i for i in rest if _could_hold(each, seen[i])), None) for each in lists]

    earliest = first_fit(range(len(seen)), lists)
    latest = first_fit(range(len(seen))[::-1], lists[::-1])[::-1]
    if None in earliest or earliest != latest:
        raise UsageError(
            "The model does not record which of its columns were pandas categories, and more than "
            "one choice fits: it has ordered or unused categories, or categorical_feature names "
            "other columns. Train it with those columns as plain numbers or unordered categories."
        )
    return {i: each for i, each in zip(earliest, lists, strict=True) if i is not None}


def _could_hold(categories: list[object], seen: str) -> bool:
    values = [] if seen == "none" else map(float, seen.strip("[]").split(":"))
    return all(value.is_integer() and -1 <= value < len(categories) for value in values)


def combine(
    boosters: Sequence[Imported], keep_rates: Sequence[float]
) -> tuple[Schema, tuple[Derived, ...], Ensemble]:
    """Make each booster a bag, corrected for its keep rate, over one set of inputs."""
    first = boosters[0]
    if any((b.names, set(b.categories)) != (first.names, set(first.categories)) for b in boosters):
        raise UsageError("The models have different columns. Bags need the same, in one order.")
    inputs, derived = list[Input](), list[Derived]()
    places = np.tile(np.arange(len(first.names)), (len(boosters), 1))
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
            if texts != spellings:  # this bag numbered its categories in a way of its own
                codes = {text: code for code, text in enumerate(texts)}
                table = np.array([*(codes.get(text, np.nan) for text in spellings), np.nan])
                places[bag, column] = len(first.names) + len(derived)
                derived.append(Derived("lookup", (column,), table))
    bags = tuple(
        Bag(math.log(rate), booster.forest.renumbered(place))
        for booster, rate, place in zip(boosters, keep_rates, places, strict=True)
    )
    return Schema(tuple(inputs)), tuple(derived), Ensemble(bags)


def _spellings(name: str, categories: list[object]) -> list[str]:
    """Spell categories as a table's reader does."""
    texts = [trim(as_text(each) or "") for each in categories]
    if len(set(texts)) < len(texts):
        twin = Counter(texts).most_common(1)[0][0]
        raise UsageError(
            f'column "{name}": the model tells apart categories that are all read as "{twin}", as '
            "padding is ignored. Trim the column and train the model again."
        )
    return texts


def _levels(spellings: list[str]) -> tuple[str, ...]:
    sharing = Counter(map(text_key, spellings))
    return tuple(text_key(text) if sharing[text_key(text)] == 1 else text for text in spellings)
