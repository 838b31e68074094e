"""The traits of codes, by which a workflow keeps, drops or raises findings.

A trait belongs to a code and not to a wording, as a stored finding keeps only its code.
"""

from collections.abc import Iterable, Sequence

from msgspec import structs

from rarecast._core.finding import Finding
from rarecast._findings.models import TOO_HIGH_MENDED, TOO_LOW_MENDED


class Trait:
    """Something that is true of every finding with one of these codes."""

    def __init__(self, *codes: str) -> None:
        self.codes = frozenset(codes)

    def among(self, findings: Iterable[Finding]) -> list[Finding]:
        """Return the findings that have the trait."""
        return [finding for finding in findings if finding.code in self.codes]

    def dropped_from(self, findings: Iterable[Finding]) -> list[Finding]:
        """Return the findings that lack the trait."""
        return [finding for finding in findings if finding.code not in self.codes]


# Also raised as Python warnings, as a program may never read the report.
RAISED_BY_TRAINING = Trait("option-ignored", "periods-skipped", "unlabelled-rows")
RAISED_BY_SCORING = Trait("option-ignored", "unreadable-value")
# A note while the model is fitted, so that the refusal can come with the model.
REFUSED_AFTER_FITTING = Trait("floor-not-supported")

ABOUT_THE_RULE = Trait("default-threshold", "floor-not-supported")
ABOUT_THE_PROMISE = Trait("promise-holds", "promise-unclear", "promise-broken", "promise-void")
ABOUT_THE_MEAN_PROBABILITY = Trait("probabilities-too-high", "probabilities-too-low")
ABOUT_YOUNG_LABELS = Trait("labels-immature")
ABOUT_HIDDEN_OUTCOMES = Trait("outcomes-hidden")
NEEDS_SEVERAL_TIMES = Trait("validation-not-forward")
ABOUT_GAPS_IN_HISTORY = Trait("history-short")
# The first release kept these only in the report, among the findings that retuning outdates. Some
# are codes that only that release gave.
ABOUT_THE_TABLE = Trait(
    "blank-rows", "codes-kept", "constant-column", "decimal-assumed", "duplicate-columns",
    "duplicate-rows", "encoding-guessed", "event-inferred", "event-rate-drift", "files-skipped",
    "identifier-column", "leakage", "mixed-units", "no-header", "numbers-as-categories",
    "placeholders-as-missing", "rows-unused", "sheet-chosen", "title-skipped", "totals-row",
    "two-digit-years", "unlabelled-rows", "validation-not-forward",
)  # fmt: skip

# For a saved model, one finding on its calibration replaces these, which any predictions may get.
RESTATED_FOR_A_SAVED_MODEL = Trait(*ABOUT_THE_MEAN_PROBABILITY.codes, "calibration-slope")
# A back-test drops these from its latest training, and finds them again for the whole table.
RESTATED_BY_A_BACKTEST = Trait("labels-immature", "unlabelled-rows", "ranking-decayed")
# Not known while outcomes are hidden: the labelled rows are then not like all the rows.
NEEDS_EVERY_OUTCOME = Trait(
    *ABOUT_THE_PROMISE.codes, *RESTATED_FOR_A_SAVED_MODEL.codes, "calibration-drift",
    "calibration-holds", "calibration-imprecise", "queue-weakened", "ranking-decayed",
    "segment-miscalibrated", "worse-than-constant", "accuracy-no-better",
)  # fmt: skip
# Still true after a change of threshold, and not found again without the rows.
OUTLASTS_A_NEW_THRESHOLD = Trait("segment-miscalibrated", "level-moved")
_DECAY = Trait("ranking-decayed")
_ADVISES_RETUNING = Trait("calibration-drift", "promise-broken")
_STOPGAP = "As the ranking has decayed too, that is only a stopgap until you train again."
# The findings on all the rows that a warning with this code would contradict.
_CONTRADICTS = {
    "calibration-drift": ("calibration-drift", "calibration-holds", "calibration-imprecise"),
    "promise-broken": ("promise-holds", "promise-unclear"),
}


def without_contradicted(findings: Iterable[Finding], by: Iterable[Finding]) -> list[Finding]:
    """Drop the findings that some later warnings contradict."""
    codes = (code for warning in by for code in _CONTRADICTS.get(warning.code, ()))
    return Trait(*codes).dropped_from(findings)


def with_event_rate_mended(findings: Iterable[Finding]) -> list[Finding]:
    """Reword the findings on the mean probability, for a model set to the latest event rate."""
    mended = {entry.code: entry() for entry in (TOO_HIGH_MENDED, TOO_LOW_MENDED)}
    return [mended.get(finding.code, finding) for finding in findings]


def with_retuning_as_stopgap(findings: Sequence[Finding]) -> list[Finding]:
    """Where the ranking has decayed, say so in each warning that advises retuning."""
    advising = _ADVISES_RETUNING.among(findings) if _DECAY.among(findings) else []
    return [
        structs.replace(finding, message=f"{finding.message} {_STOPGAP}")
        if finding in advising and "retune" in finding.message.lower()
        else finding
        for finding in findings
    ]
