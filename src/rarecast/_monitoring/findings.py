"""From the changes found to findings: which are causes, which follow from them, and the remedy."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from itertools import groupby

from msgspec import structs

from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._core.text import effect_in_words
from rarecast._core.time.duration import time_in_words
from rarecast._evaluation.results import ChangeKind, DetectedChange
from rarecast._findings.monitoring import CHANGES, changes_found

# For each kind, the kinds that could cause it.
_CAUSES: dict[ChangeKind, tuple[ChangeKind, ...]] = {
    "ranking": ("feed",),
    "level": ("feed", "ranking"),
    "slope": ("feed", "ranking", "level"),
    "floor": ("feed", "ranking", "level"),
    "expected floor": ("feed", "ranking", "level"),
    "alerts": ("feed", "ranking", "level", "column"),
    "scores": ("feed", "ranking", "level", "column", "alerts"),
}
_NOTICEABLE = 0.1  # a mean effect on the log-odds
_MAX_NAMED = 3


def diagnosed(changes: Sequence[DetectedChange], labelled: Set[int]) -> list[DetectedChange]:
    """Give each change the remedy of its cause, and put the most urgent first.

    A change that another explains is left out, unless it is to the ranking, to the floor, or to the
    base rate under a broken feed. ``labelled`` are the periods that have nearly all their labels.
    """

    def with_own_remedy(change: DetectedChange) -> DetectedChange:
        is_partial = labelled.isdisjoint(range(change.first, change.last + 1))
        is_doubtful = is_partial and change.kind in ("level", "slope", "floor")
        return structs.replace(change, remedy="check the labels") if is_doubtful else change

    kept, changes = [], _by_urgency(list(map(with_own_remedy, changes)))
    for change in changes:
        cause = next((other for other in changes if _explains(other, change)), None)
        if cause is None:
            kept.append(change)
        elif change.kind in ("ranking", "floor") or (cause.kind, change.kind) == ("feed", "level"):
            kept.append(structs.replace(change, remedy=cause.remedy))
    return kept


def _by_urgency(changes: Sequence[DetectedChange]) -> list[DetectedChange]:
    kinds = list(CHANGES)
    return sorted(changes, key=lambda c: (not c.ongoing, kinds.index(c.kind), -(c.effect or 0)))


def _explains(cause: DetectedChange, change: DetectedChange) -> bool:
    """Say whether most of a change lies within something that could cause it."""
    last = change.last if cause.ongoing else min(cause.last, change.last)
    is_within = 2 * (last + 1 - max(cause.first, change.first)) >= change.last + 1 - change.first
    can_matter = cause.effect is None or cause.effect > _NOTICEABLE
    return cause.kind in _CAUSES.get(change.kind, ()) and is_within and can_matter


@dataclass(frozen=True)
class Calendar:
    """The start of each period."""

    time: Column
    starts: Sequence[float]

    def when(self, change: DetectedChange) -> str:
        """Say when a change began, and when it ended if it has."""
        first, last = (self.name(index) for index in (change.first, change.last))
        if change.ongoing:
            return f"from {first} on"
        return (
            f"in the period from {first}"
            if first == last
            else f"in the periods from {first} to {last}"
        )

    def name(self, index: int) -> str:
        """Return a period's start. A number is not a time without its column's name."""
        start = time_in_words(self.starts[index], self.time)
        return start if self.time.kind == "date" else f"{self.time.name} {start}"


def change_findings(changes: Sequence[DetectedChange], calendar: Calendar) -> list[Finding]:
    """Give one finding for the changes of each kind and remedy, in the order of the changes."""
    findings = []
    for (kind, remedy, ongoing), group in groupby(changes, lambda c: (c.kind, c.remedy, c.ongoing)):
        alike = list(group)
        sentences = [_sentence(change, calendar) for change in alike[:_MAX_NAMED]]
        if others := alike[_MAX_NAMED:]:
            names = ", ".join(dict.fromkeys(f'"{change.column}"' for change in others))
            sentences.append(
                f"Also changed: {names}."
                if others[0].column
                else f"It happened {len(others)} more times."
            )
        findings.append(changes_found(kind, sentences, remedy, ongoing))
    return findings


def _sentence(change: DetectedChange, calendar: Calendar) -> str:
    when = calendar.when(change)
    return CHANGES[change.kind](
        when=when[0].upper() + when[1:],
        column=change.column,
        detail=change.detail,
        effect=None if change.effect is None else effect_in_words(change.effect),
    ).message
