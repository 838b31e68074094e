"""rarecast as a scikit-learn estimator."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, Self

import narwhals.dependencies as frames
import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from rarecast._api.train import fit_model
from rarecast._core.arrays import Floats
from rarecast._core.errors import DataError, UsageError
from rarecast._findings.refusals import Allow
from rarecast._options import TrainOptions
from rarecast._roles.classes import choose_classes
from rarecast._storage.pickles import pickled_by_public_name
from rarecast._tables.limits import check_width
from rarecast._tables.table import open_table
from rarecast._thresholds.rules import ThresholdRule

_MAX_DENSE_CELLS = 2**27  # a GiB of floats, which training copies several times
_CELLS_SCORED_AT_ONCE = 2**24
# An estimator fits whatever it is given, so the refusals that rest on a statistical test are notes.
_STATISTICAL: Allow = (
    "duplicate-rows",
    "floor-not-supported",
    "labels-immature",
    "leakage",
    "out-of-range",
    "rebalanced-model",
    "newly-missing",
    "queue-periods-partial",
    "unseen-category",
    "validation-not-forward",
)


@pickled_by_public_name
class RareEventClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`train` as a scikit-learn classifier, for pipelines, searches and cross-validation.

    Every row trains, as with ``test_size=0``. `predict` uses the chosen threshold, not 0.5. The
    parameters are those of `train`, except that ``learner`` may also be any classifier, which
    then gets corrected under-bagging, calibration and a threshold; and that ``monotone`` may also
    give columns by position.

    Attributes
    ----------
    model_ : Model
        The fitted model, with its report.
    classes_ : ndarray
        The two labels, sorted, in the order of `predict_proba`'s columns.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from rarecast import RareEventClassifier
    >>> X, y = make_classification(2000, weights=[0.95], random_state=0)
    >>> classifier = RareEventClassifier(learner="logistic").fit(X, y)
    >>> bool(abs(classifier.predict_proba(X)[:, 1].mean() - y.mean()) < 0.005)
    True
    """

    # A default, as an earlier release's pickle lacks it.
    monotone: Mapping[str | int, int] | None = None

    def __init__(
        self,
        *,
        pos_label: object = None,
        learner: Any = "auto",
        learner_params: Mapping[str, Any] | None = None,
        monotone: Mapping[str | int, int] | None = None,
        sampling: str = "auto",
        negatives_per_positive: float | Literal["auto"] = "auto",
        n_bags: int | Literal["auto"] = "auto",
        calibration: str = "auto",
        threshold: ThresholdRule = "f1",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.pos_label = pos_label
        self.learner = learner
        self.learner_params = learner_params
        self.monotone = monotone
        self.sampling = sampling
        self.negatives_per_positive = negatives_per_positive
        self.n_bags = n_bags
        self.calibration = calibration
        self.threshold = threshold
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.input_tags.string = True
        return tags

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit on a frame or an array, whose text and dates are understood, or a sparse matrix."""
        features = self._training_frame(X)
        labels, counts = self._labels(y)
        given = {"y": labels, "sample_weight": sample_weight, "groups": groups}
        roles = {
            role: _column(role, values, features)
            for role, values in given.items()
            if values is not None
        }
        names = {role: column.name for role, column in roles.items()}
        arguments = (
            vars(self)
            | names
            | {
                "target": names["y"],
                "pos_label": self._event(counts),
                "monotone": _by_name(self.monotone, features.columns),
                "test_size": 0,
                "allow": _STATISTICAL,
                "random_state": self._seed(),
            }
        )
        options = TrainOptions.of(arguments)
        # A search's inner folds can be tiny, and a poor score there is better than an error.
        options = replace(options, folds=max(2, min(options.folds, *counts.values())))
        self.model_ = fit_model(features.hstack(list(roles.values())), options, self.n_jobs)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return a column of probabilities for each of ``classes_``."""
        check_is_fitted(self, "model_")
        both = np.concatenate(
            [
                self.model_.predict_proba(rows, allow=_STATISTICAL, n_jobs=self.n_jobs)
                for rows in self._frames(X)
            ]
        )
        return both if self._event_index else both[:, ::-1]

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the event's label where its probability reaches the threshold."""
        check_is_fitted(self, "model_")
        chunks = self._frames(X)
        if self.model_._artifact.model.decision.competes:
            chunks = iter([pl.concat(chunks)])
        labels = np.concatenate(
            [self.model_.predict(rows, allow=_STATISTICAL, n_jobs=self.n_jobs) for rows in chunks]
        )
        flagged = labels == self.model_.classes[1]
        return np.asarray(
            self.classes_[np.where(flagged, self._event_index, 1 - self._event_index)]
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write ``model_`` for `load`. With a scikit-learn learner, it can only be pickled."""
        check_is_fitted(self, "model_")
        self.model_.save(path)

    @property
    def _event_index(self) -> int:
        return int(bool(self.model_._artifact.model.classes.is_event(self.classes_.tolist()[1])))

    def _training_frame(self, X: Any) -> pl.DataFrame:
        X = self._validated(X, reset=True)
        if sparse.issparse(X):
            _check_dense_size(*X.shape)
        elif isinstance(X, np.ndarray):
            with suppress(TypeError, ValueError):  # if it holds text or dates
                X = X.astype(np.float64, copy=False)
        frame = _as_frame(X)
        named = hasattr(self, "feature_names_in_")
        self._names = frame.columns if named else [f"x{j}" for j in range(frame.width)]
        return self._named(frame)

    def _frames(self, X: Any) -> Iterator[pl.DataFrame]:
        """Yield the rows to score. A sparse matrix is cut into chunks, to bound the memory."""
        X = self._validated(X, reset=False)
        if not sparse.issparse(X):
            yield self._named(_as_frame(X))
            return
        step = max(1, _CELLS_SCORED_AT_ONCE // X.shape[1])
        for start in range(0, X.shape[0], step):
            yield self._named(_as_frame(X[start : start + step]))

    def _validated(self, X: Any, *, reset: bool) -> Any:
        if frames.is_into_dataframe(X):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        # NumPy would turn the numbers of a list into text, if it held any text.
        dtype = object if isinstance(X, list | tuple) else None
        return validate_data(
            self, X, reset=reset, dtype=dtype, accept_sparse="csr", ensure_all_finite=False
        )

    def _named(self, frame: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame(dict(zip(self._names, frame, strict=True)))

    def _labels(self, y: ArrayLike | None) -> tuple[NDArray[Any], dict[Any, int]]:
        if y is None:
            raise DataError(
                "RareEventClassifier requires y to be passed, but the target y is None."
            )
        labels = column_or_1d(
            check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True
        )
        check_classification_targets(labels)
        self.classes_, rows = np.unique(labels, return_counts=True)
        if len(self.classes_) != 2:
            raise DataError(
                f"Only binary classification is supported, and y has {len(self.classes_)} "
                f"{'classes' if len(self.classes_) > 1 else 'class'}. Give events and non-events."
            )
        return np.asarray(labels), dict(zip(self.classes_.tolist(), rows.tolist(), strict=True))

    def _event(self, counts: dict[Any, int]) -> object:
        """Where neither label is rare, follow scikit-learn, which takes the last."""
        try:
            choose_classes(counts, self.pos_label, "y")
        except DataError:
            if self.pos_label is None:
                return self.classes_.tolist()[1]
            raise
        return self.pos_label

    def _seed(self) -> int:
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))


def _check_dense_size(rows: int, columns: int) -> None:
    check_width("X", columns)
    if rows * columns > _MAX_DENSE_CELLS:
        raise DataError(
            f"X is a sparse matrix of {rows:,} rows and {columns:,} columns. Training needs it "
            f"dense, which would take {rows * columns / 2**27:,.1f} GiB. Give categories as "
            "columns of text, not one-hot; or use fewer columns; or pass X.toarray() if it fits."
        )


def _as_frame(X: Any) -> pl.DataFrame:
    if sparse.issparse(X):
        X = X.toarray()
    if isinstance(X, np.ndarray) and X.dtype.kind not in "OSU":
        return pl.DataFrame(X.astype(np.float64, copy=False), orient="row")
    table = open_table(X)
    batches = (b for part in table.parts for b in part.batches((), raw=table.columns))
    return pl.concat(batch.raw for batch in batches)


def _by_name(monotone: object, names: list[str]) -> object:
    """Replace the positions of columns by their names."""
    if not isinstance(monotone, Mapping):
        return monotone
    positions = range(len(names))
    named = {names[key] if key in positions else key: sign for key, sign in monotone.items()}
    if len(named) < len(monotone):
        raise UsageError("monotone gives a column both by its name and by its position. Give one.")
    return named


def _column(role: str, values: ArrayLike, features: pl.DataFrame) -> pl.Series:
    """Return the values as a column, under a name that no feature has."""
    array = np.asarray(values)
    if array.shape != (features.height,):
        raise DataError(
            f"{role} has the shape {array.shape}, but X has {features.height:,} rows. "
            "Give one value for each row."
        )
    name = role
    while name in {column.strip().casefold() for column in features.columns}:
        name += "_"
    return pl.Series(name, array.tolist() if array.dtype == object else array, strict=False)
