"""The findings on the changes that were found."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._core.text import effect_in_words
from rarecast._core.time.duration import time_in_words
from rarecast._evaluation.results import DetectedChange
from rarecast._findings.monitoring import CHANGES, changes_found

_MAX_NAMED = 3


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
