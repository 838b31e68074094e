"""Plain text for a terminal. It uses no markup, so users' text cannot inject any."""

import textwrap
from collections.abc import Iterable, Sequence

from rich.cells import cell_len

from rarecast._core.finding import Finding
from rarecast._evaluation.results import Evidence
from rarecast._render.content.blocks import Answer, ReportTable
from rarecast._render.content.lookup import Lookup
from rarecast._render.content.summary import summary
from rarecast._render.escapes import visible

WIDTH = 100
_GAP = 2
_NARROWEST_PROSE, _NARROWEST_NAMES = 24, 40


def join(blocks: Iterable[str]) -> str:
    """Join the blocks that are not empty, with a blank line between them."""
    return "\n\n".join(filter(None, blocks))


def paragraph(text: str, width: int, hanging: str = "") -> str:
    """Wrap a sentence or two, keeping options and file names whole."""
    return textwrap.fill(
        visible(text),
        width,
        subsequent_indent=hanging,
        break_long_words=False,
        break_on_hyphens=False,
    )


def answer_text(answer: Answer, width: int) -> str:
    """Format the opening of a report."""
    opening = "\n".join(paragraph(line, width) for line in (answer.subject, answer.headline))
    points = (paragraph(f"- {p.question} {p.answer}", width, "  ") for p in answer.points)
    return join([opening, "\n".join(points)])


def findings_text(findings: Iterable[Finding], width: int) -> str:
    """List findings with their levels and codes."""
    labels = {"info": "note", "warning": "warning"}
    return "\n".join(paragraph(f"{labels[f.level]}: {f}", width, "  ") for f in findings)


def table_text(table: ReportTable, width: int) -> str:
    """Format a table. Long names and a last column of prose wrap; figures continue below."""
    if not table.rows:
        return ""
    rows = [[visible(str(cell)) for cell in row] for row in table.rows]
    header = [visible(title) for title in table.header] or [""] * len(rows[0])
    widths = [
        max(map(cell_len, [*title.split(), *cells]))
        for title, *cells in zip(header, *rows, strict=True)
    ]
    roomy = [max(w, cell_len(title)) for w, title in zip(widths, header, strict=True)]
    if sum(roomy) + _GAP * (len(roomy) - 1) <= width:
        widths = roomy
    if not table.flush_right[-1]:
        room = width - sum(widths[:-1]) - _GAP * (len(widths) - 1)
        widths[-1] = min(widths[-1], max(room, _NARROWEST_PROSE))
    room = width - sum(widths[1:]) - _GAP * (len(widths) - 1)
    words = [word for name, *_ in (header, *rows) for word in name.split()]
    if room >= max([_NARROWEST_NAMES, *map(cell_len, words)]):
        widths[0] = min(widths[0], room)

    def line(cells: Sequence[str], columns: list[int], heading: bool = False) -> str:
        return _row_text([(cells[c], widths[c], table.flush_right[c]) for c in columns], heading)

    parts = []
    for columns in _side_by_side(widths, width):
        top = [line(header, columns, True), line(["-" * w for w in widths], columns)]
        parts.append("\n".join((top if table.header else []) + [line(r, columns) for r in rows]))
    return "\n".join(
        filter(None, [visible(table.title), join(parts), paragraph(table.note, width)])
    )


def _side_by_side(widths: list[int], width: int) -> list[list[int]]:
    """Divide the columns into tables that fit the width, each starting with the first column."""
    parts = [[0]]
    for column in range(1, len(widths)):
        used = sum(widths[c] + _GAP for c in parts[-1])
        if len(parts[-1]) > 1 and used + widths[column] > width:
            parts.append([0])
        parts[-1].append(column)
    return parts


def _row_text(cells: list[tuple[str, int, bool]], heading: bool) -> str:
    wrapped = [
        [text] if cell_len(text) <= width else paragraph(text, width).split("\n")
        for text, width, _ in cells
    ]
    height = max(map(len, wrapped))
    columns = []
    for lines, (_, width, right) in zip(wrapped, cells, strict=True):
        blank = [""] * (height - len(lines))
        columns.append(
            [_pad(s, width, right) for s in (blank + lines if heading else lines + blank)]
        )
    return "\n".join((" " * _GAP).join(line).rstrip() for line in zip(*columns, strict=True))


def _pad(text: str, width: int, right: bool) -> str:
    padding = " " * (width - cell_len(text))
    return padding + text if right else text + padding


def summary_text(evidence: Evidence, width: int = WIDTH, *, warnings: bool = True) -> str:
    """Summarise the results. Leave out the ``warnings`` where they are shown apart."""
    results = Lookup(evidence)
    urgent = [f for f in evidence.findings if warnings and f.level == "warning"]
    notes = [f for f in results.lead_findings() if f.level == "info"]
    opening, shown = summary(results)
    return join(
        [
            answer_text(opening, width),
            *(table_text(table, width) for table in shown),
            findings_text([*urgent, *notes], width),
        ]
    )
