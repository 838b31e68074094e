"""The two labels of a target, and the spellings that match each."""

import re
from typing import Literal

from msgspec import Struct

from rarecast._core.text import text_key

Label = bool | int | float | str

EVENT_KEYS = frozenset({"1", "true", "yes"})
NON_EVENT_KEYS = frozenset({"0", "-1", "false", "no"})
# A letter matches other spellings, but does not say which label is the event: F may be fraud.
TRUTH = dict.fromkeys([*EVENT_KEYS, "t", "y"], True)
TRUTH |= dict.fromkeys([*NON_EVENT_KEYS, "f", "n"], False)
_WHOLE_NUMBER = re.compile(r"([0-9]{1,15})(\.0{4,})?")


def count_of(label: object) -> int | None:
    """Return the number of events that a label stands for; None if it is no count.

    >>> [count_of(label) for label in ("3", 2.0, "yes", "-1", "0.5")]
    [3, 2, 1, None, None]
    """
    key = text_key(label)
    if whole := _WHOLE_NUMBER.fullmatch(key):
        return int(whole[1])
    return int(TRUTH[key]) if key in TRUTH and key != "-1" else None


class Classes(Struct, frozen=True):
    """The two labels, as the data spelt them."""

    negative: Label
    positive: Label
    # What any other label is: a fault, a count of events, or a row that ended in another way.
    others: Literal["faults", "counts", "non-events"] = "faults"

    @property
    def expected(self) -> str:
        """What a label must be, as a clause for a message."""
        if self.others == "counts":
            return "a count of events must be a whole number, 0 or more"
        return f'the labels are "{self.negative}" and "{self.positive}"'

    def is_event(self, label: object) -> bool | None:
        """Say whether a label is the event; None where it is neither class."""
        key = text_key(label)
        if self.others == "counts":
            return None if (count := count_of(key)) is None else count > 0
        is_event = self._matched(key)
        return False if is_event is None and self.others == "non-events" else is_event

    def says_more(self, label: object) -> bool:
        """Say whether a label tells more than its class: a count above 1, or a third way to end."""
        return self.others != "faults" and self._matched(text_key(label)) is None

    def _matched(self, key: str) -> bool | None:
        known = {text_key(self.negative): False, text_key(self.positive): True}
        if key in known:
            return known[key]
        # A model trained on true/false still understands a file that says 1/0.
        if key in TRUTH and known.keys() <= TRUTH.keys():
            alike = {known[k] for k in known if TRUTH[k] == TRUTH[key]}
            return alike.pop() if len(alike) == 1 else None
        return None
