"""Converting labels, scores and weights from any array library to validated NumPy arrays."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.label import Classes, Label
from rarecast._core.text import text_key
from rarecast._metrics.scores import Scored
from rarecast._roles.classes import choose_classes, complete_classes, too_many_labels

_MAX_LABELS_TO_LOCATE = 20  # up to this many labels, the error names the first stray row


@dataclass(frozen=True)
class Vector:
    """An argument or column with one value for each row, and its name for error messages."""

    name: str
    values: NDArray[Any]
    locate: Callable[[int], str] | None = None  # a row's place in its file

    @classmethod
    def of(cls, name: str, given: object) -> "Vector":
        """Take a list, an array, a series or a frame of one column."""
        try:
            values = np.asarray(given)
            if np.ma.is_masked(given):
                values = np.where(np.ma.getmaskarray(given), None, values.astype(object))  # type: ignore[call-overload]
            elif values.dtype.kind == "U" and isinstance(given, list | tuple):
                values = np.array(given, dtype=object)  # or NaN would become the label "nan"
        except (TypeError, ValueError) as error:
            raise DataError(f"{name}: not an array ({error}). Give one value a row.") from None
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim != 1:
            described = f"shape {values.shape}" if values.ndim else f"one {type(given).__name__}"
            remedy = "Give an array with one value for each row."
            if values.ndim == 2 and name.startswith("y_proba"):
                remedy = (
                    "If this is from predict_proba, give the event's column alone. "
                    "To compare models, give evaluate a dict of names and columns."
                )
            raise DataError(f"{name}: found {described}. {remedy}")
        if not len(values):
            raise DataError(f"{name}: there are no rows. Give at least one.")
        return cls(name, values)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def is_numeric(self) -> bool:
        """Whether the values are stored as numbers or booleans."""
        return self.values.dtype.kind in "biuf"

    def take(self, rows: Ints) -> "Vector":
        """Return some of the rows. An error still names a row by its place among all the rows."""
        return Vector(self.name, self.values[rows], lambda row: self._place(int(rows[row])))

    def _place(self, row: int) -> str:
        return self.locate(row) if self.locate else f"{self.name}[{row}]"

    def is_missing(self) -> Bools:
        """Say which rows have no value."""
        if self.is_numeric:
            return np.asarray(np.isnan(self.values))
        distinct, codes = self.levels
        return np.array([value is None for value in distinct], np.bool_).take(codes)

    def check_length(self, other: "Vector") -> None:
        """Refuse a length that differs from the other vector's."""
        if len(self) != len(other):
            raise DataError(
                f"{self.name} has {len(self):,} rows, but {other.name} has {len(other):,}. "
                "Give one value for each row, in the same order."
            )

    def refuse(self, bad: Bools, kind: str, remedy: str) -> None:
        """Raise for the first of the bad rows, if there are any."""
        if not bad.any():
            return
        row, count = int(bad.argmax()), int(bad.sum())
        value = self.values[row]
        found = f'"{value}"' if isinstance(value, str) else "nothing" if value is None else value
        rows = f"{count:,} of {len(self):,} rows {'is' if count == 1 else 'are'} {kind}"
        raise DataError(f"{self._place(row)}: found {found}; {rows}. {remedy}")

    def numbers(self) -> Floats:
        """Return the values as finite floats."""
        if self.values.dtype.kind in "mM":
            raise DataError(f"{self.name}: found times. Convert them to numbers, such as of days.")
        if self.is_numeric:
            numbers = self.values.astype(np.float64, copy=False)
        else:
            numbers = np.array([_number(value) for value in self.values.tolist()])
        if not np.isfinite(numbers).all():
            self.refuse(
                ~np.isfinite(numbers),
                "missing, infinite or not a number",
                "Fill in or drop those rows.",
            )
        return numbers

    @cached_property
    def levels(self) -> tuple[list[Any], NDArray[np.integer]]:
        """The distinct values, with None for missing, and each row's index among them."""
        values = self.values
        if self.is_numeric:
            low, high = values.min(), values.max()
            is_high = values == high
            if low == high:
                return [low.item()], np.zeros(len(values), np.int8)
            if np.count_nonzero(is_high) + np.count_nonzero(values == low) == len(values):
                return [low.item(), high.item()], is_high.view(np.int8)
        if values.dtype.kind in "biufM":
            unique, codes = np.unique(values, return_inverse=True)
            distinct = unique.astype(
                "M8[us]" if unique.dtype == "M8[ns]" else unique.dtype
            ).tolist()
        else:
            index: dict[Any, int] = {}
            try:
                codes = np.array([index.setdefault(v, len(index)) for v in values.tolist()])
            except TypeError as error:
                raise DataError(f"{self.name}: {error}. Give one plain value a row.") from None
            distinct = list(index)
        return [_python_value(value) for value in distinct], codes

    def codes(self) -> Ints:
        """Return an index that is equal where the values are; none may be missing."""
        distinct, codes = self.levels
        if None in distinct:
            self.refuse(self.is_missing(), "missing", "Fill in or drop those rows.")
        return codes.astype(np.int64, copy=False)


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return np.nan


