"""Findings on files: their formats, and the rows that are no part of the table."""

from rarecast._findings.wording import When, note, refusal

NO_HEADER = note(
    "no-header",
    "{file} starts with values, so its columns are named column_1, column_2 and so on. If {unit} "
    "{line} does hold names, pass header={line} (--header).",
)
TITLE_SKIPPED = note(
    "rows-skipped",
    "{file}, {unit} {line}: the column names are taken from here, and what is above is skipped. "
    "To choose another {unit}, pass header (--header).",
)
SUBHEADERS_SKIPPED = note(
    "rows-skipped",
    "{file}, {unit} {line}: rows of words between the names and the numbers are skipped. If they "
    "are data, give those words as missing (--missing).",
)
NOTES_SKIPPED = note(
    "rows-skipped",
    "{file}, {unit} {line}: {text} and anything below it are skipped, as notes under the table. "
    "If they are data, delete the blank row above them.",
)
HEADER_REPEATED = note(
    "rows-skipped",
    "{place}: the column names come again, as where exports were joined. Such rows are skipped.",
)
TOTALS_SKIPPED = note("rows-skipped", "{place}: the {end} row is skipped, as it holds totals.")
FALSE_TOTALS = refusal(
    "totals-row",
    "{place}: the {end} row is labelled {label} and does not look like a case, but it is not the "
    "sum of the other rows. Delete it, and any rows of subtotals.",
)
INNER_TOTALS = refusal(
    "totals-row",
    "{place}: this row holds the totals of other rows, and is no case. Delete every row of totals "
    "or subtotals, or give each export as a file.",
)
SUMMARY_ROWS = refusal(
    "totals-row",
    "{place}: the last rows, from {first} to {last}, look like a summary of the table and not "
    "like cases. Delete them.",
)
STATISTIC_ROW = refusal(
    "totals-row", "{place}: the last row, {label}, looks like a summary and not a case. Delete it."
)
STORED_TOTALS = refusal("totals-row", "{place}: the {end} row holds totals, not a case. Drop it.")
ROW_NAMES_ASSUMED = refusal(
    "row-names-assumed",
    "{file}, line {line}: each row has one more field than the header. The first may hold R's row "
    "names, or another column may lack its name. Add the name to the header.",
)
ONE_COLUMN = refusal(
    "one-column",
    '{file} would be read as one column, but "{separator}" splits each row alike. Pass that as '
    "separator (--separator).",
)
ENCODING_GUESSED = note(
    "encoding-guessed",
    "{file} is not UTF-8, and is read as {encoding}, as in {example}. If that looks wrong, pass "
    "encoding (--encoding).",
)
FORMULAS_NOT_CALCULATED = refusal(
    "formulas-not-calculated",
    "{place}: the formulas were never calculated, so they have no values. Open the workbook in a "
    "spreadsheet program, recalculate it and save it.",
)
SHEET_CHOSEN = note(
    "sheet-chosen",
    "{file}: of the sheets {sheets}, {chosen} is read. For another, pass sheet (--sheet).",
)
FILES_SKIPPED = note(
    "files-skipped", "{folder}: not read, as they are not {format} files: {names}."
)
LABELS_BESIDE_CODES = refusal(
    "category-codes-unknown",
    "{coded} has codes with value labels in {names}, and {other} may hold the labels themselves, "
    "which would count as other values. Save both with codes in one format, or both with the "
    "labels as text.",
)
LAKE_FILES = refusal(
    "lake-files",
    "These files are inside {lake}, so they may hold deleted rows. ",
    When("is_delta", "Give {folder} itself.", "Export the table to Parquet."),
)
LABELLED_CODES = note(
    "labelled-codes",
    "{file}: {names} have value labels, and are read as their codes. State those whose codes have "
    "no order as categories, in types (--types).",
)
