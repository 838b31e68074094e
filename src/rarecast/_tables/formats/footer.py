"""The rows of a file or sheet that are not data: notes below the table, or a count of its rows."""

import re
from collections.abc import Sequence

from rarecast._core.finding import Finding
from rarecast._findings.files import NOTES_SKIPPED
from rarecast._tables.formats.header import cell_kind
from rarecast._tables.formats.records import Record
from rarecast._tables.names import quoted
from rarecast._tables.parsing.spelling import trim

# As SQL tools end their output: "(30 rows affected)", "30 rows selected.", "30 rows in set".
_ROW_COUNT = re.compile(r"\(?[\d,.]+ (row|record)(s|\(s\))?( [a-z][\w .()]*)?\)?", re.I)
_PROSE = re.compile(r"^[*#(©]|:|\S+ \S+ \S")  # a note, and not a lone name
_MAX_NOTES = 30


def split_footer(
    name: str, unit: str, rows: Sequence[Record], width: int
) -> tuple[int, list[Finding]]:
    """Return how many of a table's last rows, blank ones included, come before any notes.

    Notes have words where a row has values. They start with a count of rows, or below a gap.
    """
    end, has_prose = len(rows), False
    for at in range(len(rows) - 1, max(0, len(rows) - _MAX_NOTES), -1):
        cells = [cell for cell in map(trim, rows[at].fields) if cell]
        if not cells:
            continue
        is_count = bool(_ROW_COUNT.fullmatch(",".join(cells)))
        is_sparse = len(rows[at].fields) < width or len(cells) == 1 < width
        if not (is_count or (is_sparse and cell_kind(cells[0]) == "word")):
            break
        has_prose |= len(rows[at].fields) < width or bool(_PROSE.search(cells[0]))
        if is_count or (has_prose and rows[at - 1].is_blank and not _is_double_spaced(rows[:at])):
            end = at
    if end == len(rows):
        return end, []
    text = next(cell for cell in map(trim, rows[end].fields) if cell)
    return end, [NOTES_SKIPPED(file=name, unit=unit, line=rows[end].line, text=quoted(text))]


def _is_double_spaced(rows: Sequence[Record]) -> bool:
    """Say whether a blank line follows every row, and so marks no footer."""
    return [row.is_blank for row in rows[-5:]] == [True, False, True, False, True] and all(
        sum(map(bool, row.fields)) > 1 for row in rows[-4::2]
    )
