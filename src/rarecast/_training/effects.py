"""Each column's effect on the log-odds, by partial dependence (Friedman 2001) on training rows."""

from collections.abc import Callable

import numpy as np
from msgspec import structs

from rarecast._core.arrays import Floats
from rarecast._core.column import STRING_KINDS, Column
from rarecast._dataset.prepare import PreparedData
from rarecast._evaluation.results import Shape
from rarecast._features.derivation import CYCLES, Derived, Deriver
from rarecast._features.special_values import special_values
from rarecast._model.additive import AdditiveTerms, Curve, Levels
from rarecast._model.ensemble import BagModel, Ensemble
from rarecast._model.model import FrozenModel, Predictor
from rarecast._model.search import count_below

_ROWS_FOR_SHARES = 50_000
_ROWS_TO_AVERAGE = 50
_QUANTILES = (0.005, 0.02, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.98, 0.995)
_MAX_LEVELS, _MAX_EXACT_LEVELS = 15, 5000
_MAX_COLUMNS = 100  # the work grows with the square of the number of columns


def shapes_of(
    data: PreparedData, model: FrozenModel, importance: dict[str, float], is_additive: bool
) -> tuple[Shape, ...]:
    """Return the shapes, the most important column's first.

    A date's own shape is its trend. Each of its calendar cycles follows, with a shape of its own.
    """
    model = structs.replace(model, exposure=None)  # the shapes are then those of the log rate
    columns, dependence = model.schema.columns, _Dependence(data, model, is_additive)
    order = sorted(range(len(columns)), key=lambda j: -importance.get(columns[j].name, 0))
    shapes, order = [], [index for index in order if index != data.exposure_input]
    for index in order if is_additive else order[:_MAX_COLUMNS]:
        if columns[index].kind not in STRING_KINDS or model.schema.inputs[index].common_levels:
            shapes.append(dependence.of_input(index))
        for place, derived in enumerate(model.derived, len(columns)):
            if derived.operation in CYCLES and derived.operands == (index,):
                shapes.append(dependence.of_cycle(place, derived))
    return tuple(shapes)


def centred(data: PreparedData, predictor: Predictor) -> Predictor:
    """Move each term's mean into the intercept. An adverse reason is then one above the average."""
    rows, (model,) = data.random_rows(_ROWS_FOR_SHARES), predictor.ensemble.models
    columns = np.ascontiguousarray(Deriver.pack(predictor.derived).extend(rows.matrix).T)
    intercept, terms = model.intercept, []
    for term in _terms(predictor.ensemble):
        alone = BagModel(0.0, (AdditiveTerms((term,)),))
        mean = float(np.average(alone.log_odds(columns), weights=rows.targets.weights))
        terms.append(structs.replace(term, values=term.values - mean, missing=term.missing - mean))
        intercept += mean
    components = (AdditiveTerms(tuple(terms)),) if terms else ()
    return Predictor(predictor.derived, Ensemble((BagModel(intercept, components),)))


def _terms(ensemble: Ensemble) -> list[Curve | Levels]:
    additive = (
        component for component in ensemble.components if isinstance(component, AdditiveTerms)
    )
    return [term for component in additive for term in component.terms]


