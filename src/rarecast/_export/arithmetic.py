"""Functions that are built from the graph's operators, because engines lack them or differ."""

import sys

import numpy as np

from rarecast._export.graph import Node, call, where

LARGEST = sys.float_info.max


def finite(x: Node) -> Node:
    """Return x, or missing where it is infinite or NaN."""
    return where(abs(x) <= LARGEST, x)


def clip(x: Node, low: float, high: float) -> Node:
    """Hold x between two bounds."""
    return where(x < low, low, where(x > high, high, x))


def floor(x: Node) -> Node:
    """Round down."""
    return call("floor", x)


def modulo(x: Node, period: float) -> Node:
    """Return Python's ``x % period`` to the last bit, as a tree may split between close values.

    The period is cut into two halves of its digits, whose multiples are exact (Cody and Waite).
    """
    high, quotient = float(np.float32(period)), x // period
    if high == period:
        return x - quotient * period
    rest = x - quotient * high - quotient * (period - high)
    return where(rest < 0, rest + period, rest)  # the division may round up to a whole number


def round_half_even(x: Node) -> Node:
    """Round as NumPy does. Most databases round a half away from zero."""
    down = floor(x)
    is_odd_half = call("equal", modulo(x, 2), 1.5)
    return down + where(x - down > 0.5, 1, where(is_odd_half, 1, 0))


def softplus(x: Node) -> Node:
    """Return log(1 + exp(x)), without an overflow or underflow, which PostgreSQL refuses."""
    small = call("exp", -abs(clip(x, -700, 700)))
    return where(x > 0, x, 0) + call("log", small + 1)
