"""Random sums and products of two or three numbers, which let a tree cut across the axes."""

from collections.abc import Mapping

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._core.hashing import draw
from rarecast._features.derivation import Derived, Operation

_MAX_COMBINATIONS = 150
_MAX_CELLS = 3e7  # combinations times rows
_DRAWS_PER_COMBINATION = 3  # as some draws repeat
_SHARE_OF_SUMS = 0.75
_BASE_USE = 0.2  # a share of the mean use, so that a number that the pilot did not use can be drawn


def random_combinations(
    matrix: Floats, uses: Mapping[int, float], rows: int, seed: int
) -> tuple[Derived, ...]:
    """Draw as many distinct combinations as the budget of cells allows for ``rows`` rows.

    ``uses`` says how often the pilot split on each number, and the more often, the likelier it is
    to be an operand. A sum's terms are scaled to equal spread in the matrix.
    """
    spreads = {j: spread for j in sorted(uses) if 0 < (spread := _spread(matrix[:, j])) < np.inf}
    count = int(min(_MAX_COMBINATIONS, _MAX_CELLS / rows))
    if len(spreads) < 2:
        return ()
    numbers, chance = np.array(list(spreads)), np.array([uses[j] for j in spreads], np.float64)
    chance += _BASE_USE * chance.mean() or 1
    drawn: dict[object, Derived] = {}
    for attempt in range(_DRAWS_PER_COMBINATION * count):
        if len(drawn) == count:
            break
        uniform = draw(seed, f"combination {attempt}", np.arange(len(numbers) + 4))
        # The smallest keys are a weighted sample without replacement (Efraimidis and Spirakis).
        order = np.argsort(-np.log1p(-uniform[4:]) / chance, kind="stable")
        operands = tuple(sorted(numbers[order[: 2 + (uniform[0] < 0.5)]].tolist()))
        signs = np.append(1.0, np.where(uniform[1:3] < 0.5, 1.0, -1.0))[: len(operands)]
        operation: Operation = "sum" if uniform[3] < _SHARE_OF_SUMS else "product"
        table = signs
        if operation == "sum":  # two digits are enough, and keep the name short
            table = signs * [float(f"{spreads[operands[0]] / spreads[j]:.2g}") for j in operands]
        if np.isfinite(table).all():
            drawn.setdefault((operation, operands, *signs), Derived(operation, operands, table))
    return tuple(drawn.values())


def _spread(values: Floats) -> float:
    """Return the range of the central 80% of the values, or of all the values if that is 0."""
    finite = values[np.isfinite(values)]
    if not len(finite):
        return 0.0
    least, low, high, most = np.quantile(finite, [0, 0.1, 0.9, 1], method="nearest").tolist()
    return float(high - low or most - least)
