"""What a learner is given, and what it returns."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol, cast

import numpy as np
from threadpoolctl import threadpool_limits

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.odds import logit
from rarecast._metrics.logistic import fit_logistic
from rarecast._model.ensemble import BagModel


def one_blas_thread() -> AbstractContextManager[object]:
    """Hold linear algebra to one thread, as the last bits of a threaded sum depend on how many.

    The limit is the whole process's, so it is set around a training, and again on a worker.
    """
    return cast(AbstractContextManager[object], threadpool_limits(1, "blas"))


@dataclass(frozen=True)
class TrainingSet:
    """Sampled rows, to be fitted so that ``model(matrix) + offset`` is their log-odds.

    The offset is what sampling added, so the model itself learns the population's log-odds.
    """

    matrix: Floats
    levels: Ints  # for each column: how many codes it has, or 0 for a number
    event: Bools
    weight: Floats
    offset: Floats

    def base_log_odds(self) -> float:
        """Return the best constant model."""
        start = logit(np.average(self.event, weights=self.weight)) - self.offset.mean()
        ones = np.ones((len(self.event), 1))
        return float(start + fit_logistic(ones, self.event, self.weight, self.offset + start)[0])


class Fit(Protocol):
    """A fitted model that can be cut short after any step."""

    @property
    def losses(self) -> Floats:
        """The total validation loss after each step."""

    def bag(self, steps: int) -> BagModel:
        """Return the model after so many steps, or after all where it has fewer."""


class Learner(Protocol):
    """Fits one model on one thread."""

    @property
    def name(self) -> str:
        """What a report calls it."""

    def fit(self, train: TrainingSet, until: TrainingSet | int, seed: int) -> Fit:
        """Fit until validation rows stop improving, or for a number of steps."""


@dataclass(frozen=True)
class OneStep:
    """The fit of a learner that has no steps to choose between."""

    model: BagModel

    @property
    def losses(self) -> Floats:
        """One loss, whose value cannot matter."""
        return np.zeros(1)

    def bag(self, steps: int) -> BagModel:
        """Return the model."""
        return self.model
