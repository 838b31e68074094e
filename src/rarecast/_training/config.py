"""The arguments of training, checked before any data is read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from secrets import randbits
from typing import Any

from rarecast._calibration.fit import METHODS
from rarecast._core.errors import UsageError, check_choice
from rarecast._learners.base import Learner
from rarecast._thresholds.rules import Rule


@dataclass(frozen=True)
class DataConfig:
    """What to predict from what, and which rows to test on."""

    target: str
    pos_label: object = None
    ignore: Sequence[str] = ()
    types: Mapping[str, Any] = field(default_factory=dict)
    sample_weight: str | None = None
    groups: str | None = None
    time: str | None = None
    test_size: float = 0.2
    seed: int = 0
    folds: int = 5

    @classmethod
    def of(
        cls,
        target: str,
        pos_label: object,
        ignore: str | Iterable[str] | None,
        types: Mapping[str, str] | None,
        sample_weight: str | None,
        groups: str | None,
        time: str | None,
        test_size: float,
        random_state: int | None,
    ) -> "DataConfig":
        """Take the arguments as users give them."""
        roles = {"target": target, "sample_weight": sample_weight, "groups": groups, "time": time}
        for role, name in roles.items():
            if not isinstance(name, str | int) and (name is not None or role == "target"):
                raise UsageError(
                    f"{role} takes the name of a column, not a {type(name).__name__}. "
                    "Put the values in the table, and give their column's name."
                )
        weight, group, when = (None if n is None else str(n) for n in (sample_weight, groups, time))
        return cls(
            str(target),
            pos_label,
            [ignore]
            if isinstance(ignore, str)
            else list(map(str, () if ignore is None else ignore)),
            types or {},
            weight,
            group,
            when,
            test_size,
            randbits(31) if random_state is None else random_state,
        )

    def __post_init__(self) -> None:
        if not isinstance(self.test_size, Real) or not 0 <= self.test_size < 1:
            raise UsageError(
                f"test_size is {self.test_size!r}. Give the share of rows to test on, from 0 up to "
                "but not including 1."
            )
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise UsageError(f"random_state is {self.seed!r}. Give a whole number, 0 or more.")


@dataclass(frozen=True)
class TrainConfig:
    """How to make a model. None stands for "auto"."""

    learners: Sequence[Learner]
    rule: Rule
    sampling: str = "auto"
    negatives_per_positive: float | None = None
    n_bags: int | None = None
    calibration: str = "auto"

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
        if bags is not None and not (isinstance(bags, Integral) and bags > 0):
            raise UsageError(f'n_bags is {bags!r}. Give "auto" or a whole number above 0.')
