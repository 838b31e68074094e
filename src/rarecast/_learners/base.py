"""What a learner is given, and what it returns."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, ClassVar, Protocol

import numpy as np
from threadpoolctl import ThreadpoolController

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.errors import UsageError
from rarecast._core.odds import logit
from rarecast._metrics.logistic import fit_logistic
from rarecast._model.ensemble import BagModel

COARSE_BINS, FINE_BINS = 63, 255  # into which trees cut a number


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold linear algebra to one thread, as the last bits of a sum depend on the thread count.

    The limit applies to the whole process, so it is set around training, and again on each worker.
    """
    with _thread_pools(len(sys.modules)).limit(limits=1, user_api="blas"):
        yield


@lru_cache(maxsize=1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Find the process's thread pools. That costs more than a small fit, so it is cached.

    ``modules`` is the number of imported modules, so the search is repeated only after an import.
    """
    return ThreadpoolController()


class Cache(dict[object, Any]):
    """What a learner has made of some rows, for the next fit to those rows. It pickles empty."""

    def __reduce__(self) -> tuple[type["Cache"], tuple[()]]:
        return Cache, ()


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
    # By column: 1 if the log-odds must never fall as it grows, or -1 if they must never rise.
    monotone: Mapping[int, int] = field(default_factory=dict)
    # By column: its values in rows that all the bags share, so that they can share their knots.
    shared_values: Mapping[int, Floats] = field(default_factory=dict)
    coarse: frozenset[int] = frozenset()  # the columns for which COARSE_BINS are enough
    # Shared by the fits that have these rows and the same validation rows. Their offsets may
    # differ, and some have more columns.
    cache: Cache = field(default_factory=Cache)

    def base_log_odds(self) -> float:
        """Return the best constant model."""
        start = logit(np.average(self.event, weights=self.weight)) - self.offset.mean()
        ones = np.ones((len(self.event), 1))
        return float(start + fit_logistic(ones, self.event, self.weight, self.offset + start)[0])


class Fit(Protocol):
    """A fitted model that can be cut short after any step, such as a boosting round."""

    @property
    def losses(self) -> Floats:
        """The total validation loss after each step."""

    def model(self, steps: int) -> BagModel:
        """Return the model after this many steps, or after its last if it has fewer."""


@dataclass(frozen=True)
class SingleStepFit:
    """The fit of a learner that has no steps to choose between."""

    fitted: BagModel

    @property
    def losses(self) -> Floats:
        """A single placeholder loss, as there is nothing to choose."""
        return np.zeros(1)

    def model(self, steps: int) -> BagModel:
        """Return the model."""
        return self.fitted


class Learner(ABC):
    """Fits one bag model, on one thread. `learners_for` lists the learners of each option.

    The class attributes tell training what a learner needs. A blend meets the needs of all its
    learners.
    """

    name: str  # what a report calls it
    # Without an offset, the correction is one constant, so the sample must be uniform.
    takes_offset: ClassVar[bool] = True
    # A category with more levels is replaced by its target and count encodings.
    max_levels: ClassVar[int] = 40
    # Whether the learner may predict a training row's label exactly. If so, its scores on those
    # rows say nothing about new rows, and its bag models are calibrated before averaging, instead
    # of being quantile-mapped.
    may_memorise: ClassVar[bool] = False
    # An additive learner models no interactions, so the blend's lead over it measures how much they
    # matter.
    is_additive: ClassVar[bool] = False
    # Whether the learner is also given random sums and products of numbers. It is then tried only
    # if interactions matter.
    takes_combinations: ClassVar[bool] = False
    # Whether the model must be a sum of one shape for each column. If so, it gets no feature of two
    # columns, and its bag models' log-odds are averaged, not their probabilities.
    has_shapes: ClassVar[bool] = False

    def check_monotone(self) -> None:
        """Raise UsageError unless the learner can honour `TrainingSet.monotone`."""
        raise UsageError(
            f'monotone: {self.name} cannot be held to it. Use learner="auto", "lightgbm", '
            '"additive" or "logistic".'
        )

    @abstractmethod
    def fit(self, train: TrainingSet, until: TrainingSet | int, seed: int) -> Fit:
        """Fit to the training rows.

        `until` is either validation rows, and the fit stops when their loss stops falling, or a
        number of steps. A learner without steps ignores it, and returns a `SingleStepFit`.
        """
