"""The totals of money that a report holds, by policy and by action."""

from typing import Literal

from msgspec import Struct


class Cost(Struct, frozen=True):
    """The total cost of one model's rows under one way of deciding."""

    model: str
    # Under several actions, "flag_everything" is the best action to give to every row, and
    # "one_action" the best to give only to the rows where it is expected to pay.
    policy: Literal["rule", "flag_nothing", "flag_everything", "cut_at_half", "one_action"]
    total: float
    action: str | None = None  # the name of the action that the policy gives


class ActionOutcome(Struct, frozen=True):
    """The rows that one model gave one named action. The counts are weighted."""

    model: str
    action: str
    share: float
    cases: float
    events: float
    cost: float
