"""What each action costs, and the action of least expected cost (Elkan 2001)."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rarecast._core.arrays import Floats, Ints
from rarecast._core.errors import UsageError
from rarecast._thresholds.formulas import CostFormula, parse_cost

# A step of an isotonic calibration can lie exactly where two actions cost the same, and an export's
# engine rounds that probability otherwise than NumPy. Raising the odds by this share settles such
# a tie alike everywhere: for the action that costs less for an event, as a threshold does.
_TIE_BREAK = 1e-9
_EXAMPLE = '{"approve": [0, "15 + amount"], "block": [10, 0]}'


@dataclass(frozen=True)
class Action:
    """Something to do with a row, and what that costs for each outcome."""

    name: str  # empty for the two actions of cost_fp and cost_fn
    non_event: CostFormula
    event: CostFormula


@dataclass(frozen=True)
class CostMatrix:
    """The actions of a rule. A row is flagged if its action is not the first.

    The methods take ``cells``, which has a row for each case and the values of `columns` in order.
    It may be None if there are no such columns.
    """

    actions: tuple[Action, ...]
    is_rationed: bool = False  # whether only so many rows can be flagged, as in a queue

    @classmethod
    def two_way(
        cls, false_alarm: CostFormula, miss: CostFormula, is_rationed: bool = False
    ) -> "CostMatrix":
        """Return the actions of passing a row and of flagging it, where only errors cost."""
        free = CostFormula()
        return cls((Action("", free, miss), Action("", false_alarm, free)), is_rationed)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The actions' names; none for a two-way rule."""
        return tuple(action.name for action in self.actions if action.name)

    @property
    def errors(self) -> tuple[CostFormula, CostFormula]:
        """The costs of a false alarm and of a miss, under a two-way rule."""
        passing, flagging = self.actions
        return flagging.non_event, passing.event

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The columns that any cost depends on."""
        costs = (cost for action in self.actions for cost in (action.non_event, action.event))
        return tuple(dict.fromkeys(name for cost in costs for name in cost.columns))

    @property
    def threshold(self) -> float | None:
        """The probability from which a two-way rule flags every row alike, if there is one."""
        if self.names or self.columns:
            return None
        false_alarm, miss = (cost.constant for cost in self.errors)
        return false_alarm / (false_alarm + miss) if false_alarm > 0 < miss else None

    def by_column(self, cells: Floats | None) -> dict[str, Floats]:
        """Return the cells of each column, under its name."""
        return {} if cells is None else dict(zip(self.columns, cells.T, strict=True))

    def expected(self, probability: Any, columns: Mapping[str, Any]) -> Iterator[Any]:
        """Yield each action's expected cost, from arrays or from an export's nodes."""
        # A sum, as ONNX Runtime drops a factor that is 1 in single precision.
        of_non_event, of_event = 1 - probability, probability + probability * _TIE_BREAK
        for action in self.actions:
            yield of_non_event * action.non_event.of(columns) + of_event * action.event.of(columns)

    def cheapest(self, probability: Floats, cells: Floats | None = None) -> Ints:
        """Return the index of each row's action of least expected cost; among equals, the last."""
        least, *others = self.expected(probability, self.by_column(cells))
        chosen = np.zeros(len(probability), np.int64)
        for index, cost in enumerate(others, 1):
            chosen[cost <= least] = index
            least = np.minimum(least, cost)
        return chosen

    def expected_saving(self, probability: Floats, cells: Floats | None = None) -> Floats:
        """Return what flagging each row is expected to save, under a two-way rule."""
        false_alarm, miss = (cost.of(self.by_column(cells)) for cost in self.errors)
        return np.asarray(probability * miss - (1 - probability) * false_alarm)

    def by_outcome(self, chosen: Ints, cells: Floats | None = None) -> tuple[Floats, Floats]:
        """Return what each row's ``chosen`` action costs if it is a non-event, and if an event."""
        columns, (non_event, event) = self.by_column(cells), np.zeros((2, len(chosen)))
        for index, action in enumerate(self.actions):
            if (gets_it := chosen == index).any():
                np.copyto(non_event, action.non_event.of(columns), where=gets_it)
                np.copyto(event, action.event.of(columns), where=gets_it)
        return non_event, event

    def __str__(self) -> str:
        if not self.names:
            false_alarm, miss = self.errors
            is_implied = self.is_rationed and false_alarm == CostFormula()
            return f"cost_fn={miss}" if is_implied else f"cost_fp={false_alarm},cost_fn={miss}"
        costs = {a.name: [_json_value(a.non_event), _json_value(a.event)] for a in self.actions}
        return json.dumps(costs, ensure_ascii=False)


def _json_value(cost: CostFormula) -> object:
    return str(cost) if cost.terms else json.loads(str(cost))


def parse_actions(actions: Mapping[Any, Any] | str) -> CostMatrix:
    """Read a dict from each action's name to its two costs, or that dict as JSON."""
    if not isinstance(actions, str):
        pairs = list(actions.items())
    else:
        try:
            pairs = json.loads(actions, object_pairs_hook=list)  # a dict would hide a repeated name
        except (ValueError, RecursionError):
            raise UsageError(f"it is not valid JSON. Write actions as {_EXAMPLE}.") from None
    if len(pairs) < 2:
        raise UsageError(f"give two or more actions, with doing nothing first, as in {_EXAMPLE}.")
    matrix = CostMatrix(tuple(_action(name, costs) for name, costs in pairs))
    if repeated := [name for name in matrix.names if matrix.names.count(name) > 1]:
        raise UsageError(f'the action "{repeated[0]}" is given twice.')
    return matrix


def _action(name: object, costs: object) -> Action:
    if not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise UsageError(f"an action's name is {name!r}. Give it a line of text.")
    if not isinstance(costs, list | tuple) or len(costs) != 2:
        raise UsageError(
            f'the action "{name}" needs two costs: for a non-event, and then for an event.'
        )
    try:
        return Action(name, *map(parse_cost, costs))
    except UsageError as cause:
        raise UsageError(f'in the action "{name}", {cause}') from None
