"""The arguments that say how to fit a model, checked before any data is read."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real

from rarecast._calibration.fit import METHODS
from rarecast._core.errors import UsageError, check_choice
from rarecast._learners.base import Learner
from rarecast._model.ensemble import MAX_BAGS
from rarecast._thresholds.rules import Rule


@dataclass(frozen=True)
class TrainConfig:
    """How to fit a model. None stands for "auto"."""

    learners: Sequence[Learner]
    rule: Rule
    sampling: str = "auto"
    negatives_per_positive: float | None = None
    n_bags: int | None = None
    calibration: str = "auto"
    follows_level: bool = True  # of the event rate, where validation runs forward in time

    @property
    def has_shapes(self) -> bool:
        """Whether the model is to be a sum of one shape for each column."""
        return all(learner.has_shapes for learner in self.learners)

    def __post_init__(self) -> None:
        check_choice("sampling", self.sampling, ("auto", "guided", "uniform", "none"))
        check_choice("calibration", self.calibration, METHODS)
        ratio, bags = self.negatives_per_positive, self.n_bags
        if ratio is not None and not (isinstance(ratio, Real) and ratio > 0):
            raise UsageError(
                f'negatives_per_positive is {ratio!r}. Give "auto" or a number above 0.'
            )
        if ratio is not None and self.sampling == "none":
            raise UsageError(
                'sampling="none" keeps every row, so negatives_per_positive cannot apply. '
                "Leave out one of the two."
            )
        if bags is not None and not (isinstance(bags, Integral) and 0 < int(bags) <= MAX_BAGS):
            raise UsageError(
                f'n_bags is {bags!r}. Give "auto" or a whole number from 1 to {MAX_BAGS:,}, which '
                "is the most that a model file holds."
            )
