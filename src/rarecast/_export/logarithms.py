"""Keeping a logarithm's last bit from deciding a split, as engines round it differently.

That bit matters where a tree splits at a value that many rows have, such as a residual of 0.
"""

from decimal import Context, Decimal
from math import log

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._export.arithmetic import clip, floor
from rarecast._export.graph import Node, TableLookup
from rarecast._features.derivation import Derived, Deriver

_LOG_RATIO = Deriver.pack([Derived("log_ratio", (0, 1))])
_LEAST_EXPONENT, _GREATEST_EXPONENT = -1074, 1023
_STEPS = 256  # the tabulated logarithms are those of the multiples of 1 / _STEPS


def largest_ratios(bounds: Floats) -> Floats:
    """Return the largest ratio whose logarithm, as the library computes it, is within each bound.

    Bisect the bit patterns, which sort as positive floats do. Return 0 where no ratio qualifies.
    """
    low = np.zeros(len(bounds), np.int64)
    high = np.full(len(bounds), np.inf).view(np.int64)
    while (high - low > 1).any():
        middle = low + (high - low) // 2
        ratios = np.column_stack([middle.view(np.float64), np.ones(len(bounds))])
        is_within = _LOG_RATIO.extend(ratios)[:, -1] <= bounds
        low, high = np.where(is_within, middle, low), np.where(is_within, high, middle)
    return low.view(np.float64)


def refined_log(x: Node, estimate: Node) -> Node:
    """Return log(x) from an estimate of it, computed with some 15 more bits and rounded once.

    So it nearly always equals the C library's, which the model was trained with. With
    x = 2^e c (1 + u), it adds e log 2, a tabulated log c and a series in u, each in two floats.
    """
    e = clip(floor(estimate / log(2) + 0.5), _LEAST_EXPONENT, _GREATEST_EXPONENT)
    powers = np.ldexp(1.0, np.arange(_LEAST_EXPONENT, _GREATEST_EXPONENT + 1))
    mantissa = x / _entry(powers, e - _LEAST_EXPONENT)
    step = floor(mantissa * _STEPS + 0.5)
    c = step / _STEPS
    u = (mantissa - c) / c
    scaled = u * (2**27 + 1)
    u_high = scaled - (scaled - u)  # its first 26 bits (Veltkamp), so that the product is exact
    u_low = (mantissa - c - u_high * c) / c
    series = u * (1 / 7)
    for power in range(6, 1, -1):
        series = u * (1 / power - series)
    logs = np.array([(0.0, 0.0), *(_two_part_log(n / _STEPS) for n in range(1, 2 * _STEPS + 1))])
    two_high, two_low = _two_part_log(2)
    high = e * two_high + _entry(logs[:, 0], step)
    low = e * two_low + _entry(logs[:, 1], step) + u_low - u * series
    rounded = high + u_high
    return rounded + (high - rounded + u_high + low)


def _entry(table: Floats, index: Node) -> Node:
    return TableLookup(index, tuple(range(len(table))), table)


def _two_part_log(x: float) -> tuple[float, float]:
    """Return a logarithm as a multiple of 2^-42, whose sums here are exact, and the remainder."""
    context = Context(prec=40)
    exact = context.ln(Decimal(x))
    high = round(float(exact) * 2**42) / 2**42
    return high, float(context.subtract(exact, Decimal(high)))
