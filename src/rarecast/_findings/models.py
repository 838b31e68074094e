"""Findings on training, retuning, importing and exporting a model, and on their options."""

from rarecast._core.finding import Finding
from rarecast._findings.wording import When, note, refusal, warning

_MENDED = (
    "The tested model's probabilities were off in the test period. The saved model is set to the "
    "latest level, so it needs no retuning for that."
)
_NOT_INDEPENDENT = "which also set its calibration: evaluate it on other rows for a fair check."
SOURCES_OF_FIGURES = {
    "test": "The figures come from the same test rows as before.",
    "out-of-fold": f"The figures come from the held-out training rows, {_NOT_INDEPENDENT}",
    "given": f"The figures come from the rows given to retune, {_NOT_INDEPENDENT}",
}

VALIDATION_NOT_FORWARD = refusal(
    "validation-not-forward",
    'The training events share one value of "{time}", so validation cannot run forward in time, '
    "and random folds would not show how the model does on later rows. Give a finer time column, "
    "or leave out time (--time).",
)
ROWS_UNUSED = note(
    "rows-unused",
    "About {share} of the rows neither train nor test: their groups run across the start of the "
    "test period, and a group stays on one side. To train on every row, leave refit on.",
)
OPTION_IGNORED = warning("option-ignored", "{keyword} (--{flag}) is ignored: {reason}.")
EVENT_RATE_MOVED = note(
    "level-moved",
    "In the latest training rows the odds of an event are {ratio:.2f} times what the columns "
    "predict, and the change has lasted. The probabilities and the threshold are set for that "
    "level. Out-of-fold figures, other than a queue's, are weighted to it.",
)
RETUNED_TO_LATEST = note(
    "level-moved",
    "In the rows from {start} the odds of an event are {ratio:.2f} times those of the whole table, "
    "beyond what the columns explain. The probabilities and the threshold are set for that level, "
    "from its {events:,} events. The figures, other than a queue's, are weighted to it.",
)
FALL_UNSETTLED = refusal(
    "labels-immature",
    "The event rate is lower in the rows from {start}, and ",
    When("is_falling", "is still falling", "they hold too few events to set it: {events:,}"),
    ". If their labels are still arriving, leave those rows out. Otherwise give later rows too, or "
    "give the true event rate as prevalence (--prevalence).",
)
RISE_UNSETTLED = refusal(
    "level-moved",
    "The event rate is higher in the rows from {start}, and they hold too few events to set it: "
    "{events:,}. If that was a passing burst, leave those rows out. Otherwise give later rows too, "
    "or give the true event rate as prevalence (--prevalence).",
)
REFITTED = note(
    "refitted",
    "The figures measure a model that did not see the {test_rows:,} test rows. The saved model "
    "was then fitted in the same way with those rows too. To keep the tested model instead, set "
    "refit=False (--no-refit).",
)
TOO_HIGH_MENDED = note("probabilities-too-high", _MENDED)
TOO_LOW_MENDED = note("probabilities-too-low", _MENDED)
REBALANCED_MODEL = refusal(
    "rebalanced-model",
    "The model was trained with {causes}, so its scores are not probabilities, and no keep rate "
    "makes them so. Calibrate it on labelled rows that it has not seen: from_lightgbm(model, "
    'allow="rebalanced-model").retune(rows).',
)
BLANK_CATEGORY = refusal(
    "category-codes-unknown",
    "The model tells a blank category from a missing value in {names}. A table reads both as an "
    "empty cell, so missing values would be scored as blank. Give the blank category a name, and "
    "train the model again.",
)
HASHES_IN_EXPORT = refusal(
    "rare-levels",
    "The rare or personal values in {names} are stored as hashes, so an export would score them "
    "as unseen. Train again with those columns in ignore (--ignore); or with "
    'allow=["rare-levels"], which writes the values in clear to the model and its exports.',
)
SPELLINGS_DROPPED = refusal(
    "spellings-unknown",
    "The model lacks the training spellings of {names}, as there were too many, so the export may "
    "score known categories as unseen. Prepare the text: trim it, and apply NFKC and case folding.",
)
SPELLINGS_UNRECORDED = refusal(
    "spellings-unknown",
    "The model lacks the training spellings of {names}, as an earlier release made it, so the "
    "export may score known categories as unseen. Train it again, or prepare the text: trim it, "
    "and apply NFKC and case folding.",
)
RETUNED = note(
    "retuned",
    "The model was retuned ({change}). {source}",
    When("lost_groups", " The groups were not kept, so the intervals may be too narrow."),
    When(
        "lost_segments",
        ' The segments by "{lost_segments}" are left out, as a model does not keep which rows are '
        "in which. Measure them with evaluate(data, by=) (--by).",
    ),
)
LABELS_SWAPPED = refusal(
    "auc-below-half",
    "The ROC AUC on these rows is {roc_auc:.3f}, under 0.5 beyond chance, as if the two labels "
    "had changed places. Give the labels the meaning that they had in training.",
)
PREVALENCE_DROPPED = refusal(
    "prevalence-dropped",
    "The probabilities were set to an event rate of {prevalence}, and on these rows they would "
    "average {mean}. If the rows are not a fair sample of those to be scored, give prevalence "
    "(--prevalence) again.",
)
EVENTS_OVER_REPRESENTED = refusal(
    "prevalence-dropped",
    "{table}: {now} of the rows are events, against the model's {usual}. If the non-events "
    "were sampled, as in a case-control study, every probability would be far too high. Give the "
    "true event rate as prevalence (--prevalence), or give all the rows.",
)
ODDS_RAISED = note(
    "retuned",
    "These rows raise the odds of an event {rise:.1f} times, which is taken as a real rise. A "
    "sample that keeps only some of the non-events looks the same: if this is one, give the true "
    "event rate as prevalence (--prevalence).",
)


def option_ignored(keyword: str, reason: str) -> Finding:
    """Say that an option has no effect, and why."""
    return OPTION_IGNORED(keyword=keyword, flag=keyword.replace("_", "-"), reason=reason)
