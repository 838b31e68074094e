"""The two labels of a target, and the spellings that match each."""

from msgspec import Struct

from rarecast._core.text import text_key

Label = bool | int | float | str

EVENT_KEYS = frozenset({"1", "true", "yes"})
NON_EVENT_KEYS = frozenset({"0", "-1", "false", "no"})
# A letter matches other spellings, but does not say which label is the event: F may be fraud.
TRUTH = dict.fromkeys([*EVENT_KEYS, "t", "y"], True)
TRUTH |= dict.fromkeys([*NON_EVENT_KEYS, "f", "n"], False)


class Classes(Struct, frozen=True):
    """The two labels, as the data spelt them."""

    negative: Label
    positive: Label

    def is_event(self, label: object) -> bool | None:
        """Say whether a label is the event; None where it is neither class."""
        key = text_key(label)
        known = {text_key(self.negative): False, text_key(self.positive): True}
        if key in known:
            return known[key]
        # A model trained on true/false still understands a file that says 1/0.
        if key in TRUTH and known.keys() <= TRUTH.keys():
            alike = {known[k] for k in known if TRUTH[k] == TRUTH[key]}
            return alike.pop() if len(alike) == 1 else None
        return None
