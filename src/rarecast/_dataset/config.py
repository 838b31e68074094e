"""The arguments that say what to predict from what, checked before any data is read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from secrets import randbits
from typing import Any, Literal

import numpy as np

from rarecast._core.errors import UsageError
from rarecast._core.time.duration import Duration
from rarecast._dataset.monotone import checked_directions
from rarecast._tables.names import column_name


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
    test_size: float | None = None  # None: by the table, see `automatic_test_size`
    seed: int = 0
    folds: int = 5
    entities: Sequence[str] = ()
    label_delay: Duration | None = None
    refit: bool = False  # after the test, with the test rows
    by: str | None = None  # the column whose segments the report measures
    monotone: Mapping[str, int] = field(default_factory=dict)
    backtest_period: Duration | None = None  # if the model is to be measured on the next period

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
        test_size: float | Literal["auto"],
        random_state: int | None,
        entities: str | Iterable[str] | None = (),
        label_delay: object = None,
        refit: object = False,
        by: str | None = None,
        monotone: object = None,
    ) -> "DataConfig":
        """Build the configuration from the public arguments."""
        if not isinstance(refit, bool | np.bool_) and refit != "auto":
            raise UsageError(f'refit is {refit!r}. Give True, False or "auto".')
        return cls(
            str(column_name("target", target, required=True)),
            pos_label,
            _names(ignore),
            types or {},
            column_name("sample_weight", sample_weight),
            column_name("groups", groups),
            column_name("time", time),
            _test_size(test_size),
            randbits(31) if random_state is None else random_state,
            entities=_names(entities),
            label_delay=None if label_delay is None else Duration.of("label_delay", label_delay),
            refit=refit == "auto" or bool(refit),
            by=column_name("by", by),
            monotone=checked_directions(monotone),
        )

    def __post_init__(self) -> None:
        if self.time is None and (self.entities or self.label_delay is not None):
            needs = "entities need" if self.entities else "label_delay needs"
            raise UsageError(
                f"{needs} to know when each row happened. Name that column with time (--time)."
            )
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise UsageError(f"random_state is {self.seed!r}. Give a whole number, 0 or more.")


def _test_size(given: object) -> float | None:
    if isinstance(given, str) and given == "auto":
        return None
    if not isinstance(given, Real) or not 0 <= float(given) < 1:
        raise UsageError(
            f'test_size is {given!r}. Give "auto", or the share of rows to test on, from 0 up to '
            "but not including 1."
        )
    return float(given)


def _names(given: str | Iterable[str] | None) -> list[str]:
    names = () if given is None else [given] if isinstance(given, str | int) else given
    return list(map(str, names))