def _python_value(value: Any) -> Any:
    """Return a Python value, with None for any library's missing value."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        return value if value.strip() else None
    return None if type(value).__name__ == "NAType" or value != value else value


def labelled_scores(
    y_true: object, y_proba: object, *, pos_label: object = None, sample_weight: object = None
) -> Scored:
    """Validate arrays of any library, and decide which label is the event.

    Scores may be any finite numbers. Labels of only one class are accepted if it is clear which
    class that is.
    """
    truth = Vector.of("y_true", y_true)
    scores = Vector.of("y_proba", y_proba)
    scores.check_length(truth)
    classes, _ = read_classes(truth, pos_label)
    return Scored(
        scores.numbers(),
        read_events(truth, classes),
        read_weights(optional_vector(truth, "sample_weight", sample_weight)),
    )


def optional_vector(truth: Vector, name: str, given: object) -> Vector | None:
    """Convert an optional argument, which must be as long as the true labels."""
    if given is None:
        return None
    vector = Vector.of(name, given)
    vector.check_length(truth)
    return vector


def count_labels(labels: Vector) -> Counter[Label]:
    """Count the rows of each label; none may be missing."""
    distinct, codes = labels.levels
    if len(distinct) == 2 and None not in distinct:
        second = int(np.count_nonzero(codes))
        rows = [len(codes) - second, second]
    else:
        rows = np.bincount(labels.codes()).tolist()
    counts: Counter[Label] = Counter()
    for label, count in zip(distinct, rows, strict=True):
        counts[label if isinstance(label, Label) else str(label)] += count
    return counts


def read_classes(
    truth: Vector, pos_label: object, predicted: Vector | None = None
) -> tuple[Classes, list[Finding]]:
    """Decide which label is the event. Predicted labels can supply a class that ``truth`` lacks."""
    counts = count_labels(truth)
    rows: Counter[str] = Counter()
    for label, count in counts.items():
        rows[text_key(label)] += count
    if len(rows) == 1:
        [present] = rows
        others = [o for o in count_labels(predicted) if text_key(o) != present] if predicted else []
        if pos_label is None or len(others) != 1:
            return complete_classes(next(iter(counts)), pos_label, truth.name), []
        counts[others[0]] = 0
    if 2 < len(rows) <= _MAX_LABELS_TO_LOCATE:
        first, second = (key for key, _ in rows.most_common(2))
        distinct, codes = truth.levels
        truth.refuse(
            np.array([text_key(label) not in (first, second) for label in distinct])[codes],
            f'neither of the two commonest labels, "{first}" and "{second}"',
            f"Expected two labels. {too_many_labels(rows)}",
        )
    return choose_classes(counts, pos_label, truth.name)


def read_events(labels: Vector, classes: Classes) -> Bools:
    """Say which rows carry the event's label. Every row must carry one of the two labels."""
    distinct, codes = labels.levels
    is_event = [None if label is None else classes.is_event(label) for label in distinct]
    if None in is_event:
        labels.refuse(
            np.array([known is None for known in is_event])[codes],
            f'neither "{classes.negative}" nor "{classes.positive}"',
            "Give labels here, spelt as the true ones are; scores go in y_proba (--probability).",
        )
    if sum(map(bool, is_event)) == 1:
        return np.asarray(codes == is_event.index(True))
    return np.array(is_event, np.bool_).take(codes)


def holds_labels(predicted: Vector, classes: Classes) -> bool:
    """Say whether predictions are labels, not scores."""
    head, _ = Vector(predicted.name, predicted.values[:64]).levels
    known = [value for value in head if classes.is_event(value) is not None]
    if any(isinstance(value, str) for value in known):
        return True
    return known == head and all(classes.is_event(v) is not None for v in predicted.levels[0])


def read_weights(weights: Vector | None) -> Floats | None:
    """Return sampling weights, of which some but not all may be zero."""
    if weights is None:
        return None
    weight = weights.numbers()
    weights.refuse(weight < 0, "negative", "A weight must be zero or more.")
    if not weight.any():
        raise DataError(f"{weights.name}: every weight is zero. Some rows must count.")
    return weight


def read_probabilities(scores: Vector, purpose: str) -> Floats:
    """Return scores that must be probabilities for some purpose."""
    probability = scores.numbers()
    scores.refuse(
        (probability < 0) | (probability > 1),
        "outside 0 to 1",
        f"Give probabilities, which {purpose} needs.",
    )
    return probability
