"""Fitted bags placed among the model's features, alone and joined."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from msgspec import structs

from rarecast._core.arrays import Floats, Ints
from rarecast._features.derivation import Derived, Deriver
from rarecast._learners.sklearn import ForeignBag, ForeignEnsemble
from rarecast._model.additive import Curve, Levels
from rarecast._model.ensemble import BagModel, Ensemble
from rarecast._model.model import Predictor
from rarecast._model.trees.arrays import Forest
from rarecast._training.fold_data import FeatureSpec


@dataclass(frozen=True)
class FittedBag:
    """A bag as its learner returned it, with the encodings that it was fitted on."""

    bag: BagModel
    tables: tuple[Derived, ...]
    # The encodings of the typical rows, cross-fitted so that they are like those of new rows.
    typical: Floats | None = None

    def rescaled(self, slope: float, intercept: float) -> "FittedBag":
        """Return the member with a line applied to its log-odds."""
        return replace(self, bag=weighted_sum([self.bag], [slope], intercept))


def averaged(spec: FeatureSpec, members: Sequence[FittedBag]) -> Predictor:
    """Join members. Each one's encodings follow the shared features in turn."""
    own = (spec.places >= spec.width) * len(spec.encodings)
    bags = [_placed(m.bag, spec.places + turn * own) for turn, m in enumerate(members)]
    tables = [table for member in members for table in member.tables]
    return Predictor((*spec.derived, *tables), ensemble_of(bags))


def typical_log_odds(spec: FeatureSpec, members: Sequence[FittedBag], inputs: Floats) -> Floats:
    """Score the typical rows with the average of some members, as if the rows were new."""
    own = [member.typical for member in members if member.typical is not None]
    matrix = np.hstack([Deriver.pack(spec.derived).extend(inputs), *own])
    return averaged(spec, members).ensemble.scorer().log_odds(matrix)


def ensemble_of(bags: Sequence[BagModel]) -> Ensemble:
    """Return what averages these bags' probabilities."""
    foreign = tuple(bag for bag in bags if isinstance(bag, ForeignBag))
    # A foreign ensemble scores like ours, and whatever needs more asks which it is.
    return cast(Ensemble, ForeignEnsemble(foreign)) if foreign else Ensemble(tuple(bags))


def weighted_sum(bags: Sequence[BagModel], weights: Sequence[float], intercept: float) -> BagModel:
    """Return one bag whose log-odds are a weighted sum of these, plus an intercept."""
    if isinstance(alone := bags[0], ForeignBag):
        intercept += weights[0] * alone.intercept
        return structs.replace(alone, intercept=intercept, slope=weights[0] * alone.slope)
    weighted = list(zip(bags, weights, strict=True))
    forests = [bag.forest.scaled(weight) for bag, weight in weighted if bag.forest is not None]
    return BagModel(
        float(intercept + sum(weight * bag.intercept for bag, weight in weighted)),
        Forest.join(forests) if forests else None,
        tuple(_scaled(term, weight) for bag, weight in weighted for term in bag.terms),
    )


def _scaled(term: Curve | Levels, factor: float) -> Curve | Levels:
    return structs.replace(term, values=term.values * factor, missing=term.missing * factor)


def _placed(bag: BagModel, places: Ints) -> BagModel:
    if isinstance(bag, ForeignBag):
        return structs.replace(bag, places=np.asarray(places))
    return BagModel(
        bag.intercept,
        None if bag.forest is None else bag.forest.renumbered(places),
        tuple(structs.replace(term, feature=int(places[term.feature])) for term in bag.terms),
    )
