"""Findings on the rows being scored: unknown cells, lost columns and drift."""

from rarecast._findings.wording import When, refusal, warning

_CHECK = "An evaluation on these rows, with their labels, shows whether that does harm."

UNSEEN_CATEGORIES = warning(
    "unseen-category",
    "Categories that the model does not know were scored as unknown: {counts}. Check their "
    "spelling; if they are new and common, train again.",
)
NEWLY_MISSING = warning(
    "newly-missing",
    "Values are missing in columns that were always filled in training: {counts}. Those rows were "
    "scored by their other columns, so check the source.",
)
SCORES_MOVED = warning("score-drift", f"The scores have moved: {{how}}. {_CHECK}")
ALERT_RATE_MOVED = warning("alert-rate-drift", f"The alert rate has moved: {{how}}. {_CHECK}")
COLUMNS_MOVED = warning(
    "column-drift",
    When("is_one", "A column has", "{count} columns have"),
    " moved since training. {shifts}",
    When("others", " Also moved: {others}."),
    " Look for a changed unit, spelling or source; if the change is real, train again.",
)
MOSTLY_UNSEEN = refusal(
    "unseen-category",
    "Columns that the model relies on hold mostly categories that it does not know, so the "
    "probabilities would be wrong: {counts}. Spell them as in training; if they are new, train "
    "again.",
)
MOSTLY_MISSING = refusal(
    "newly-missing",
    "Columns that the model relies on are mostly empty, and were always filled in training, so "
    "the probabilities would be wrong: {counts}. Mend their source, or train again without them.",
)
RANGE_LEFT = refusal(
    "out-of-range",
    "Columns that the model relies on have left the range of its training rows, so the "
    "probabilities would be wrong: {counts}. Look for another unit, scale or decimal mark, such "
    "as cents or 12.5 for 12.5%. If the change is real, train again.",
)
COST_BROKEN = refusal(
    "out-of-range",
    'The cost in "{column}" looks broken from {share:.0%} of the way through the rows: {detail} '
    "there. The decisions and the money would be wrong. Look for another unit, such as cents, or "
    "for a feed that has stopped. If the change is real, train again.",
)
NO_KNOWN_WORD = refusal(
    "out-of-range",
    "Texts that the model relies on have no word that it knows, so the probabilities would be "
    "wrong: {counts}. Look for a placeholder, an id or another language in their place.",
)
CATEGORY_RENAMED = refusal(
    "unseen-category",
    "A common category has gone, and as many rows have one that the model does not know, or none, "
    "so their probabilities would be wrong: {counts}. If it was renamed, spell it as in training.",
)
CATEGORY_CODES_UNKNOWN = refusal(
    "category-codes-unknown",
    "These rows hold categories or text in {names}, where the LightGBM model knows only numbers, "
    "and does not record what they stood for. Give the codes of training as integers: in pandas, "
    "column.astype(training_column.dtype).cat.codes. If they were pandas categories in training, "
    "name them in from_lightgbm's categorical_feature.",
)
