"""Plain text for a terminal. It uses no markup, so users' text cannot inject any."""

import textwrap
from collections.abc import Iterable

from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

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
    """List findings with their severities and codes."""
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
    longest_word = [
        max(map(cell_len, " ".join(cells).split()), default=0)
        for cells in zip(header, *rows, strict=True)
    ]
    roomy = [max(w, cell_len(title)) for w, title in zip(widths, header, strict=True)]
    if sum(roomy) + _GAP * (len(roomy) - 1) <= width:
        widths = roomy
    if not table.flush_right[-1]:
        room = width - sum(widths[:-1]) - _GAP * (len(widths) - 1)
        widths[-1] = min(widths[-1], max(room, _NARROWEST_PROSE, longest_word[-1]))
    room = width - sum(widths[1:]) - _GAP * (len(widths) - 1)
    if room >= max(_NARROWEST_NAMES, longest_word[0]):
        widths[0] = min(widths[0], room)
    parts = []
    for columns in _side_by_side(widths, width):
        grid = Table(box=None, padding=(0, _GAP, 0, 0), show_header=bool(table.header))
        for c in columns:
            heading = Text(f"{header[c]}\n{'-' * widths[c]}")
            side: JustifyMethod = "right" if table.flush_right[c] else "left"
            grid.add_column(heading, justify=side, width=widths[c], overflow="fold")
        for row in rows:
            grid.add_row(*(Text(row[c]) for c in columns))
        parts.append(_plain(grid, sum(widths) + _GAP * len(widths)))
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


def _plain(grid: Table, width: int) -> str:
    """Lay a table out, and keep its text without the styles."""
    lines = Console(width=width, height=1, legacy_windows=False).render_lines(grid)
    return "\n".join("".join(segment.text for segment in line).rstrip() for line in lines)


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
