"""Any scikit-learn classifier as a learner."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from msgspec import structs
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.validation import has_fit_parameter

from rarecast._core.arrays import Floats, Ints
from rarecast._core.errors import UsageError
from rarecast._core.odds import logit
from rarecast._learners.base import Learner, SingleStepFit, TrainingSet
from rarecast._model.component import Component, is_within, require
from rarecast._model.ensemble import BagModel

_MAX_MAGNITUDE = 1e30  # scikit-learn refuses infinity, and its trees anything beyond float32
_MIN_PROBABILITY = 1e-6  # forests and neighbours give exact 0 and 1, which have no log-odds

# scikit-learn's settings belong to a thread, so without these defaults they would differ with
# n_jobs, and between fitting and scoring.
_default_settings = partial(
    config_context,
    transform_output="default",
    enable_metadata_routing=False,
    array_api_dispatch=False,
)


class SklearnComponent(Component, frozen=True, eq=False):
    """A fitted classifier. Only a pickle can hold one, as loading it runs its code."""

    can_credit: ClassVar[bool] = False
    is_plain_data: ClassVar[bool] = False

    encoder: Any
    classifier: Any
    places: Ints  # the indices of the features that it reads; pickles store this name
    slope: float = 1.0

    def score(self, columns: Floats, total: Floats) -> None:
        """Add the classifier's log-odds, or its margin if it gives no probabilities."""
        with _default_settings():
            encoded = self.encoder.transform(_finite(columns[self.places].T))
            if hasattr(self.classifier, "predict_proba"):
                probability = np.asarray(self.classifier.predict_proba(encoded)[:, 1], np.float64)
                total += self.slope * logit(
                    probability.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
                )
            else:
                total += self.slope * np.ravel(self.classifier.decision_function(encoded))

    def rescaled(self, factor: float) -> Self:
        """Return the component with its scores multiplied."""
        return structs.replace(self, slope=factor * self.slope)

    def renumbered(self, new_index: Ints) -> Self:
        """Return the component for a matrix in which feature ``j`` is at ``new_index[j]``."""
        return structs.replace(self, places=new_index[self.places])

    def validate(self, n_features: int) -> None:
        """Check the features that it reads."""
        require(is_within(self.places, 0, n_features), "a classifier reads an unknown feature")


@dataclass(frozen=True)
class SklearnLearner(Learner):
    """Any classifier. Categories are one-hot encoded, and missing values imputed and flagged."""

    name: str
    classifier: Any
    takes_offset = False
    may_memorise = True

    def fit(self, train: TrainingSet, until: TrainingSet | int, seed: int) -> SingleStepFit:
        """Fit a clone of the classifier."""
        classifier = clone(self.classifier)
        classifier.set_params(
            **{
                name: seed
                for name, value in classifier.get_params().items()
                if name.split("__")[-1] == "random_state" and value is None
            }
        )
        weights = {} if (train.weight == 1).all() else {"sample_weight": train.weight}
        if weights and not has_fit_parameter(classifier, "sample_weight"):
            raise UsageError(f"{self.name} takes no sample_weight. Use a learner that does.")
        encoder = make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore"), np.flatnonzero(train.levels)),
            remainder=SimpleImputer(
                strategy="median", add_indicator=True, keep_empty_features=True
            ),
            sparse_threshold=0,
        )
        with _default_settings():
            encoded = encoder.fit_transform(_finite(train.matrix))
            classifier.fit(encoded, train.event.astype(int), **weights)
        component = SklearnComponent(encoder, classifier, np.arange(len(train.levels)))
        # The intercept takes out what uniform sampling added to the log-odds.
        return SingleStepFit(BagModel(-float(train.offset[0]), (component,)))


def _finite(matrix: Floats) -> Floats:
    return matrix.clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE)