class _Dependence:
    """A model's mean log-odds over a few training rows, as one feature takes each value in turn."""

    def __init__(self, data: PreparedData, model: FrozenModel, is_additive: bool) -> None:
        self._data, self._model, self._is_additive = data, model, is_additive
        rows = data.random_rows(_ROWS_FOR_SHARES)
        self._matrix = np.asfortranarray(rows.matrix)
        weight = np.ones(len(rows.matrix)) if rows.targets.weights is None else rows.targets.weights
        self._weight = weight / weight.sum()
        count = 1 if is_additive else _ROWS_TO_AVERAGE  # a shape is the same in every row
        self._rows = rows.matrix[
            np.random.default_rng(0).choice(len(rows.matrix), count, p=self._weight)
        ]

    def of_input(self, index: int) -> Shape:
        spec, x = self._model.schema.inputs[index], self._matrix[:, index]
        if spec.column.kind != "category":
            seen = self._data.uniform_sample.matrix[:, index]
            return self._of_number(index, spec.column, x, seen)
        limit = _MAX_EXACT_LEVELS if self._is_additive else _MAX_LEVELS
        codes, share = _levels(x, self._weight, len(spec.common_levels), limit)
        shape = self._shape(index, spec.column, codes, share, np.empty(0))
        spellings = self._data.spellings[spec.column.name]
        return structs.replace(shape, labels=tuple(spellings[int(code)] for code in codes))

    def of_cycle(self, place: int, cycle: Derived) -> Shape:
        deriver = Deriver.pack([structs.replace(cycle, operands=(0,))])
        matrices = self._matrix, self._data.uniform_sample.matrix
        x, seen = (deriver.extend(matrix[:, cycle.operands])[:, 1] for matrix in matrices)
        return self._of_number(place, Column(self._model.features[place].name, "number"), x, seen)

    def _of_number(self, place: int, column: Column, x: Floats, seen: Floats) -> Shape:
        """``x`` is a random sample of the feature, and ``seen`` one that has every event."""
        seen = np.sort(seen)
        known = seen[np.isfinite(seen)]
        special = special_values(known, place in self._data.monotone)
        knots = _knots(self._model, place) if self._is_additive else None
        if knots is None:
            ordinary = np.sort(x[np.isfinite(x) & ~np.isin(x, special)])
            nearest = np.rint(np.multiply(_QUANTILES, len(ordinary) - 1)).astype(np.int64)
            knots = ordinary[nearest] if len(ordinary) else ordinary
        # The knots on either side of a special value are no row's value.
        is_seen = known.searchsorted(knots) < known.searchsorted(knots, "right")
        values = np.union1d(knots[is_seen], special)
        values, share = _numbers(x, self._weight, values, special, bool(np.isnan(seen).any()))
        return self._shape(place, column, values, share, special)

    def _shape(
        self, place: int, column: Column, values: Floats, share: Floats, special: Floats
    ) -> Shape:
        model, rows = self._model, self._rows
        score: Callable[[Floats], Floats] = model.log_odds
        if column.kind == "date" or place >= rows.shape[1]:  # the date's other parts must stay
            rows, score = Deriver.pack(model.derived).extend(rows), model.ensemble.log_odds
        changed = np.repeat(rows[None], len(values), axis=0)
        changed[:, :, place] = values[:, None]
        mean = score(changed.reshape(-1, rows.shape[1])).reshape(len(values), -1).mean(axis=1)
        effect = mean - np.average(mean, weights=share + 1e-12)
        return Shape(column, values, (), effect, share, np.isin(values, special), self._is_additive)


def _levels(codes: Floats, weight: Floats, count: int, limit: int) -> tuple[Floats, Floats]:
    known = codes < count
    share = np.bincount(codes[known].astype(np.int64), weight[known], count).astype(np.float64)
    commonest = np.argsort(-share, kind="stable")[:limit]
    return commonest.astype(np.float64), share[commonest]


def _knots(model: FrozenModel, index: int) -> Floats | None:
    terms = _terms(model.ensemble)
    return next((t.knots for t in terms if t.feature == index and isinstance(t, Curve)), None)


def _numbers(
    x: Floats, weight: Floats, values: Floats, special: Floats, had_missing: bool
) -> tuple[Floats, Floats]:
    """Count each row under its own special value, or the nearest ordinary one, or as missing."""
    ordinary = np.flatnonzero(~np.isin(values, special))
    place, is_exact = np.empty(len(x), np.int64), np.ones(len(x), np.bool_)
    if len(ordinary):
        middles = values[ordinary][:-1] / 2 + values[ordinary][1:] / 2
        ranks = np.empty(len(x), np.uint32)
        count_below(middles, np.array(x), ranks)
        place, is_exact = ordinary[ranks], np.isin(x, special) | np.isnan(x)
    place[is_exact] = values.searchsorted(x[is_exact])
    values = np.append(values, np.nan) if had_missing or not len(values) else values
    return values, np.bincount(place, weight, len(values))[: len(values)].astype(np.float64)
