"""The options of a training: checked before any data is read, and recorded as its recipe."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import timedelta
from functools import cached_property, partial
from numbers import Integral, Real
from secrets import randbits
from typing import Any

import numpy as np

from rarecast._calibration.fit import METHODS
from rarecast._core.errors import UsageError, check_choice
from rarecast._core.time.duration import Duration
from rarecast._findings.refusals import Allowed, allowed_codes
from rarecast._history.related.relations import Relation, relations
from rarecast._learners.base import Learner
from rarecast._learners.registry import learners_for
from rarecast._model.ensemble import MAX_BAGS
from rarecast._tables.names import column_name
from rarecast._tables.table import Table
from rarecast._thresholds.rules import Rule, ThresholdRule, parse_rule

Check = Callable[[str, Any], Any]
"""Takes a keyword and the value given for it. Returns the value to use, or raises UsageError."""


def _keyword(default: Any, check: Check = lambda _, given: given) -> Any:
    """Declare a keyword of `train`. The recipe records every one."""
    return field(default_factory=lambda: default, metadata={"check": check})


def _choice(*choices: str) -> Check:
    def check(keyword: str, given: object) -> object:
        check_choice(keyword, given, choices)
        return given

    return check


def _auto_or(kind: Callable[[Any], float], is_valid: Callable[[Any], bool], valid: str) -> Check:
    def check(keyword: str, given: Any) -> Any:
        if isinstance(given, str) and given == "auto":
            return given
        if not (isinstance(given, Integral if kind is int else Real) and is_valid(given)):
            raise UsageError(f'{keyword} is {given!r}. Give "auto"{valid}.')
        return kind(given)  # a float32 would round differently from what the recipe records

    return check


def _names(keyword: str, given: str | Iterable[str] | None) -> list[str]:
    names = () if given is None else [given] if isinstance(given, str | int) else given
    return list(map(str, names))


def _delay(keyword: str, given: object) -> Duration | None:
    return None if given is None else Duration.of(keyword, given)


def _horizon(keyword: str, given: Any) -> float | None:
    if given is None:
        return None
    given = given.total_seconds() if isinstance(given, timedelta) else given
    if isinstance(given, bool) or not isinstance(given, Real) or not 0 < float(given) < np.inf:
        raise UsageError(f"horizon is {given!r}. Give a number above 0, in the unit of duration.")
    return float(given)


def _labels(keyword: str, given: Any) -> list[str]:
    is_one = isinstance(given, str) or not isinstance(given, Iterable)
    return [] if given is None else list(map(str, [given] if is_one else given))


def _directions(keyword: str, given: object) -> dict[str, int]:
    """Return each column's direction. 0, which LightGBM takes for none, is left out."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise UsageError(
            f'monotone is {given!r}. Give a dict, such as {{"debt": 1, "income": -1}}.'
        )
    for name, sign in given.items():
        if isinstance(sign, bool) or not isinstance(sign, Real) or sign not in (1, 0, -1):
            raise UsageError(
                f'monotone gives "{name}" as {sign!r}. Give 1 if the risk never falls as it grows, '
                "or -1 if the risk never rises."
            )
    return {str(name): int(sign) for name, sign in given.items() if sign}


def _refit(keyword: str, given: object) -> bool:
    if not isinstance(given, bool | np.bool_) and given != "auto":
        raise UsageError(f'refit is {given!r}. Give True, False or "auto".')
    return bool(given)


def _seed(keyword: str, given: object) -> int:
    if given is None:
        return randbits(31)
    if not isinstance(given, Integral) or given < 0:
        raise UsageError(f"random_state is {given!r}. Give a whole number, 0 or more.")
    return int(given)


_RATIO = _auto_or(float, lambda ratio: ratio > 0, " or a number above 0")
_BAGS = _auto_or(
    int,
    lambda bags: 0 < bags <= MAX_BAGS,
    f" or a whole number from 1 to {MAX_BAGS:,}, which is the most that a model file holds",
)
_INSTEAD = {
    "duration": "Give exposure for events that can recur, or duration for the time to the first.",
    "label_time": "Give label_delay (--label-delay), or end each row's time at risk earlier.",
    "blocked": "A blocked row was never at risk, so leave such rows out.",
}
_SHARE = _auto_or(
    float,
    lambda share: 0 <= share < 1,
    ", or the share of rows to test on, from 0 up to but not including 1",
)


