"""Each column's effect on the log-odds, by partial dependence (Friedman 2001) on training rows."""

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._dataset.prepare import PreparedData
from rarecast._evaluation.results import Shape
from rarecast._features.special_values import special_values
from rarecast._model.additive import AdditiveTerms, Curve
from rarecast._model.model import FrozenModel

_ROWS_FOR_SHARES = 50_000
_ROWS_TO_AVERAGE = 50
_QUANTILES = (0.005, 0.02, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.98, 0.995)
_MAX_LEVELS, _MAX_EXACT_LEVELS = 15, 5000
_MAX_COLUMNS = 100  # as the work grows with their square
_SAME_VALUE = 1e-8  # relatively; the knots on either side of a special value are this near it


def shapes_of(
    data: PreparedData, model: FrozenModel, importance: dict[str, float], is_additive: bool
) -> tuple[Shape, ...]:
    """Return the shapes, the most important column's first. An additive model needs one row."""
    rows, columns = data.random_rows(_ROWS_FOR_SHARES), model.schema.columns
    weight = rows.weights() / rows.weights().sum()
    averaged = np.random.default_rng(0).choice(
        len(weight), 1 if is_additive else _ROWS_TO_AVERAGE, p=weight
    )
    background = rows.matrix[averaged]
    order = sorted(range(len(columns)), key=lambda j: -importance.get(columns[j].name, 0))
    shapes = []
    for index in [j for j in order if columns[j].kind != "text"][
        : None if is_additive else _MAX_COLUMNS
    ]:
        spec, x, special = model.schema.inputs[index], rows.matrix[:, index], np.empty(0)
        if spec.column.kind == "category":
            limit = _MAX_EXACT_LEVELS if is_additive else _MAX_LEVELS
            values, share = _levels(x, weight, len(spec.levels), limit)
        else:
            known = np.sort(data.uniform_sample.matrix[:, index])
            special = special_values(known[np.isfinite(known)])
            values = _grid(x, special, _knots(model, index) if is_additive else None)
            values, share = _numbers(x, weight, values, special, spec.had_missing)
        changed = np.repeat(background[None], len(values), axis=0)
        changed[:, :, index] = values[:, None]
        mean = (
            model.log_odds(changed.reshape(-1, len(columns))).reshape(len(values), -1).mean(axis=1)
        )
        labels = tuple(spec.levels[int(code)] for code in values) if spec.levels else ()
        effect, is_special = (
            mean - np.average(mean, weights=share + 1e-12),
            np.isin(values, special),
        )
        shapes.append(Shape(spec.column, values, labels, effect, share, is_special, is_additive))
    return tuple(shapes)


def _levels(codes: Floats, weight: Floats, count: int, limit: int) -> tuple[Floats, Floats]:
    known = ~np.isnan(codes)
    share = np.bincount(codes[known].astype(np.int64), weight[known], count).astype(np.float64)
    commonest = np.argsort(-share, kind="stable")[:limit]
    return commonest.astype(np.float64), share[commonest]


def _knots(model: FrozenModel, index: int) -> Floats | None:
    terms = (
        t
        for each in model.ensemble.components
        if isinstance(each, AdditiveTerms)
        for t in each.terms
    )
    return next((t.knots for t in terms if t.feature == index and isinstance(t, Curve)), None)


def _grid(x: Floats, special: Floats, knots: Floats | None) -> Floats:
    """Return the values to show: the special ones, and a curve's knots or else some quantiles."""
    if knots is not None:
        gap = np.abs(knots[:, None] - special).min(axis=1, initial=np.inf)
        return np.union1d(knots[gap > _SAME_VALUE * np.abs(knots).clip(1)], special)
    ordinary = x[np.isfinite(x) & ~np.isin(x, special)]
    quantiles = np.quantile(ordinary, _QUANTILES, method="nearest") if len(ordinary) else ordinary
    return np.union1d(quantiles, special)


def _numbers(
    x: Floats, weight: Floats, values: Floats, special: Floats, had_missing: bool
) -> tuple[Floats, Floats]:
    """Count each row under its own special value, or the nearest ordinary one, or as missing."""
    ordinary = np.flatnonzero(~np.isin(values, special))
    place = values.searchsorted(x)  # right for special values, and for missing ones
    if len(ordinary):
        middles = values[ordinary][:-1] / 2 + values[ordinary][1:] / 2
        place = np.where(
            np.isin(x, special) | np.isnan(x), place, ordinary[middles.searchsorted(x)]
        )
    values = np.append(values, np.nan) if had_missing or not len(values) else values
    return values, np.bincount(place, weight, len(values))[: len(values)].astype(np.float64)
