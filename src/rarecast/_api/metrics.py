"""Builds the functions of `rarecast.metrics` from the catalogue, so that all behave alike."""

import warnings
from collections.abc import Callable
from math import inf, isnan, nan
from numbers import Real
from typing import Literal, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from rarecast._core.arrays import Bools, Floats
from rarecast._core.errors import DataError, DataWarning, UsageError
from rarecast._core.label import Classes
from rarecast._evaluation.inputs import arrays
from rarecast._evaluation.inputs.arrays import Vector
from rarecast._metrics.catalogue import METRICS
from rarecast._metrics.confusion import ConfusionMatrix
from rarecast._metrics.probability import ProbabilityMetrics, only_zero_and_one
from rarecast._metrics.ranking import RANKING, RankBins
from rarecast._metrics.regression import RegressionMetrics
from rarecast._metrics.scores import Scored
from rarecast._metrics.statistic import Statistic, Undefined

F = TypeVar("F", bound=Callable[..., float])
ZeroDivision = float | Literal["warn"]

_SAME_FOR_EITHER_EVENT = ("accuracy", "balanced_accuracy", "mcc")

_DOCSTRING = """{metric.title}. {metric.meaning}

Parameters
----------
y_true : array
    What happened.
{predicted}
sample_weight : array, optional
    Sampling weights.{more}

Returns
-------
float
    NaN, with a DataWarning that gives the reason, where it is undefined.

Examples
--------
>>> from rarecast import metrics
>>> round(metrics.{metric.name}({arguments}), 3)
{result}
"""
_POS_LABEL = """
pos_label : optional
    The event's label. Needed where the event is not the last label in sorted order."""
_ZERO_DIVISION = """
zero_division : "warn", 0, 1 or NaN
    What to return, with no warning, where the metric is undefined. Give 0 in a search, which may
    take NaN for the best score. Unlike scikit-learn's, "warn" returns NaN."""
_ZERO_DIVISION_HINT = (
    " A search may take NaN for the best score: pass zero_division=0 to get 0 instead."
)


class LabelMetric(Protocol):
    """A metric of predicted labels."""

    def __call__(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        pos_label: object = None,
        sample_weight: ArrayLike | None = None,
        zero_division: ZeroDivision = "warn",
    ) -> float: ...


class ScoreMetric(Protocol):
    """A metric of scores or probabilities."""

    def __call__(
        self,
        y_true: ArrayLike,
        y_proba: ArrayLike,
        *,
        pos_label: object = None,
        sample_weight: ArrayLike | None = None,
    ) -> float: ...


class NumberMetric(Protocol):
    """A metric of numeric predictions."""

    def __call__(
        self, y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
    ) -> float: ...


def of_labels(name: str, *, example: float) -> LabelMetric:
    """Make a threshold metric. ``example`` is the result that its docstring shows."""

    def metric(
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        pos_label: object = None,
        sample_weight: ArrayLike | None = None,
        zero_division: ZeroDivision = "warn",
    ) -> float:
        counts = confusion(name, y_true, y_pred, pos_label, sample_weight)
        return label_value_of(name, lambda: counts.statistic(name), zero_division)

    predicted = f"y_pred : array\n    The predicted labels.{_POS_LABEL}"
    arguments = "[0, 0, 0, 1, 1], [0, 0, 1, 1, 1]"
    return _make_public(metric, name, predicted, arguments, example, _ZERO_DIVISION)


