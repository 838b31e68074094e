"""What a report's findings establish about a model, as values.

A stored report holds only estimates and findings, so the checks of a report start from these.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from rarecast._core.finding import Finding

Flaw = Literal[
    "drifted", "too high", "too low", "slope", "no skill", "backwards", "certain and wrong"
]
PromiseTest = Literal["kept", "broken", "unclear"]

# The flaws of probabilities, in the order in which a report prefers to name them.
_FLAWS: dict[str, Flaw] = {
    "calibration-drift": "drifted",
    "probabilities-too-high": "too high",
    "probabilities-too-low": "too low",
    "calibration-slope": "slope",
    "worse-than-constant": "no skill",
    "auc-below-half": "backwards",
    "certain-and-wrong": "certain and wrong",
}
_PROMISE_TESTS: dict[str, PromiseTest] = {
    "promise-holds": "kept",
    "promise-broken": "broken",
    "promise-unclear": "unclear",
}


class Conclusions(NamedTuple):
    """The facts about the rows, the scores and the threshold that only findings record."""

    rows_were_seen: bool
    has_one_class: bool
    has_few_events: bool
    has_few_groups: bool
    column_moved: bool
    scores_are_labels: bool
    ranking_decayed: bool
    flaws: tuple[Flaw, ...]
    is_calibration_rough: bool  # off, but by no more than chance in its fitting allows
    is_at_latest_event_rate: bool
    rows_chose_threshold: bool
    is_floor_weakened: bool
    promise: PromiseTest | None


def conclusions_of(findings: Iterable[Finding]) -> Conclusions:
    """Read the findings on one model."""
    codes = {finding.code for finding in findings}
    return Conclusions(
        rows_were_seen="seen-rows" in codes,
        has_one_class="one-class" in codes,
        has_few_events="few-events" in codes,
        has_few_groups="few-groups" in codes,
        column_moved="column-drift" in codes,
        scores_are_labels="hard-labels" in codes,
        ranking_decayed="ranking-decayed" in codes,
        flaws=tuple(flaw for code, flaw in _FLAWS.items() if code in codes),
        is_calibration_rough="calibration-imprecise" in codes,
        is_at_latest_event_rate="level-moved" in codes,
        rows_chose_threshold="optimistic-threshold" in codes,
        is_floor_weakened="floor-not-supported" in codes,
        promise=next((test for code, test in _PROMISE_TESTS.items() if code in codes), None),
    )
