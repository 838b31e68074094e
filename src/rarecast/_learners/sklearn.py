"""Any scikit-learn classifier as a learner."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.validation import has_fit_parameter

from rarecast._core.arrays import Floats, Ints
from rarecast._core.errors import UsageError
from rarecast._core.odds import logit, sigmoid
from rarecast._learners.base import OneStep, TrainingSet
from rarecast._model.ensemble import BagModel

_VAST = 1e30  # scikit-learn refuses infinity, and its trees anything beyond single precision
_CERTAINTY = 1e-6  # forests and neighbours give exact 0 and 1, which have no log-odds

# scikit-learn's settings belong to a thread, so without this they would differ with n_jobs, and
# between fitting and scoring.
_usual_settings = partial(
    config_context,
    transform_output="default",
    enable_metadata_routing=False,
    array_api_dispatch=False,
)


class ForeignBag(BagModel, frozen=True, eq=False, kw_only=True):
    """A fitted classifier. The intercept takes out what sampling added to its log-odds."""

    encoder: Any
    classifier: Any
    places: Ints
    slope: float = 1.0

    def log_odds(self, matrix: Floats) -> Floats:
        """Score the rows."""
        with _usual_settings():
            encoded = self.encoder.transform(_finite(matrix[:, self.places]))
            if not hasattr(self.classifier, "predict_proba"):
                margin = np.ravel(self.classifier.decision_function(encoded))
                return self.slope * margin + self.intercept
            probability = np.asarray(self.classifier.predict_proba(encoded)[:, 1], np.float64)
        return self.slope * logit(probability.clip(_CERTAINTY, 1 - _CERTAINTY)) + self.intercept


@dataclass(frozen=True)
class ForeignEnsemble:
    """Foreign bags whose corrected probabilities are averaged."""

    bags: tuple[ForeignBag, ...]

    def scorer(self) -> "ForeignEnsemble":
        """Return itself, as there is nothing to prepare."""
        return self

    def log_odds(self, matrix: Floats) -> Floats:
        """Score the rows."""
        if not len(matrix):
            return np.empty(0)
        each = np.clip([bag.log_odds(matrix) for bag in self.bags], -700, 700)
        return np.asarray(np.log(sigmoid(each).sum(axis=0) / sigmoid(-each).sum(axis=0)))


@dataclass(frozen=True)
class SklearnLearner:
    """A classifier that takes no offset, so that its sample must be uniform.

    It is given numbers only, with categories one-hot and gaps filled and marked.
    """

    classifier: Any

    @property
    def name(self) -> str:
        """The classifier's class."""
        return type(self.classifier).__name__

    def fit(self, train: TrainingSet, until: TrainingSet | int, seed: int) -> OneStep:
        """Fit a copy."""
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
        with _usual_settings():
            encoded = encoder.fit_transform(_finite(train.matrix))
            classifier.fit(encoded, train.event.astype(int), **weights)
        places = np.arange(len(train.levels))
        correction = -float(train.offset[0])
        return OneStep(
            ForeignBag(correction, encoder=encoder, classifier=classifier, places=places)
        )


def _finite(matrix: Floats) -> Floats:
    return matrix.clip(-_VAST, _VAST)