def of_scores(name: str, *, example: float) -> ScoreMetric:
    """Make a ranking or probability metric."""

    def metric(
        y_true: ArrayLike,
        y_proba: ArrayLike,
        *,
        pos_label: object = None,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        truth, scores, weight = _vectors(y_true, "y_proba", y_proba, sample_weight)
        event = arrays.read_events(truth, _classes(truth, pos_label, None))
        score = scores.numbers() if name in RANKING else arrays.read_probabilities(scores, name)
        if name in RANKING and only_zero_and_one(score):
            warn(
                f"{name} needs scores, but these are only 0 and 1. Use predict_proba, not predict."
            )
        scored = Scored(score, event, weight)
        ranked = (scored if weight is None else scored.take(weight > 0)).ranked()
        bins = RankBins(ranked)
        if name in RANKING:
            return value_of(name, lambda: RANKING[name](bins))
        return value_of(name, lambda: ProbabilityMetrics(ranked, bins).statistic(name))

    kind = "score" if name in RANKING else "probability"
    predicted = f"y_proba : array\n    The {kind} of the event.{_POS_LABEL}"
    return _make_public(
        metric, name, predicted, "[0, 0, 0, 1, 1], [0.1, 0.2, 0.6, 0.4, 0.9]", example
    )


def of_numbers(name: str, *, example: float) -> NumberMetric:
    """Make a regression metric."""

    def metric(
        y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
    ) -> float:
        regression = errors(y_true, y_pred, sample_weight)
        return value_of(name, lambda: regression.statistic(name))

    predicted = "y_pred : array\n    The predictions."
    return _make_public(metric, name, predicted, "[10, 20, 40], [11, 18, 46]", example)


def confusion(
    name: str, y_true: object, y_pred: object, pos_label: object, sample_weight: object
) -> ConfusionMatrix:
    """Check and count predicted labels."""
    truth, predicted, weight = _vectors(y_true, "y_pred", y_pred, sample_weight)
    if pos_label is None and name in _SAME_FOR_EITHER_EVENT:
        try:  # prefer the inferred event, so that a warning names the right class
            pos_label = arrays.read_classes(truth, None, predicted)[0].positive
        except DataError:
            pos_label = truth.levels[0][0]
    classes = _classes(truth, pos_label, predicted)
    event, flagged = (arrays.read_events(labels, classes) for labels in (truth, predicted))
    return ConfusionMatrix(event, flagged, weight)


def errors(y_true: object, y_pred: object, sample_weight: object) -> RegressionMetrics:
    """Check numeric predictions, and keep the rows that carry weight."""
    truth, predicted, weight = _vectors(y_true, "y_pred", y_pred, sample_weight)
    counted: Bools | slice = slice(None) if weight is None else weight > 0
    weight = np.ones(len(truth)) if weight is None else weight
    return RegressionMetrics(
        truth.numbers()[counted], predicted.numbers()[counted], weight[counted]
    )


def value_of(name: str, compute: Callable[[], Statistic]) -> float:
    """Return a statistic's value, or NaN with a warning that says why there is none."""
    try:
        return compute().value
    except Undefined as reason:
        warn(f"{name} is undefined: {reason}.", depth=2)
        return nan


def label_value_of(name: str, compute: Callable[[], Statistic], zero_division: object) -> float:
    """Return a threshold metric's value, or else what ``zero_division`` asks for."""
    stated = float(zero_division) if isinstance(zero_division, Real) else None
    if not (zero_division == "warn" if stated is None else stated in (0, 1) or isnan(stated)):
        raise UsageError(f'zero_division is {zero_division!r}. Give "warn", 0, 1 or NaN.')
    try:
        return compute().value
    except Undefined as reason:
        if stated is not None:
            return stated
        warn(f"{name} is undefined: {reason}.{_ZERO_DIVISION_HINT}", depth=2)
        return nan


def warn(message: str, depth: int = 1) -> None:
    """Warn at the line that called the public function, ``depth`` frames above this one."""
    warnings.warn(message, DataWarning, stacklevel=depth + 2)


def checked_positive(argument: str, value: object) -> float:
    """Return the value as a float; raise UsageError unless it is a positive number."""
    if not isinstance(value, Real) or not 0 < float(value) < inf:
        raise UsageError(f"{argument} is {value!r}. Give a positive number.")
    return float(value)


def _vectors(
    y_true: object, argument: str, given: object, sample_weight: object
) -> tuple[Vector, Vector, Floats | None]:
    truth, predicted = Vector.of("y_true", y_true), Vector.of(argument, given)
    predicted.check_length(truth)
    weight = arrays.read_weights(arrays.optional_vector(truth, "sample_weight", sample_weight))
    return truth, predicted, weight


def _classes(truth: Vector, pos_label: object, predicted: Vector | None) -> Classes:
    classes, _ = arrays.read_classes(truth, pos_label, predicted)
    negative, positive = classes.negative, classes.positive
    if isinstance(negative, str) or isinstance(positive, str):
        is_last = str(positive) > str(negative)
    else:
        is_last = positive > negative
    if pos_label is None and not is_last:
        # scikit-learn's scorers pass the last label's scores, so a guess would invert the metric.
        raise DataError(
            f'y_true: "{positive}" looks like the event, but "{negative}" sorts last, and tools '
            f"such as make_scorer take that to be the event. Pass pos_label={positive!r}."
        )
    return classes


def _make_public(
    function: F, name: str, predicted: str, arguments: str, example: float, more: str = ""
) -> F:
    """Set the name, module and docstring by which help, pickle and scikit-learn find a function."""
    function.__name__ = function.__qualname__ = name
    function.__module__ = "rarecast.metrics"
    function.__doc__ = _DOCSTRING.format(
        metric=METRICS[name], predicted=predicted, arguments=arguments, result=example, more=more
    )
    return function
