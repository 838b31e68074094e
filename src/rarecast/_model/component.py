"""The interface that every kind of fitted model implements, and the checks that they share."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from rarecast._core.arrays import Floats, Ints

LARGEST_EFFECT = 1e100  # far beyond any real effect, and no sum of effects overflows


class Component(Struct, frozen=True, eq=False, dict=True):
    """One summand of a bag model's log-odds: trees, additive terms or a scikit-learn classifier.

    ``columns`` is always a C-contiguous array of features by rows. Any number of threads may share
    a component. It may cache what it prepares for scoring, and it pickles without that cache.
    """

    can_credit: ClassVar[bool] = True  # it implements `credit`, which reasons need
    is_plain_data: ClassVar[bool] = True  # so that a model file can hold it

    @abstractmethod
    def score(self, columns: Floats, total: Floats) -> None:
        """Add each row's log-odds to its total."""

    def credit(self, columns: Floats, total: Floats, effects: Floats) -> None:
        """Score, and add each feature's effect in each row. Effects and `base` sum to the score."""
        raise NotImplementedError

    def credit_exactly(self, columns: Floats, total: Floats, effects: Floats) -> None:
        """Score, and add each feature's Shapley value, where `credit` only approximates that."""
        self.credit(columns, total, effects)

    @property
    def base(self) -> float:
        """The part of the score that is credited to no feature."""
        return 0.0

    @property
    def size(self) -> dict[str, int]:
        """Counts of its contents, such as ``{"tree": 300}``, for a model's summary."""
        return {}

    @abstractmethod
    def rescaled(self, factor: float) -> Self:
        """Return the component with its scores multiplied."""

    @abstractmethod
    def renumbered(self, new_index: Ints) -> Self:
        """Return the component for a matrix in which feature ``j`` is at ``new_index[j]``."""

    @abstractmethod
    def validate(self, n_features: int) -> None:
        """Raise ValueError for any index or value out of range, as the kernels check none."""

    @classmethod
    def merged(cls, components: Sequence[Self]) -> Sequence[Self]:
        """Return components with the same sum. One call of a kernel is quicker than several."""
        return components


def require(condition: object, cause: str) -> None:
    """Raise ValueError with the cause, unless the condition holds."""
    if not condition:
        raise ValueError(cause)


def is_within(values: ArrayLike, low: float, high: ArrayLike) -> bool:
    """Say whether low <= value < high throughout. NaN is within no range."""
    values = np.asarray(values)
    return bool(np.all((values >= low) & (values < np.asarray(high))))


def is_bounded(*values: ArrayLike) -> bool:
    """Say whether all these log-odds can be added up without overflow."""
    return all(is_within(array, -LARGEST_EFFECT, LARGEST_EFFECT) for array in values)


def is_piecewise_linear(knots: Floats, values: Floats) -> bool:
    """Say whether the knots rise strictly, and each has a bounded value."""
    rising = np.isfinite(knots).all() and (knots[1:] > knots[:-1]).all()
    return bool(rising) and len(knots) == len(values) and is_bounded(values)
