"""Correcting and calibrating the probabilities of any model."""

from typing import Any, Self

import numpy as np
from msgspec import structs
from numpy.typing import ArrayLike

from rarecast._calibration.calibration_map import CalibrationMap
from rarecast._calibration.correction import (
    checked_event_rate,
    checked_keep_rate,
    prevalence_factor,
    scale_odds,
)
from rarecast._calibration.fit import METHODS, finite_range, fit_calibration
from rarecast._core.arrays import Floats
from rarecast._core.errors import UsageError, check_choice
from rarecast._core.odds import logit
from rarecast._evaluation.inputs.arrays import Vector, labelled_scores, read_probabilities
from rarecast._storage import manifest
from rarecast._storage.conversion import from_stored, to_stored
from rarecast._storage.pickles import pickled_by_public_name


def correct_undersampling(y_proba: ArrayLike, *, negative_keep_rate: float) -> Floats:
    """Return the true probabilities behind those of a model trained on under-sampled rows.

    A probability q becomes ``b * q / (b * q + 1 - q)``, where b is the keep rate. Correct each
    bag of an ensemble before averaging them.

    Parameters
    ----------
    y_proba : array-like
        The model's probabilities of the event.
    negative_keep_rate : float
        The non-events kept, divided by all non-events (not by all rows).

    Examples
    --------
    >>> correct_undersampling([0.5, 0.9], negative_keep_rate=1 / 9).round(3)
    array([0.1, 0.5])
    """
    return _with_odds_scaled(y_proba, checked_keep_rate(negative_keep_rate))


def adjust_prevalence(y_proba: ArrayLike, *, old: float, new: float) -> Floats:
    """Move probabilities to a population with another event rate.

    It assumes that events still look as they did, and so do non-events: only their mix differs.

    Parameters
    ----------
    y_proba : array-like
        Probabilities of the event that are right where its rate is ``old``.
    old, new : float
        The two event rates, as fractions.

    Examples
    --------
    >>> adjust_prevalence([0.1, 0.5], old=0.1, new=0.01).round(3)
    array([0.01 , 0.083])
    """
    factor = prevalence_factor(checked_event_rate("old", old), checked_event_rate("new", new))
    return _with_odds_scaled(y_proba, factor)


@pickled_by_public_name
class Calibrator:
    """Learns, from rows that a model has not seen, how to make its probabilities true.

    Parameters
    ----------
    method : {"auto", "sigmoid", "beta", "isotonic", "none"}
        "auto" matches the mean to the event rate, and reshapes the probabilities only as far as
        the evidence warrants. All but "isotonic" keep the ranking, and none gives 0 or 1.

    Examples
    --------
    >>> y_proba = [0.2] * 500 + [0.8] * 500
    >>> y_true = [1] * 5 + [0] * 495 + [1] * 50 + [0] * 450
    >>> Calibrator("sigmoid").fit(y_proba, y_true).predict([0.2, 0.8]).round(3)
    array([0.01, 0.1 ])
    """

    def __init__(self, method: str = "auto") -> None:
        check_choice("method", method, METHODS)
        self._method = method
        self._map: CalibrationMap | None = None
        self._range = (0.0, 1.0)

    def fit(
        self, y_proba: ArrayLike, y_true: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn from probabilities of the event, and the labels of the same rows."""
        probability = _probabilities(y_proba)
        scored = labelled_scores(y_true, probability, sample_weight=sample_weight)
        bounds = finite_range(probability[scored.weights > 0])
        log_odds = scored.with_score(logit(probability.clip(*bounds)))
        self._map, self._range = fit_calibration(log_odds, self._method), bounds
        return self

    def predict(self, y_proba: ArrayLike) -> Floats:
        """Return the calibrated probabilities of the event."""
        if self._map is None:
            raise UsageError("This Calibrator has not been fitted. Call fit(y_proba, y_true).")
        return self._map.apply(logit(_probabilities(y_proba).clip(*self._range)))

    def __getstate__(self) -> dict[str, Any]:
        fields = self._map and structs.asdict(to_stored(self._map))
        return {"method": self._method, "map": fields, "range": self._range}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_map" in state:  # the first release pickled the attributes
            self._method, stored, self._range = state["_method"], state["_map"], state["_range"]
        else:
            self._method, self._range = state["method"], state["range"]
            stored = state["map"] and manifest.CalibrationMap(**state["map"])
        self._map = from_stored(stored)

    def __repr__(self) -> str:
        return f"Calibrator(method={self._method!r})"


def _with_odds_scaled(y_proba: ArrayLike, factor: float) -> Floats:
    if np.isscalar(y_proba):
        return _with_odds_scaled(np.atleast_1d(y_proba), factor).reshape(())
    return scale_odds(_probabilities(y_proba), factor)


def _probabilities(y_proba: ArrayLike) -> Floats:
    return read_probabilities(Vector.of("y_proba", y_proba), "calibrating or correcting")