# `_keyword` returns a field.
# ruff: noqa: RUF009
@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    """What to predict from what, and how. The docstring of `train` describes each keyword."""

    target: str = _keyword("", partial(column_name, required=True))
    pos_label: object = _keyword(None)
    ignore: Sequence[str] = _keyword((), _names)
    types: Mapping[str, str] = _keyword({}, lambda _, given: given or {})
    sample_weight: str | None = _keyword(None, column_name)
    groups: str | None = _keyword(None, column_name)
    time: str | None = _keyword(None, column_name)
    entities: Sequence[str] = _keyword((), _names)
    related: Mapping[str, Relation] = _keyword({}, relations)
    label_delay: Duration | None = _keyword(None, _delay)
    label_time: str | None = _keyword(None, column_name)
    blocked: str | None = _keyword(None, column_name)
    logged: str | None = _keyword(None, column_name)
    audited: str | None = _keyword(None, column_name)
    exposure: str | None = _keyword(None, column_name)
    duration: str | None = _keyword(None, column_name)
    horizon: float | None = _keyword(None, _horizon)
    competing: Sequence[str] = _keyword((), _labels)
    by: str | None = _keyword(None, column_name)
    learner: Any = _keyword("auto")  # a name, or a scikit-learn classifier
    learner_params: Mapping[str, Any] | None = _keyword(None)
    monotone: Mapping[str, int] = _keyword({}, _directions)
    sampling: str = _keyword("auto", _choice("auto", "guided", "uniform", "none"))
    negatives_per_positive: float | str = _keyword("auto", _RATIO)
    n_bags: int | str = _keyword("auto", _BAGS)
    calibration: str = _keyword("auto", _choice(*METHODS))
    threshold: ThresholdRule | Rule = _keyword("f1")
    test_size: float | str = _keyword("auto", _SHARE)
    refit: bool = _keyword(False, _refit)
    allow: Allowed = _keyword(frozenset(), lambda _, given: allowed_codes(given))
    random_state: int = _keyword(0, _seed)

    folds: int = 5
    follows_base_rate: bool = True  # shift to the latest base rate, if validating forward in time
    backtest_period: Duration | None = None  # if the model is to be measured on the next period

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "TrainOptions":
        """Check the arguments of a call. Arguments that are not in `KEYWORDS` are ignored."""
        checked = {
            keyword: check(keyword, given[keyword])
            for keyword, check in KEYWORDS.items()
            if keyword in given
        }
        options = cls(**checked, follows_base_rate=checked.get("calibration") != "none")
        options._check_roles()
        options._check_time_at_risk()
        if options.negatives_per_positive != "auto" and options.sampling == "none":
            raise UsageError(
                'sampling="none" keeps every row, so negatives_per_positive cannot apply. '
                "Leave out one of the two."
            )
        _ = options.learners, options.rule  # reading these properties checks the options
        return options

    def _check_roles(self) -> None:
        """Refuse a role that needs another, or that contradicts another."""
        timed = {
            "entities need": bool(self.entities),
            "related tables with a time need": bool(self.timed_keys),
            "label_delay needs": self.label_delay is not None,
            "label_time needs": self.label_time is not None,
        }
        for needs in (words for words, is_given in timed.items() if is_given and not self.time):
            raise UsageError(
                f"{needs} to know when each row happened. Name that column with time (--time)."
            )
        if self.label_time is not None and self.label_delay is not None:
            raise UsageError(
                "label_time gives each label's own time, and label_delay one delay for them all. "
                "Leave out label_delay (--label-delay)."
            )
        if self.blocked is None and (self.logged is not None or self.audited is not None):
            raise UsageError(
                f"{'logged' if self.logged is not None else 'audited'} says what stands in for the "
                "blocked rows. Name the column that marks those with blocked (--blocked)."
            )

    def _check_time_at_risk(self) -> None:
        """Refuse what lacks its partner, and what cannot be combined with a time at risk."""
        if self.duration is None and (self.horizon is not None or self.competing):
            raise UsageError(
                f"{'competing' if self.horizon is None else 'horizon'} needs to know for how long "
                "each row was followed. Name that column with duration (--duration)."
            )
        if self.duration is not None and self.horizon is None:
            raise UsageError(
                "duration needs the time within which an event counts, in its own unit. Give that "
                "as horizon (--horizon)."
            )
        given = [k for k in ("exposure", "duration") if getattr(self, k) is not None]
        others = [k for k in ("label_time", "blocked") if getattr(self, k) is not None]
        if given and (other := next(iter([*given[1:], *others]), None)):
            raise UsageError(f"{given[0]} cannot be combined with {other}. {_INSTEAD[other]}")

    @property
    def timed_keys(self) -> list[str]:
        """The columns by which rows find their earlier rows in related tables."""
        return [relation.on for relation in self.related.values() if relation.time]

    @property
    def keys(self) -> list[str]:
        """The columns of things that have a past: the entities, and those keys."""
        return [*self.entities, *self.timed_keys]

    def ignored_in(self, table: Table) -> list[str]:
        """Find the ignored columns in a table, except those that only a related table has."""
        return [table.find(name) for name in self.ignore if not table.only_related_has(name)]

    @cached_property
    def learners(self) -> Sequence[Learner]:
        """The candidates for a blend, or the one learner asked for."""
        return learners_for(self.learner, self.learner_params)

    @cached_property
    def rule(self) -> Rule:
        """The threshold rule, parsed."""
        return parse_rule(self.threshold)

    @property
    def has_shapes(self) -> bool:
        """Whether the model is to be a sum of one shape for each column."""
        return all(learner.has_shapes for learner in self.learners)


KEYWORDS: dict[str, Check] = {
    option.name: option.metadata["check"] for option in fields(TrainOptions) if option.metadata
}
