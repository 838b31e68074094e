"""From a caller's labels, scores and weights to checked arrays."""

from collections import Counter

import numpy as np

from rarecast._api.vectors import Vector
from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.errors import DataError
from rarecast._core.findings import Finding
from rarecast._core.labels import Classes, Label, choose_classes, complete_classes, too_many_labels
from rarecast._core.text import text_key
from rarecast._metrics.scored import Scored

_MOST_LABELS_TO_TRACE = 20


def labelled_scores(
    y_true: object,
    y_proba: object,
    *,
    pos_label: object = None,
    sample_weight: object = None,
    groups: object = None,
) -> tuple[Scored, Classes, list[Finding]]:
    """Check arrays of any library, and name the event.

    Scores may be any finite numbers. One class alone passes where it is clear which it is.
    """
    truth = Vector.of("y_true", y_true)
    scores = Vector.of("y_proba", y_proba)
    scores.check_length(truth)
    classes, findings = read_classes(truth, pos_label)
    scored = Scored(
        scores.numbers(),
        read_events(truth, classes),
        read_weights(beside(truth, "sample_weight", sample_weight)),
        group=read_groups(beside(truth, "groups", groups)),
    )
    return scored, classes, findings


def beside(truth: Vector, name: str, given: object) -> Vector | None:
    """Take an optional argument that has a value for each row of the truth."""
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
    """Name the event. Predicted labels can supply a class that the truth lacks."""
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
    if 2 < len(rows) <= _MOST_LABELS_TO_TRACE:
        first, second = (key for key, _ in rows.most_common(2))
        distinct, codes = truth.levels
        truth.refuse(
            np.array([text_key(label) not in (first, second) for label in distinct])[codes],
            f'neither of the two commonest labels, "{first}" and "{second}"',
            f"Expected two labels. {too_many_labels(rows)}",
        )
    return choose_classes(counts, pos_label, truth.name)


def read_events(labels: Vector, classes: Classes) -> Bools:
    """Say which rows carry the event's label; all must carry one of the two."""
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


def read_groups(groups: Vector | None) -> Ints | None:
    """Return a number for each row's group."""
    return None if groups is None else groups.codes()


def read_probabilities(scores: Vector, purpose: str) -> Floats:
    """Return scores that must be probabilities for some purpose."""
    probability = scores.numbers()
    scores.refuse(
        (probability < 0) | (probability > 1),
        "outside 0 to 1",
        f"Give probabilities, which {purpose} needs.",
    )
    return probability
