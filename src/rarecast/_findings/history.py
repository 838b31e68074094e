"""Findings on the history of entities and on related tables, in training and in scoring."""

from rarecast._findings.wording import When, note, refusal, warning

_UNREADABLE = "Of the history's {rows:,} rows, some have no value that can be read: {cells}."
_FIX_CELLS = "Fix the cells, or say how they are written with decimal, thousands or date_order."

HISTORY_IN_OTHER_UNIT = refusal(
    "mixed-units",
    "The history's numbers in {names} are many times as large or as small as those of training or "
    "of the rows to score, as if in another unit. That makes the probabilities wrong. Write both "
    "tables in the unit of training.",
)
COPIES_IN_HISTORY = refusal(
    "duplicate-rows",
    "{place}: {share:.0%} of the events repeat a row from just before them, and non-events do so "
    "too. The history features would give each copy its own label, and flatter the figures. Drop "
    "the copies; or, if the rows are real, give label_delay (--label-delay) the time that a label "
    "takes to be known.",
)
ENTITIES_LOST = refusal(
    "newly-missing",
    "Many rows to score are empty or hold a placeholder in {names}, unlike their history, so they "
    "would lose their own past. Mend the source of those values.",
)
HISTORY_SHORT = refusal(
    "history-short",
    "The history {cause}. That makes the probabilities wrong. Give all the recent rows as history "
    "(--history), written as in training, with every label that is known.",
)
HISTORY_UNREADABLE = refusal(
    "history-short", f"{_UNREADABLE} That makes the probabilities wrong. {_FIX_CELLS}"
)
HISTORY_CELLS_SKIPPED = warning(
    "unreadable-value", f"{_UNREADABLE} The features skip those. {_FIX_CELLS}"
)
HISTORY_SAMPLED = refusal(
    "history-short",
    '{table}, column "{weight}": sample_weight differs between rows that share {names}, so the '
    "table holds only a sample of their history. The history features would be learnt from that "
    "sample, and be wrong on a whole history. Train on all the rows with no sample_weight, or "
    "sample whole entities.",
)
LABEL_FIXED_BY_ENTITY = refusal(
    "leakage",
    'Every row of a "{entity}" has the same label, so its earlier labels give the answer away. If '
    "the label is its final outcome, joined to all its rows, it was not known after label_delay: "
    "name the column in groups (--groups) instead.",
)
HISTORY_UNUSED = note(
    "history-unused",
    "The earlier rows of {names} did not help to predict later ones, beyond chance, so the model "
    "takes nothing from them, and can score without a history.",
)

_TABLE = 'The related table "{table}"'
_BAD_CELLS = f"{_TABLE} has {{rows:,}} rows, and some have no value that can be read: {{cells}}."

KEYS_UNMATCHED = refusal(
    "keys-unmatched",
    f'{_TABLE} hardly matches the rows: its "{{key}}" has values such as {{theirs}}, and their '
    '"{on}" has values such as {ours}. Name the right columns as "on" (--related-on), and write '
    "the key in the same way in both tables.",
)
KEYS_LOST = refusal(
    "keys-unmatched",
    f'{_TABLE} has no row for the "{{on}}" of {{share:.0%}} of the rows to score, against '
    "{usual:.0%} in training. That makes the probabilities wrong. Give the table as it is now, "
    "with its keys written as in training.",
)
KEYS_NEW = warning(
    "newly-missing",
    f'{_TABLE} has no row for the "{{on}}" of some rows ({{count:,}}), so its columns are unknown '
    "there. Check that the table is up to date.",
)
KEYS_EMPTY = refusal(
    "newly-missing",
    '{share:.0%} of the rows to score have no "{on}", against {usual:.0%} in training, so they '
    'would lose their rows in the related table "{table}". Mend the source of those values.',
)
FEW_KEYS_EMPTY = warning(
    "newly-missing",
    'Some rows ({count:,}) have no "{on}", so their past in "{table}" is unknown.',
)
HOURS_LOST = refusal(
    "time-missing",
    When("is_theirs", f"{_TABLE} has", 'The rows that look back on "{table}" have'),
    " times with no time of day, or no minutes, unlike in training, so it is not known what "
    "happened just before each row. Give the times as in training.",
)
RELATED_SHORT = refusal(
    "history-short",
    f"{_TABLE} {{cause}}. That makes the probabilities wrong. Give all of its rows up to the time "
    "of the last row that looks back on it.",
)
RELATED_STARTS_LATE = refusal(
    "history-short",
    f"{_TABLE} starts at {{start}}, after {{share:.0%}} of the training rows. The calibration and "
    "the threshold would rest on rows that lack its features, and be wrong in use. Give its "
    "earlier rows, or train only on the rows from then on.",
)
RELATED_ZONE_UNKNOWN = refusal(
    "time-zone-changed",
    f"{_TABLE} has times ",
    When("has_zone", "with a zone, and the rows have none", "with no zone, and the rows have one"),
    ", so it is not known which came first. Give a zone to both, or to neither. If both are on one "
    "clock, go on.",
)
RELATED_ALL_LATER = refusal(
    "history-short",
    f"{_TABLE} has no row that is earlier than a training row of the same key, so it can tell "
    'nothing. Check that its "time" (--related-time) is the right column, in the unit of time.',
)
RELATED_UNREADABLE = refusal(
    "history-short", f"{_BAD_CELLS} That makes the probabilities wrong. {_FIX_CELLS}"
)
RELATED_CELLS_SKIPPED = warning(
    "unreadable-value", f"{_BAD_CELLS} The features skip those. {_FIX_CELLS}"
)
RELATED_IN_OTHER_UNIT = refusal(
    "mixed-units",
    f"{_TABLE} has numbers in {{names}} that are many times as large or as small as in training, "
    "as if in another unit. That makes the probabilities wrong. Write them as in training.",
)
RELATED_COPIES = refusal(
    "duplicate-rows",
    f"{_TABLE} repeats {{share:.0%}} of its recent rows, against {{usual:.0%}} in training, as "
    "exports that overlap do. That makes its counts wrong. Drop the copies.",
)
RELATED_LEAKS = refusal(
    "leakage",
    "{names} predicts the label almost perfectly, as if the related rows were written after the "
    'outcome. Give as that table\'s "time" (--related-time) the column that says when each row '
    "became known, or put the late column in ignore (--ignore).",
)
RELATED_UNUSED = note(
    "history-unused",
    "The earlier rows of the related table {names} did not help to predict, beyond chance, so the "
    "model takes nothing from them, and can score without them.",
)
