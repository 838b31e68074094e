"""Sharing a derived feature's contribution among the numbers that it is made of."""

import numpy as np
from msgspec import structs

from rarecast._core.arrays import Floats
from rarecast._features.derivation import Derived, Deriver

ARITHMETIC = ("difference", "ratio", "log_ratio", "sum", "product")


def operand_shares(feature: Derived, values: Floats, medians: Floats) -> Floats:
    """Return each operand's share in each row, given their values as rows by operands.

    An operand's push is how far the feature would move back if the operand were at its median. An
    operand that pushes against the result gets nothing: a high limit is not why debt / limit is
    high. Where no push can be measured, as with a missing value, the shares are equal.
    """
    count = len(medians)
    deriver = Deriver.pack([structs.replace(feature, operands=tuple(range(count)))])

    def move_from(reset: Floats) -> Floats:
        """Return an eighth of the move, so that three huge moves add up without overflow."""
        return np.asarray(actual / 8 - deriver.extend(np.where(reset, medians, values))[:, -1] / 8)

    actual = deriver.extend(values)[:, -1]
    with np.errstate(invalid="ignore"):
        direction = np.sign(move_from(np.ones(count)))
        pushes = np.column_stack([move_from(reset) * direction for reset in np.eye(count)]).clip(0)
        shares = pushes / pushes.sum(axis=1, keepdims=True)
    return np.where(np.isfinite(shares).all(axis=1, keepdims=True), shares, 1 / count)
