"""Tests of whether a category's levels help to predict the label, beyond chance.

A level can help by its event rate, by its size, in a cross with another category, or by saying what
is usual for a number. Each row is judged from the other units of its level, as a new row would be.
The sample is richer in events than the table, which cannot make a useless category seem to help.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._dataset.sample import Sample
from rarecast._features.encodings import level_indices
from rarecast._features.inputs import Schema

_SIGNIFICANCE = 0.001  # for each kind of test
_CAUTION = 5  # the p-values of event rates are about this many times too large on pure noise
_PRIOR_VARIANCE = 2.0  # about that of two events; a level with less counts for less
_MAX_PARTNERS, _MAX_NUMBERS, _MAX_RATIO_OPERANDS = 12, 30, 5
_MIN_CORRELATION = 0.3  # of a number with its usual value for the level
_NUMBER_BINS = 20


def levels_help(sample: Sample, schema: Schema, category: int, rows: Bools) -> bool:
    """Say whether telling a category's levels apart helps, among these rows."""
    event = sample.targets.event[rows]
    if event.all() or not event.any():
        return False
    p_values = _p_values(sample.matrix[rows], event, sample.targets.unit[rows], schema, category)
    return any(p_value < _SIGNIFICANCE for p_value in p_values)


def _p_values(
    matrix: Floats, event: Bools, units: Ints, schema: Schema, category: int
) -> Iterator[float]:
    """Yield the p-value of each test, the cheapest first, times the number of tests of its kind."""
    sizes, units = [len(feature.levels) for feature in schema.inputs], _numbered(units)
    codes = level_indices(matrix[:, category], sizes[category])
    levels, overall = _RowsByLevel(codes, units), np.full(len(event), event.mean())
    yield levels.p_value_of_rates(event, overall)
    yield levels.p_value_of_best_level(event)
    yield _p_value_of_trend(np.log1p(levels.of_others(np.ones(len(event)))), event, overall, units)

    partners = [j for j, size in enumerate(sizes) if size and j != category][:_MAX_PARTNERS]
    for partner in partners:
        other = level_indices(matrix[:, partner], sizes[partner])
        cross = _RowsByLevel(_numbered(codes * (sizes[partner] + 1) + other), units)
        yield len(partners) * cross.p_value_of_rates(event, _means(event, other))

    numbers = _numbers(matrix, schema)
    for values in numbers:
        yield 2 * len(numbers) * _p_value_of_residuals(values, levels, event, units)


class _RowsByLevel:
    """Rows, each with a level and a unit, both numbered from 0."""

    def __init__(self, codes: Ints, units: Ints) -> None:
        self._codes = codes
        has_groups = units.max() + 1 < len(units)
        # A cell is one unit's rows within one level.
        self._cells = _numbered(codes * len(units) + units) if has_groups else units

    def of_others(self, values: Floats) -> Floats:
        """Return, for each row, the sum over the other units of its level."""
        return _sums(values, self._codes) - _sums(values, self._cells)

    def p_value_of_rates(self, event: Bools, expected: Floats) -> float:
        """Test whether the units of a level err in the same direction.

        This is the score test for a variance component, with Satterthwaite's chi-squared
        approximation. It takes the larger of the expected and the observed variance.
        """
        from scipy.special import chdtrc

        residual, variance = event - expected, expected * (1 - expected)
        weight = 1 / (_sums(variance, self._codes) + _PRIOR_VARIANCE)
        statistic = (weight * residual) @ self.of_others(residual)
        by_level = max(
            (
                np.bincount(self._codes, 2 * weight**2 * variances * self.of_others(variances))
                for variances in (variance, residual * _sums(residual, self._cells))
            ),
            key=np.sum,
        )
        if statistic <= 0 or by_level.sum() < 1e-9:
            return 1.0
        freedom = by_level.sum() ** 2 / (by_level @ by_level)
        chi_squared = freedom + statistic * np.sqrt(2 * freedom / by_level.sum())
        return float(chdtrc(freedom, chi_squared)) / _CAUTION

    def p_value_of_best_level(self, event: Bools) -> float:
        """Test whether any one level stands out, by the Chernoff bound on its units' mean label."""
        from scipy.special import rel_entr

        weight = 1 / _sums(np.ones(len(event)), self._cells)
        units, events = (np.bincount(self._codes, weights) for weights in (weight, weight * event))
        rate, others = events.sum() / units.sum(), (units - events).clip(0)
        divergence = rel_entr(events, units * rate) + rel_entr(others, units * (1 - rate))
        return float(np.count_nonzero(units) * np.exp(-divergence.max()))


def _p_value_of_residuals(values: Floats, levels: _RowsByLevel, event: Bools, units: Ints) -> float:
    """Test whether a number's distance from its level's mean says more than the number does."""
    known = np.isfinite(values)
    others = levels.of_others(known.astype(np.float64))
    usable = known & (others > 0)
    if usable.sum() < 2 * _NUMBER_BINS:
        return 1.0
    edges = np.quantile(values[known], np.linspace(0.01, 0.99, _NUMBER_BINS))
    values = values.clip(edges[0], edges[-1]) - edges[_NUMBER_BINS // 2]
    values /= np.abs(values[known]).max() or 1
    usual = levels.of_others(np.where(known, values, 0))[usable] / others[usable]
    values, event = values[usable], event[usable]
    covariance = np.cov(values, usual)
    if covariance[0, 1] <= _MIN_CORRELATION * np.sqrt(covariance[0, 0] * covariance[1, 1]):
        return 1.0
    bins = np.sort(values)[:: len(values) // _NUMBER_BINS].searchsorted(values)
    return min(
        _p_value_of_trend(
            distance - _means(distance, bins), event, _means(event, bins), units[usable]
        )
        for distance in (values - usual, np.abs(values - usual))
    )


def _p_value_of_trend(values: Floats, event: Bools, expected: Floats, units: Ints) -> float:
    """Test whether the errors rise or fall with the values, by a score test."""
    from scipy.special import chdtrc

    centred = values - values.mean()
    by_unit = np.bincount(units, centred * (event - expected))
    variance = max(by_unit @ by_unit, (expected * (1 - expected)) @ centred**2)
    return float(chdtrc(1, by_unit.sum() ** 2 / (variance + 1e-9)))


def _numbers(matrix: Floats, schema: Schema) -> list[Floats]:
    """Return the number columns, as logarithms where positive, and log ratios of pairs of them."""
    indices = [j for j, column in enumerate(schema.columns) if column.kind == "number"]
    columns = [np.where(np.isinf(x), np.nan, x) for x in matrix[:, indices[:_MAX_NUMBERS]].T]
    logs = [np.log(x) for x in columns if not (x <= 0).any()]
    ratios = [a - b for a, b in combinations(logs[:_MAX_RATIO_OPERANDS], 2)]
    return [*ratios, *logs, *(x for x in columns if (x <= 0).any())]


def _numbered(keys: Ints) -> Ints:
    return np.unique(keys, return_inverse=True)[1]


def _sums(values: Floats | Bools, keys: Ints) -> Floats:
    """Return, for each row, the sum over the rows of its key."""
    return np.bincount(keys, values)[keys].astype(np.float64)


def _means(values: Floats | Bools, keys: Ints) -> Floats:
    return _sums(values, keys) / np.bincount(keys)[keys]
