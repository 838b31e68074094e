"""Additive terms: what a logistic model reduces to."""

from msgspec import Struct

from rarecast._core.arrays import Floats


class Curve(Struct, frozen=True, eq=False, tag="curve"):
    """A number's effect: a line through the knots, level beyond their ends."""

    feature: int
    knots: Floats  # strictly increasing; one or more
    values: Floats
    missing: float  # the whole effect where x is NaN


class Levels(Struct, frozen=True, eq=False, tag="levels"):
    """A category's effect, by its code."""

    feature: int
    values: Floats
    missing: float  # the effect where the code is NaN or beyond the values
