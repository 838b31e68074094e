"""Under-bagging as a cross-validation splitter."""

import math
import warnings
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from rarecast._core.arrays import Ints
from rarecast._core.errors import DataError, DataWarning, UsageError
from rarecast._core.label import EVENT_KEYS
from rarecast._core.text import text_key
from rarecast._evaluation.inputs.arrays import Vector, count_labels, read_classes, read_events
from rarecast._storage.pickles import pickled_by_public_name

_NUMBER = (int, float, np.integer, np.floating)


@pickled_by_public_name
class UnderBaggingKFold:
    """Splits that each hold every event and their own draw of non-events.

    Use it as ``folds=`` in ``lightgbm.cv`` or ``cv=`` in scikit-learn. The models that come out
    give probabilities that are too high: pass each one's through `correct_undersampling`.

    Parameters
    ----------
    n_splits : int
        The number of bags.
    negatives_per_positive : float
        The non-events drawn for each event, without replacement and as far as they go.
    test_size : float
        The share of each class of a bag that goes to its test side.
    whole_testing : bool
        Add the non-events that were not drawn to the test side. Events are then rarer there than
        in the data, so use it for ranking metrics such as ROC AUC.
    random_state : int, optional
        Makes the splits repeatable.

    Attributes
    ----------
    negative_keep_rate_ : float
        The non-events drawn for a bag, divided by all non-events. Set by `split`.

    Examples
    --------
    >>> y = [1] * 10 + [0] * 200
    >>> folds = UnderBaggingKFold(n_splits=2, random_state=0)
    >>> [(len(train), len(test)) for train, test in folds.split(y, y)]
    [(16, 4), (16, 4)]
    >>> folds.negative_keep_rate_
    0.05
    """

    negative_keep_rate_: float

    def __init__(
        self,
        n_splits: int = 5,
        *,
        negatives_per_positive: float = 1,
        test_size: float = 0.2,
        whole_testing: bool = False,
        random_state: int | None = None,
    ) -> None:
        if not isinstance(n_splits, int | np.integer) or n_splits < 1:
            raise UsageError(f"n_splits is {n_splits!r}. Give a whole number of bags, from 1 up.")
        ratio = negatives_per_positive
        if not isinstance(ratio, _NUMBER) or not 0 < ratio < math.inf:
            raise UsageError(f"negatives_per_positive is {ratio!r}. Give a positive number.")
        if not isinstance(test_size, _NUMBER) or not 0 < test_size < 1:
            raise UsageError(f"test_size is {test_size!r}. Give a fraction between 0 and 1.")
        self._n_splits = int(n_splits)
        self._ratio = float(ratio)
        self._test_size = float(test_size)
        self._whole_testing = whole_testing
        self._random_state = random_state

    def get_n_splits(self, X: object = None, y: object = None, groups: object = None) -> int:
        """Return the number of bags."""
        return self._n_splits

    def split(
        self, X: object, y: ArrayLike, groups: ArrayLike | None = None
    ) -> Iterator[tuple[Ints, Ints]]:
        """Yield each bag's train and test rows, as sorted positions. Groups are not kept whole."""
        events, others = _positions(X, y)
        # lightgbm.cv passes a constant where there are no groups.
        if groups is not None and len(Vector.of("groups", groups).levels[0]) > 1:
            message = "UnderBaggingKFold ignores groups. To keep them whole, use train(groups=...)."
            warnings.warn(message, DataWarning, stacklevel=2)
        drawn = min(max(round(self._ratio * len(events)), 2), len(others))
        self.negative_keep_rate_ = drawn / len(others)
        random = np.random.default_rng(self._random_state)
        return (
            self._bag(random.permutation(events), random.permutation(others), drawn)
            for _ in range(self._n_splits)
        )

    def _bag(self, events: Ints, others: Ints, drawn: int) -> tuple[Ints, Ints]:
        train, test = [], [others[drawn:]] if self._whole_testing else []
        for rows in (events, others[:drawn]):
            tested = min(max(round(self._test_size * len(rows)), 1), len(rows) - 1)
            train.append(rows[tested:])
            test.append(rows[:tested])
        return np.sort(np.concatenate(train)), np.sort(np.concatenate(test))

    def __repr__(self) -> str:
        return (
            f"UnderBaggingKFold(n_splits={self._n_splits}, negatives_per_positive={self._ratio:g}, "
            f"test_size={self._test_size}, whole_testing={self._whole_testing}, "
            f"random_state={self._random_state})"
        )


def _positions(X: object, y: ArrayLike) -> tuple[Ints, Ints]:
    """Return the rows of the events and of the non-events."""
    labels = Vector.of("y", y)
    if X is not None and (rows := np.shape(X)[0]) != len(labels):  # type: ignore[call-overload]
        raise DataError(f"X has {rows:,} rows, but y has {len(labels):,}. Give a label a row.")
    counts = count_labels(labels)
    # There is no pos_label argument, so the rarer label is the event, however slight the
    # difference.
    named = EVENT_KEYS & set(map(text_key, counts))
    classes, _ = read_classes(labels, None if named else min(counts, key=counts.__getitem__))
    event = read_events(labels, classes)
    events, others = np.flatnonzero(event), np.flatnonzero(~event)
    if min(len(events), len(others)) < 2:
        raise DataError(
            f"y: found {len(events):,} events and {len(others):,} non-events. Two of each are "
            "needed, one to train on and one to test on."
        )
    return events, others
