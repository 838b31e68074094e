"""Parsing and formatting threshold rules, such as "min_precision=0.8"."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real

from rarecast._core.arrays import Floats
from rarecast._core.column import Column
from rarecast._core.errors import UsageError, did_you_mean
from rarecast._core.time.duration import Duration
from rarecast._thresholds.costs import CostMatrix, parse_actions
from rarecast._thresholds.formulas import CostFormula, parse_cost

ThresholdRule = str | float | Mapping[str, Sequence[str | float]]
"""A rule as a user gives it: text, a number, or each action's two costs."""

MAXIMISED_METRICS = ("f1", "mcc", "youden", "accuracy")
FLOORS = ("min_precision", "min_recall", "max_fpr")
DEFAULT_CONFIDENCE = 0.9
ABOVE_EVERY_PROBABILITY = math.nextafter(1.0, 2.0)

_TAKE_A_VALUE = ("fbeta", *FLOORS, "max_flag_rate")
_COSTS = ("cost_fp", "cost_fn")
_QUEUE = ("top", "per", "one_per")
_KEYS = (*MAXIMISED_METRICS, *_TAKE_A_VALUE, *_COSTS, *_QUEUE, "confidence")
_RANKING_METRICS = ("roc_auc", "auc", "average_precision", "pr_auc", "log_loss", "brier")
_LIST_OF_RULES = (
    "The rules are: a number from 0 to 1; f1, fbeta=2, mcc, youden, accuracy; min_precision=0.8, "
    "min_recall=0.9, max_fpr=0.01 (each may end in ,confidence=0.95 or ,confidence=none); "
    "max_flag_rate=0.01; cost_fp=5,cost_fn=100 (a cost may use columns, as in 15 + amount); "
    "top=100,per=1d,one_per=card,cost_fn=amount (all but top are optional); and actions with "
    "their costs, as a dict (--action)."
)
# A comma ends a part only before another key, so that a column's name may hold commas.
_BETWEEN_PARTS = re.compile(r",(?=\s*[\w-]+\s*=)")
# In a rule with costs, it must also be outside double quotes.
_BETWEEN_COSTS = re.compile(_BETWEEN_PARTS.pattern + r'(?=(?:[^"]*"[^"]*")*[^"]*\Z)')


@dataclass(frozen=True)
class Rule:
    """A parsed rule. ``name`` is "fixed", "cost" or a key such as "f1" or "min_recall"."""

    name: str
    value: float = 0.0  # the threshold, beta, floor, rate or length of the queue
    confidence: float | None = None
    costs: CostMatrix | None = None
    per: Duration | str | None = None  # a queue's period: a length of time, or a column's name
    one_per: str | None = None  # the column of the entities that a queue holds once each
    columns: tuple[str, ...] = ()  # any others whose cells, beside its score, decide on a row

    @property
    def competes(self) -> bool:
        """Whether a row's decision depends on the other rows, so that there is no threshold."""
        return self.name == "top"

    @property
    def noun(self) -> str:
        """What a message calls the rule."""
        return "queue" if self.competes else "rule"

    @property
    def is_tallied(self) -> bool:
        """Whether scores and costs do not give the decisions, so that a policy must tally them."""
        return self.competes or bool(self.columns)

    @property
    def is_floor(self) -> bool:
        """Whether the rule bounds precision, recall or the false-positive rate."""
        return self.name in FLOORS

    @property
    def maximises(self) -> bool:
        """Whether the threshold is the one that gives a metric its best value."""
        return self.is_fitted and not self.is_floor and self.name != "max_flag_rate"

    @property
    def is_fitted(self) -> bool:
        """Whether the threshold is chosen by looking at scored rows."""
        return self.name not in ("fixed", "cost") and not self.is_tallied

    @property
    def cost_columns(self) -> tuple[str, ...]:
        """The columns that the costs depend on."""
        return self.costs.columns if self.costs else ()

    @property
    def actions(self) -> tuple[str, ...]:
        """The names of the rule's actions; none if it only flags rows or passes them."""
        return self.costs.names if self.costs else ()

    @property
    def ranks_by_saving(self) -> bool:
        """Whether it is a queue with costs, whose money can only be counted on single rows."""
        return self.competes and self.costs is not None

    def measured_on(self, time: Column | None) -> Column | None:
        """Return the time column if the rule needs it, and refuse one that does not suit it."""
        if not isinstance(self.per, Duration):
            return None
        if time is None:
            raise UsageError(
                f"threshold rule {self}: per={self.per} is a duration, and there is no time column "
                "to measure it on. Use a model that was trained with time (--time), or give per "
                "the name of a column that holds each row's period."
            )
        self.per.check_period(f"threshold rule {self}: per", time)
        return time

    @property
    def name_columns(self) -> list[str]:
        """The columns whose values name the rule's periods and entities."""
        return [name for name in (self.per, self.one_per) if isinstance(name, str)]

    def by_column(self, cost_cells: Floats | None) -> dict[str, Floats]:
        """Return the rows' cells of each of `cost_columns`, under its name."""
        return self.costs.by_column(cost_cells) if self.costs else {}

    def __str__(self) -> str:
        if self.name == "cost":
            return str(self.costs)
        if self.name == "fixed":
            return _format(self.value)
        if self.name in MAXIMISED_METRICS:
            return self.name
        text = f"{self.name}={_format(self.value)}"
        if self.competes:
            options = {"per": self.per, "one_per": self.one_per}
            parts = [f"{key}={value}" for key, value in options.items() if value is not None]
            return ",".join([text, *parts, *([str(self.costs)] if self.costs else [])])
        if self.is_floor and self.confidence != DEFAULT_CONFIDENCE:
            return f"{text},confidence={_format(self.confidence or 'none')}"
        return text


