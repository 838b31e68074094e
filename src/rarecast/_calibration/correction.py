"""Correcting probabilities for a population that differs only in its event rate."""

from numbers import Real

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._core.errors import UsageError


def scale_odds(probability: Floats, factor: float) -> Floats:
    """Multiply the odds by a factor. With a keep rate as the factor, that undoes under-sampling."""
    scaled = factor * probability
    return np.asarray(scaled / (scaled + (1 - probability)))


def prevalence_factor(old: float, new: float) -> float:
    """Return what the odds are multiplied by when the event rate goes from old to new."""
    return new / (1 - new) * (1 - old) / old


def checked_event_rate(argument: str, rate: object) -> float:
    """Return the rate as a float; raise UsageError unless it is strictly between 0 and 1."""
    if not isinstance(rate, Real) or not 0 < float(rate) < 1:
        raise UsageError(
            f"{argument} is {rate!r}. Give an event rate between 0 and 1, such as 0.02 for 2%."
        )
    return float(rate)


def checked_keep_rate(rate: object) -> float:
    """Return the keep rate as a float; raise UsageError unless it is above 0 and at most 1."""
    if not isinstance(rate, Real) or not 0 < float(rate) <= 1:
        raise UsageError(
            f"negative_keep_rate is {rate!r}. Give the non-events kept divided by all non-events: "
            "above 0 and at most 1."
        )
    return float(rate)
