"""Detecting the separator, quote and header of a delimited file from its first lines."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._findings.files import ONE_COLUMN, ROW_NAMES_ASSUMED
from rarecast._tables.formats.header import SAMPLE_ROWS, Header, cell_kind, find_header
from rarecast._tables.formats.records import QuoteError, Record, RecordSplitter
from rarecast._tables.limits import check_width
from rarecast._tables.options import ReadOptions
from rarecast._tables.parsing.numbers import read_number
from rarecast._tables.parsing.spelling import trim

SEPARATORS = {",": "comma", "\t": "tab", ";": "semicolon", "|": "bar", "\x01": "control-A"}
_SEP_LINE = re.compile(r'"?sep=([ -/:-@\[-`{-~\t])"?[,;\t]*(?:\r\n?|\n)', re.I)
_RULE = re.compile(r"[-+]*--\+--[-+]*$|\|[ :]*---[-|: ]*$|[├╞]?[─═]+[┼╪]")
_PLAIN = re.compile(r" *(?!0[0-9]+\.)[-+.0-9eE]*")
_CELLS_FOR_DECIMAL = 2000
_ROWS_FOR_PLAIN, _CELLS_FOR_PLAIN = 20, 5000  # whichever gives more rows
_DIGITS = str.maketrans("23456789", "1" * 8)  # which digit it is does not affect the style
_ID_NAME = re.compile(r"(?i)(id|key|name|no|nr|num|number|code|row|index|case|sample)\W*$")


@dataclass(frozen=True)
class Dialect:
    """How a file is laid out. The data starts ``offset`` bytes in, on line ``line``."""

    separator: str
    quote: str
    header: Header
    offset: int
    line: int
    decimal: str | None
    plain_numbers: frozenset[int]
    """The positions of the columns whose first cells are all empty or plain numbers."""
    first_rows: list[Record]  # the first rows of data that are not blank

    @property
    def details(self) -> dict[str, str]:
        """The separator and the header line, for display."""
        return {
            "separator": SEPARATORS.get(self.separator, self.separator),
            "header": f"line {self.header.line}" if self.header.line else "none",
        }


def find_dialect(name: str, head: str, is_whole: bool, options: ReadOptions) -> Dialect:
    """Detect the dialect from the first whole lines of a file."""
    declared = _SEP_LINE.match(head)
    text, first_line = (head[declared.end() :], 2) if declared else (head, 1)
    given = options.separator or (declared[1] if declared else None)
    wanted = SAMPLE_ROWS + (options.header or 0)
    samples = {
        (separator, quote): _sample(
            RecordSplitter(text, separator, quote, first_line), wanted, is_whole
        )
        for quote in ("\"'" if "'" in text else '"')
        for separator in (given or [mark for mark in SEPARATORS if mark == "," or mark in text])
    }
    separator, quote = _most_regular(samples)
    rows = samples[separator, quote]
    if not given and separator == "," and _is_one_column_of_numbers(rows):
        separator = ";"
        rows = [Record(row.line, [",".join(row.fields)]) for row in rows]
    splitter = RecordSplitter(text, separator, quote, first_line)
    if not rows and text.strip(f" \t\r\n\0\x1a{separator}{quote}"):
        raise unclosed_quote(name, first_line)
    check_width(name, max((len(row.fields) for row in rows), default=0))
    findings = [] if options.header is False else _name_row_names(name, rows, text, separator)
    header = find_header(name, rows, options, "line")
    header.findings.extend(findings if header.line == rows[0].line else ())  # not for a title row
    header.findings.extend(() if given else _other_separator(name, rows))
    if header.line:
        next(row for row in splitter.records(final=False) if row.line == header.last_line)
    offset = len(head[: len(head) - len(text) + splitter.offset].encode())
    data = [row for row in rows if row.line > header.last_line]
    if data and _RULE.match(separator.join(data[0].fields)):
        raise DataError(
            f"{name}, line {data[0].line}: the table is drawn with rules, as psql, mysql and "
            "Markdown show one. Export it as CSV, as psql --csv and mysql --batch do."
        )
    first = data[: max(_ROWS_FOR_PLAIN, _CELLS_FOR_PLAIN // len(header.names))]
    columns = enumerate(zip(*(row.fields for row in first), strict=False))
    plain = frozenset(position for position, cells in columns if all(map(_PLAIN.fullmatch, cells)))
    decimal = _observed_decimal(data)
    return Dialect(separator, quote, header, offset, splitter.line, decimal, plain, first)


def unclosed_quote(name: str, line: int) -> DataError:
    """Return the error for a quoted field that is not closed properly."""
    return DataError(
        f"{name}, line {line}: a quote opens a field that is never closed before a separator. "
        'Remove the stray quote, or double the quotes inside the field ("").'
    )


def _sample(splitter: RecordSplitter, wanted: int, is_whole: bool) -> list[Record]:
    rows: list[Record] = []
    with suppress(QuoteError):  # reported later, if this dialect is chosen
        for row in splitter.records(final=is_whole):
            if not row.is_blank:
                rows.append(row)
            if len(rows) == wanted:
                break
    return rows


def _most_regular(samples: dict[tuple[str, str], list[Record]]) -> tuple[str, str]:
    """Return the separator and quote that give the most rows of equal width.

    Ties go to the double quote, and then to the split with the fewest cells that are words.
    """

    def regularity(candidate: tuple[str, str]) -> float:
        rows = samples[candidate]
        widths = Counter(len(row.fields) for row in rows if len(row.fields) > 1)
        # Reject the single quote if it stopped early, at a quote that is never closed.
        last_line = (
            max(row.line for sample in samples.values() for row in sample[-1:]) if rows else 0
        )
        stopped = (
            rows and len(rows) < SAMPLE_ROWS and rows[-1].line < last_line and candidate[1] == "'"
        )
        fraction = max(widths.values(), default=0) / (len(rows) or 1)
        in_header = bool(rows) and len(rows[0].fields) > 1
        return 0.0 if stopped or not (in_header or fraction >= 0.5) else fraction

    def tie_break(candidate: tuple[str, str]) -> tuple[bool, float, int]:
        cells = [trim(cell) for row in samples[candidate][-5:] for cell in row.fields[:50]]
        fraction = sum(cell_kind(cell) != "word" for cell in cells) / (len(cells) or 1)
        return candidate[1] == '"', fraction, len(cells)

    scores = {candidate: regularity(candidate) for candidate in samples}
    best = [candidate for candidate in samples if scores[candidate] == max(scores.values())]
    return max(best, key=tie_break) if len(best) > 1 and scores[best[0]] else best[0]


def _is_one_column_of_numbers(rows: list[Record]) -> bool:
    """Say whether the file has one column name, and the commas below it are decimal commas."""
    return (
        any(len(row.fields) > 1 for row in rows)
        and len(rows[0].fields) == 1
        and all(cell_kind(trim(",".join(row.fields))) in ("number", None) for row in rows[1:])
    )


def _name_row_names(name: str, rows: list[Record], text: str, separator: str) -> list[Finding]:
    """Add the first name to a header that lacks it, as R's ``write.table`` leaves it."""
    data = [row.fields for row in rows[1:]]
    is_quoted = bool(re.match(r'".*[\r\n]+"', text))
    if (
        not (is_quoted or separator != ",")  # otherwise a comma in a value may make the extra field
        or {len(fields) - len(rows[0].fields) for fields in data} != {1}
        or not len({fields[0] for fields in data}) == len(data) > 1
        or not any(fields[-1].strip() for fields in data)
    ):
        return []
    # R numbers its rows. A header that starts with an id's name has lost some other name.
    stem, *others = {fields[0].rstrip("0123456789") for fields in data}
    is_count = [fields[0] for fields in data[:2]] == ["1", "2"]
    is_numbered = not others and (is_count or stem[:1].isalpha())
    is_numbered &= not _ID_NAME.search(rows[0].fields[0])
    rows[0].fields.insert(0, "")
    return [] if is_quoted or is_numbered else [ROW_NAMES_ASSUMED(file=name, line=rows[0].line)]


def _other_separator(name: str, rows: list[Record]) -> list[Finding]:
    """Refuse a single column that an unusual separator would split evenly, with numbers."""
    for mark, called in ((None, "space"), ("~", "~"), ("^", "^"), (":", ":")):
        split = [row.fields[0].split(mark) for row in rows]
        if len(rows[-1].fields) > 1 or len(set(map(len, split[1:]))) != 1 or len(split[0]) < 2:
            continue
        if any({"number"} == set(map(cell_kind, cells)) for cells in zip(*split[1:], strict=True)):
            return [ONE_COLUMN(file=name, separator=called)]
    return []


def _observed_decimal(rows: list[Record]) -> str | None:
    cells = [cell for row in rows for cell in row.fields if "." in cell or "," in cell]
    shapes = {trim(cell) for cell in {c.translate(_DIGITS) for c in cells[:_CELLS_FOR_DECIMAL]}}
    possible = ([mark for mark in ".," if read_number(cell, mark) is not None] for cell in shapes)
    marks = {valid[0] for valid in possible if len(valid) == 1}
    return marks.pop() if len(marks) == 1 else None
