"""Which changes are causes, and which follow from them.

One change explains another only if they began together. The tests run from causes to effects, and
each is told where the causes began, so that it can place a doubtful start there.
"""

from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass, field

from msgspec import structs

from rarecast._core.arrays import Bools
from rarecast._evaluation.results import ChangeKind, DetectedChange, Remedy
from rarecast._findings.monitoring import CHANGES
from rarecast._monitoring.change_points import Landmark, Stretch, is_ongoing, runs

Faults = Mapping[Stretch, float]
"""Faulty stretches in order, each with its signed size in units of a material fault."""
Describe = Callable[[Stretch], tuple[Remedy, str]]
"""Given a run of faulty periods, returns the remedy if nothing explains it, and what was seen."""

# For each kind, the kinds that could cause it.
_CAUSES: dict[ChangeKind, tuple[ChangeKind, ...]] = {
    "ranking": ("feed",),
    "level": ("feed", "ranking"),
    "slope": ("feed", "ranking", "level"),
    "floor": ("feed", "ranking", "level", "slope"),
    "expected floor": ("feed", "ranking", "level", "slope"),
    "no alerts": ("feed",),
    "alerts": ("feed", "column"),
    "scores": ("feed", "column", "no alerts", "alerts"),
}
_ONE_SIDED = ("ranking", "floor")  # for these, a smaller fault is no new change
_ALWAYS_REPORTED = ("ranking", "floor", "no alerts")
_SPOILT_BY_PARTIAL_LABELS = ("level", "slope", "floor")


@dataclass(frozen=True, eq=False)
class Cause:
    """A change that could explain others."""

    change: DetectedChange
    steps: tuple[int, ...]  # the periods in which it began, or changed its size

    @property
    def landmark(self) -> Landmark:
        """Where its effects would begin and end."""
        return Landmark(self.steps, None if self.change.ongoing else self.change.last + 1)

    def lasts_until(self, period: int) -> bool:
        """Say whether it had not ended before a period."""
        return self.change.ongoing or period <= self.change.last

    def began_with(self, stretch: Stretch, testable: Bools) -> bool:
        """Say whether a stretch starts in the first period that could show one of its steps."""
        return self.lasts_until(stretch.last) and any(
            step <= stretch.first and not testable[step : stretch.first].any()
            for step in self.steps
        )


@dataclass
class Diagnosis:
    """The changes found so far."""

    labelled: Set[int]  # the periods that have nearly all their labels
    changes: list[DetectedChange]
    causes: list[Cause]
    # Changes that follow from another, and need no finding of their own.
    symptoms: list[DetectedChange] = field(default_factory=list)

    def landmarks(self, kind: ChangeKind) -> list[Landmark]:
        """Return where the changes that could cause this kind began and ended."""
        return [cause.landmark for cause in self._possible_causes(kind)]

    def add(self, kind: ChangeKind, faults: Faults, testable: Bools, describe: Describe) -> None:
        """Join faulty stretches into changes, each with the remedy of its cause or its own."""
        steps = set(_steps(kind, faults, testable))
        cause_of = dict(self._attributed(kind, faults, steps, testable))
        # While a later cause has its effect, nothing shows whether an earlier fault has ended.
        visible = testable.copy()
        for stretch in filter(cause_of.get, faults):
            visible[list(stretch.periods)] = False
        groups: dict[tuple[Cause | None, bool], list[Stretch]] = {}
        for stretch, size in faults.items():
            groups.setdefault((cause_of[stretch], size > 0), []).append(stretch)
        for (cause, _), stretches in groups.items():
            among = testable if cause else visible
            for run in runs(stretches, among):
                ongoing = is_ongoing(run, among)
                change = DetectedChange(kind, run.first, run.last, ongoing, *describe(run))
                if cause:
                    self._add_effect(change, cause.change)
                else:
                    later = (
                        s.first for s in stretches if s in steps and s.first in run.periods[1:]
                    )
                    self._add_cause(change, (run.first, *later))

    def by_urgency(self) -> list[DetectedChange]:
        """Return the changes: those that go on first, and the gravest kinds first among them."""
        kinds = list(CHANGES)
        return sorted(
            self.changes, key=lambda c: (not c.ongoing, kinds.index(c.kind), -(c.effect or 0))
        )

    def _possible_causes(self, kind: ChangeKind) -> list[Cause]:
        """Return them from the gravest. A change that needs no remedy explains none that does."""
        return [
            cause
            for of_kind in _CAUSES[kind]
            for cause in self.causes
            if cause.change.kind == of_kind
            and (cause.change.remedy != "watch" or kind in ("alerts", "scores"))
        ]

    def _attributed(
        self, kind: ChangeKind, faults: Faults, steps: Set[Stretch], testable: Bools
    ) -> Iterator[tuple[Stretch, Cause | None]]:
        """Give each stretch the cause that began with it, or that of the fault it continues."""
        causes, cause = self._possible_causes(kind), None
        for stretch in faults:
            # A fault also changes its size when a second cause ends, which is nothing new.
            is_new = stretch in steps and all(c.landmark.end != stretch.first for c in causes)
            if cause and (is_new or not cause.lasts_until(stretch.first)):
                cause = None
            cause = next((c for c in causes if c.began_with(stretch, testable)), cause)
            yield stretch, cause

    def _add_cause(self, change: DetectedChange, steps: tuple[int, ...]) -> None:
        is_partial = self.labelled.isdisjoint(range(change.first, change.last + 1))
        if is_partial and change.kind in _SPOILT_BY_PARTIAL_LABELS:
            change = structs.replace(change, remedy="check the labels")
        self.changes.append(change)
        self.causes.append(Cause(change, steps))

    def _add_effect(self, change: DetectedChange, cause: DetectedChange) -> None:
        ongoing = change.ongoing and cause.ongoing
        kinds = cause.kind, change.kind
        is_harm_of_feed = kinds == ("feed", "level")
        # A new slope also moves the base rate, so an older fault of that rate must not hide it.
        is_later_slope = kinds == ("level", "slope") and change.first > cause.first
        is_reported = is_harm_of_feed or is_later_slope or change.kind in _ALWAYS_REPORTED
        kept = self.changes if is_reported else self.symptoms
        kept.append(structs.replace(change, remedy=cause.remedy, ongoing=ongoing))


def _steps(kind: ChangeKind, faults: Faults, testable: Bools) -> Iterator[Stretch]:
    """Yield the stretches in which a fault begins, or changes its size materially."""
    earlier = None
    for stretch, size in faults.items():
        continues = earlier and not testable[earlier.last + 1 : stretch.first].any()
        growth = size - faults[earlier] if earlier else size
        if not continues or (growth if kind in _ONE_SIDED else abs(growth)) > 1:
            yield stretch
        earlier = stretch
