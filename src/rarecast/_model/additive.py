"""Additive terms, the form in which a logistic model is stored, and the kernel that sums them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from msgspec import Struct, structs

from rarecast._core.arrays import Floats, Ints
from rarecast._core.jit import fallback_of, kernel
from rarecast._model.component import (
    LARGEST_EFFECT,
    Component,
    is_bounded,
    is_piecewise_linear,
    require,
)
from rarecast._model.search import count_below
from rarecast._model.trees.arrays import run_starts

_BLOCK = 1024
_NO_EFFECTS = np.empty((0, 0))  # None would compile a second kernel


class Curve(Struct, frozen=True, eq=False, tag="curve"):
    """A number's effect: piecewise linear through the knots, and constant beyond their ends."""

    feature: int
    knots: Floats  # strictly increasing; one or more
    values: Floats
    missing: float  # the whole effect where x is NaN


class Levels(Struct, frozen=True, eq=False, tag="levels"):
    """A category's effect, by its code."""

    feature: int
    values: Floats
    missing: float  # the effect where the code is NaN or beyond the values


class AdditiveTerms(Component, frozen=True, eq=False):
    """One or more terms, each the effect of a single feature."""

    terms: tuple[Curve | Levels, ...]

    def score(self, columns: Floats, total: Floats) -> None:
        """Add every term to each row's total."""
        _add_terms(*self._packed, columns, total, _NO_EFFECTS)

    def credit(self, columns: Floats, total: Floats, effects: Floats) -> None:
        """Score, and add each term to the effect of its feature."""
        _add_terms(*self._packed, columns, total, effects)

    @property
    def size(self) -> dict[str, int]:
        """The number of terms."""
        return {"additive term": len(self.terms)}

    def rescaled(self, factor: float) -> Self:
        """Return the terms with their effects multiplied."""
        scaled = (
            structs.replace(term, values=term.values * factor, missing=term.missing * factor)
            for term in self.terms
        )
        return type(self)(tuple(scaled))

    def renumbered(self, new_index: Ints) -> Self:
        """Return the terms for a matrix in which feature ``j`` is at ``new_index[j]``."""
        moved = (structs.replace(term, feature=int(new_index[term.feature])) for term in self.terms)
        return type(self)(tuple(moved))

    def validate(self, n_features: int) -> None:
        """Check each term's feature, effects and knots."""
        for term in self.terms:
            require(0 <= term.feature < n_features, "a term reads a feature that does not exist")
            require(is_bounded(term.values, term.missing), "a term's effect is out of range")
            if isinstance(term, Curve):
                require(len(term.knots) > 0, "a curve has no knots")
                is_ordered = is_piecewise_linear(term.knots, term.values)
                require(is_ordered, "a curve's knots are out of order")

    @classmethod
    def merged(cls, components: Sequence[Self]) -> Sequence[Self]:
        """Return all the terms as one component."""
        return [cls(tuple(term for component in components for term in component.terms))]

    def summed(self) -> Self:
        """Return the same sum, with the terms that share a feature and its knots added up."""
        sums: dict[tuple[int, bytes], Curve | Levels] = {}
        for term in self.terms:
            key = term.feature, term.knots.tobytes() if isinstance(term, Curve) else b""
            if earlier := sums.get(key):
                values, missing = earlier.values + term.values, earlier.missing + term.missing
                term = structs.replace(term, values=values, missing=missing)
            sums[key] = term
        return type(self)(tuple(sums.values()))

    @cached_property
    def _packed(self) -> tuple[Ints, Floats, Floats]:
        """The terms as three arrays, for the kernel."""
        tables = [_segments(t) if isinstance(t, Curve) else _levels(t) for t in self.terms]
        starts = run_starts([table.shape[1] for table in tables])
        layout = [
            (term.feature, isinstance(term, Curve), starts[i], starts[i + 1])
            for i, term in enumerate(self.terms)
        ]
        return (
            np.array(layout, np.int64),
            np.array([term.missing for term in self.terms], np.float64),
            np.ascontiguousarray(np.hstack(tables)),
        )


def _segments(curve: Curve) -> Floats:
    """Return the start, value and gradient of the line below, between and above the knots."""
    table = np.zeros((3, len(curve.knots) + 1))
    table[:2, 1:] = curve.knots, curve.values
    table[:2, 0] = table[:2, 1]
    with np.errstate(over="ignore"):
        table[2, 1:-1] = np.diff(curve.values) / np.diff(curve.knots)
    return table


def _levels(levels: Levels) -> Floats:
    table = np.zeros((3, len(levels.values)))
    table[1] = levels.values
    return table


@kernel
def _add_terms(
    layout: Ints, missings: Floats, table: Floats, columns: Floats, total: Floats, effects: Floats
) -> None:
    size = min(_BLOCK, len(total))
    ranks, term_effect = np.empty(size, np.uint32), np.empty(size)
    for start in range(0, len(total), _BLOCK):
        for term in range(len(layout)):
            feature, is_curve, first, end = layout[term]
            missing = missings[term]
            knot, value, gradient = table[0, first:end], table[1, first:end], table[2, first:end]
            values, sums = columns[feature, start : start + _BLOCK], total[start:]
            if is_curve:
                count_below(knot[1:], values, ranks)
                for row in range(len(values)):
                    x, segment = values[row], ranks[row]
                    rise = gradient[segment] * (x - knot[segment]) if gradient[segment] else 0.0
                    effect = value[segment] + rise
                    effect = effect if effect < LARGEST_EFFECT else LARGEST_EFFECT
                    term_effect[row] = max(effect, -LARGEST_EFFECT) if x == x else missing
                    sums[row] += term_effect[row]
            else:
                for row in range(len(values)):
                    x = values[row]
                    term_effect[row] = value[np.uint64(x)] if 0 <= x < len(value) else missing
                    sums[row] += term_effect[row]
            if len(effects):
                sums = effects[feature, start:]
                for row in range(len(values)):
                    sums[row] += term_effect[row]


@fallback_of(_add_terms)
def _add_terms_in_numpy(
    layout: Ints, missings: Floats, table: Floats, columns: Floats, total: Floats, effects: Floats
) -> None:
    for (feature, is_curve, first, end), missing in zip(layout.tolist(), missings, strict=True):
        x, (knot, value, gradient) = columns[feature], table[:, first:end]
        if is_curve:
            segment = np.searchsorted(knot[1:], x)
            with np.errstate(all="ignore"):
                rise = np.where(gradient[segment], gradient[segment] * (x - knot[segment]), 0.0)
                term_effect = np.fmin(value[segment] + rise, LARGEST_EFFECT).clip(-LARGEST_EFFECT)
            term_effect[np.isnan(x)] = missing
        else:
            codes = np.where((x >= 0) & (x < len(value)), x, -1)
            term_effect = np.append(value, missing)[codes.astype(np.int64)]
        total += term_effect
        if len(effects):
            effects[feature] += term_effect
