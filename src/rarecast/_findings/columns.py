"""Findings on columns: how their cells are read, and which of them a model may use."""

from rarecast._findings.wording import When, note, refusal, warning

_HOUR_UNKNOWN = "so its local hour and its order among them cannot be known."
_OTHER_TIMES = When("in_training", "the column's other times", "the times in training")
_TEXT_CUT = "Only the first {limit:,} characters of a cell are read, and some in {names} have more."

DECIMAL_ASSUMED = refusal(
    "decimal-assumed",
    "{cell}: {text} is ambiguous: it could have decimals or thousands, and only the file's "
    "separator suggests {reading}. Pass {option}.",
)
ZEROS_LOST = refusal(
    "names-ambiguous",
    "{table}, column {column}: the values are stored as numbers, and training had names that "
    "differ only in leading zeros, as 007 and 7 do. A number does not say which it was. Read the "
    "column as text, with its zeros.",
)
OTHER_CODES = refusal(
    "category-codes-unknown",
    "{table}, column {column}: its value labels have other codes than in the file that it is used "
    "with, so a code would stand for the wrong value. Give both files the same codes, or save the "
    "labels as text.",
)
LABELS_ARE_NUMBERS = refusal(
    "category-codes-unknown",
    "{table}, column {column}: its value labels are numbers that differ from their codes, so "
    "either could be meant. Save the column as plain numbers or text.",
)
PLACEHOLDERS_AS_MISSING = note(
    "placeholders-as-missing", "{cell}: {text} and the like are read as missing ({count:,} in all)."
)
DIGITS_KEPT = note(
    "codes-kept",
    "{cell}: these digits would not survive as a number, so the column is read as categories. If "
    "it holds quantities, pass --types {option}.",
)
LETTER_CODES_KEPT = note(
    "codes-kept",
    "{cell}: this and other codes with a letter recur among the numbers, so the column is read as "
    "categories. If it holds quantities, list those codes in --missing, and pass --types {option}.",
)
MIXED_UNITS = refusal(
    "mixed-units",
    "{table}, column {column}: the numbers mix the units {units}, so they are not on one scale. "
    "Convert them to one unit.",
)
DAY_OR_YEAR_FIRST = refusal(
    "two-digit-years",
    '{cell}: {text} could have the day or the year first. Pass date_order="dmy" or "ymd" '
    "(--date-order).",
)
CENTURY_UNKNOWN = refusal(
    "two-digit-years",
    "{cell}: in dates such as {text}, the year {digits} could be {earlier} or {later}. Write the "
    "years with four digits, unless all lie from {first} to {last}.",
)
ZONE_ADDED = refusal(
    "time-zone-changed",
    "{place}, column {column}: {time} has a time zone, and ",
    _OTHER_TIMES,
    f" have none, {_HOUR_UNKNOWN} Give a zone to every time, in training and in scoring, or to "
    "none.",
)
ZONE_LACKING = refusal(
    "time-zone-changed",
    "{place}, column {column}: {time} has no time zone, and ",
    _OTHER_TIMES,
    f" have one ({{zone}}), {_HOUR_UNKNOWN} Give every time its zone or its offset, such as "
    "+02:00.",
)
OTHER_ZONE = refusal(
    "time-zone-changed",
    "{place}, column {column}: {time} is not in the time zone of training, whose one offset does "
    f"not show whether its clocks have changed since, {_HOUR_UNKNOWN} Write it with its local "
    "offset, or train on times that have a named zone.",
)
NAMES_AMBIGUOUS = refusal(
    "names-ambiguous",
    "{table}, column {column}: {names} differ only in {difference}, and the column does not show "
    "whether they are one name. Taking them as one would be wrong if they are not. If they are, "
    "write them alike; if not, make them differ in more, such as by a suffix.",
)
NAMES_ROUNDED = refusal(
    "names-ambiguous",
    "{table}, column {column}: {name} is a long number that a spreadsheet has rounded, so "
    "different names have become one. Give the original file, or save the column as text.",
)
STRAY_TIMES = note(
    "time-missing",
    'Left out, as "{column}" is far from the other times ({first} to {last}): {rows}, such as one '
    "at {stray}. Correct those times to use the rows.",
)
INDEX_LEFT_OUT = note(
    "index-column",
    "Left out, as the index of a pandas frame, the row names of R or notes beside the table: "
    "{names}. To use one anyway, state its kind in types (--types).",
)
SPELLINGS_KEPT_APART = note(
    "codes-kept",
    "In {column}, the model keeps {kept}, because their event rates differ beyond chance. Write "
    "them in the same way when scoring.",
)
CONSTANT_COLUMNS = note(
    "constant-column", "Left out, because they are empty or constant in training: {names}."
)
IDENTIFIER_COLUMNS = note(
    "identifier-column",
    "Left out, because nearly every row has a value of its own, in one class or extract at "
    "least, as an identifier does, or a phone or card number: {names}. To use one anyway, state "
    "its kind, such as text, in types (--types).",
)
IDENTIFIERS_LEARNT = note(
    "identifier-column",
    "Learnt from as quantities, though named as identifiers: {names}. If a column names a person "
    "or thing that recurs, give it as groups (--groups), so that its rows stay on one side of "
    "each split, or leave it out with ignore (--ignore). Otherwise state its kind in types "
    "(--types).",
)
ENDS_AT_EVENTS = note(
    "identifier-column",
    "Left out, because each value's rows seem to stop at its event, as a defaulted loan's do, so "
    "counting them would give the answer away: {names}. To learn from each one's earlier rows, "
    "name the column in entities (--entities). To use it anyway, state it as a category in types "
    "(--types).",
)
TOO_MANY_CATEGORIES = note(
    "rare-levels",
    "There are too many categories to keep in {names}, so the model knows only those in a random "
    "sample of the rows. It scores the rest, which are the rarer ones, as unknown.",
)
TRAINING_TEXT_CUT = note("text-cut", _TEXT_CUT)
SCORED_TEXT_CUT = warning("text-cut", _TEXT_CUT)
RARE_COLUMNS_LEFT_OUT = note(
    "identifier-column",
    "Left out, because their many, rare or personal values do not help beyond chance: {names}. To "
    "use one anyway, state it as a category in types (--types).",
)
RARE_VALUES_POOLED = note(
    "rare-levels",
    "The values that few rows share in {names} are scored as one, since telling them apart does "
    "not help. The model does not name them.",
)
RARE_VALUES_HASHED = note(
    "rare-levels",
    "The rare or personal values in {names} are stored as hashes, which an export cannot match. "
    'To keep them in clear, train with allow=["rare-levels"] (--allow rare-levels).',
)
RARE_VALUES_IN_CLEAR = note(
    "rare-levels",
    "The model file and its exports hold rare or personal values in {names}, as allowed.",
)
LEAKING_COLUMNS = refusal(
    "leakage",
    When("is_one", "The column", "Each of the columns"),
    " {names} nearly gives the answer away on its own. A column that is not known until after the "
    "outcome makes a model that fails in use: leave it out with ignore (--ignore).",
)
LEAKING_DIFFERENCE = refusal(
    "leakage",
    'The difference of "{first}" and "{second}" nearly gives the answer away. If one of them '
    "changes with the outcome, the model would fail in use: leave it out with ignore (--ignore).",
)
UNIT_CHANGED = refusal(
    "mixed-units",
    'The numbers in {names} become many times as large or as small along "{time}", all at once, '
    "as if their unit had changed. Convert them to one unit.",
)