def parse_rule(rule: ThresholdRule | Rule) -> Rule:
    """Read a rule, or say what is wrong with it and list the valid ones.

    >>> str(parse_rule(" Min-Precision = 80% , confidence=0.95"))
    'min_precision=0.8,confidence=0.95'
    """
    if isinstance(rule, Rule):
        return rule
    if isinstance(rule, Mapping) or (isinstance(rule, str) and rule.lstrip().startswith("{")):
        try:
            return Rule("cost", costs=parse_actions(rule))
        except UsageError as cause:
            raise UsageError(f"threshold rule with actions: {cause}") from None
    try:
        if isinstance(rule, bool) or not isinstance(rule, str | Real):
            raise UsageError("it is neither text nor a number.")
        threshold = _number(rule) if isinstance(rule, str) else float(rule)
        if threshold is None:
            return _from_parts(_parts(str(rule)))
        if not 0 <= threshold <= ABOVE_EVERY_PROBABILITY:
            raise UsageError("a threshold is a probability, from 0 to 1.")
    except UsageError as cause:
        raise UsageError(f"threshold rule {rule!r}: {cause} {_LIST_OF_RULES}") from None
    return Rule("fixed", threshold)


def _parts(text: str) -> dict[str, str]:
    parts: dict[str, str] = {}
    has_costs = re.search("cost[-_]f[pn]", text, re.IGNORECASE)
    for part in (_BETWEEN_COSTS if has_costs else _BETWEEN_PARTS).split(text):
        written, _, value = part.partition("=")
        key = written.strip().lower().replace("-", "_")
        if key in _RANKING_METRICS:
            raise UsageError(f"{key} is the same at every threshold, so it cannot choose one.")
        if key not in _KEYS:
            raise UsageError(f'"{written.strip()}" is not known.{did_you_mean(key, _KEYS)}')
        if key in parts:
            raise UsageError(f"{key} is given twice.")
        parts[key] = value.strip()
    return parts


def _from_parts(parts: dict[str, str]) -> Rule:
    confidence = parts.pop("confidence", None)
    if confidence is not None and not parts.keys() & FLOORS:
        raise UsageError(f"confidence goes with {', '.join(FLOORS)}.")
    if parts and parts.keys() <= set(_COSTS):
        return _cost_rule(parts)
    if parts and parts.keys() <= {*_QUEUE, *_COSTS}:
        return _queue_rule(parts)
    if len(parts) != 1:
        raise UsageError("give one rule at a time.")
    [(name, text)] = parts.items()
    if name in MAXIMISED_METRICS:
        if text:
            raise UsageError(f"{name} takes no value.")
        return Rule(name)
    value = _number(text)
    if name == "fbeta":
        if value is None or not 1e-100 < value < 1e100:
            raise UsageError("fbeta needs a positive number.")
        return Rule(name, value)
    if value is None or not 0 <= value <= 1 or (value == 0 and name.startswith("min")):
        raise UsageError(f"{name} needs a fraction between 0 and 1, such as 0.8 for 80%.")
    return Rule(name, value, _confidence(confidence) if name in FLOORS else None)


def _confidence(text: str | None) -> float | None:
    if text is None:
        return DEFAULT_CONFIDENCE
    if text.lower() == "none":
        return None
    confidence = _number(text)
    if confidence is None or not 0.5 <= confidence < 1:
        raise UsageError("confidence is at least 0.5 and below 1, or none.")
    return confidence


def _cost_rule(parts: dict[str, str]) -> Rule:
    for key in _COSTS:
        if not parts.get(key):
            raise UsageError(f"{key} is missing: both costs are needed.")
    false_alarm, miss = (parse_cost(parts[key]) for key in _COSTS)
    return Rule("cost", costs=CostMatrix.two_way(false_alarm, miss))


def _queue_costs(parts: dict[str, str]) -> CostMatrix | None:
    if not parts.keys() & _COSTS:
        return None
    if not parts.get("cost_fn"):
        raise UsageError("cost_fn is missing: a queue ranks by what a miss would cost.")
    false_alarm = parse_cost(parts["cost_fp"]) if "cost_fp" in parts else CostFormula()
    return CostMatrix.two_way(false_alarm, parse_cost(parts["cost_fn"]), is_rationed=True)


def _queue_rule(parts: dict[str, str]) -> Rule:
    if "top" not in parts:
        raise UsageError("top is missing: say how many to flag, as in top=100.")
    size = None if parts["top"].endswith("%") else _number(parts["top"])
    if size is None or not 1 <= size < 1e15 or not size.is_integer():
        raise UsageError("top needs a whole number, 1 or more. For a share, use max_flag_rate.")
    if parts.get("per") == "":
        raise UsageError("per needs a duration, such as 1d, or a column's name.")
    if parts.get("one_per") == "":
        raise UsageError("one_per needs a column's name.")
    per: Duration | str | None = parts.get("per")
    with suppress(UsageError):  # what is not a duration names a column
        per = Duration.of("per", per)
    if isinstance(per, str) and re.fullmatch("[0-9]+MS?", per):
        Duration.of("per", per)  # raises the error that explains the capital M
    return Rule("top", size, costs=_queue_costs(parts), per=per, one_per=parts.get("one_per"))


def _number(text: str) -> float | None:
    text = text.strip()
    try:
        return float(f"{text[:-1].strip()}e-2" if text.endswith("%") else text)
    except ValueError:
        return None


def _format(value: float | str) -> str:
    return value if isinstance(value, str) else repr(value).removesuffix(".0")
