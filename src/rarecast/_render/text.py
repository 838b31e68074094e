"""Plain text for a terminal. It uses no markup, so users' text cannot inject any."""

import textwrap
from collections.abc import Iterable
from itertools import pairwise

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
from rarecast._render.wrapping import wrapped

WIDTH = 100
_GAP = 2
_NARROWEST_PROSE, _NARROWEST_NAMES = 24, 20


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
    widths = _widths(header, rows, width, ends_in_prose=not table.flush_right[-1])
    for row in (header, *rows):
        row[0] = wrapped(row[0], max(widths[0], 2))
    titles = [f"{title}\n{'-' * w}" for title, w in zip(header, widths, strict=True)]

    def laid_out(cells: list[list[str]], columns: list[int], *, as_header: bool = False) -> str:
        grid = Table(box=None, padding=(0, _GAP, 0, 0), show_header=False)
        for c in columns:
            side: JustifyMethod = "right" if table.flush_right[c] else "left"
            grid.add_column(
                justify=side,
                width=widths[c],
                overflow="fold",
                vertical="bottom" if as_header else "top",
            )
        for row in cells:
            grid.add_row(*(Text(row[c]) for c in columns))
        return _plain(grid, sum(widths) + _GAP * len(widths))

    parts = []
    for columns in _side_by_side(widths, width):
        lines = [laid_out([titles], columns, as_header=True)] if table.header else []
        for start, end in pairwise(sorted({0, *table.headings, len(rows)})):
            if heading := table.headings.get(start):
                lines.append(("\n" if start else "") + paragraph(heading, width))
            lines.append(laid_out(rows[start:end], columns))
        parts.append("\n".join(lines))
    return "\n".join(
        filter(None, [paragraph(table.title, width), join(parts), paragraph(table.note, width)])
    )


def _widths(header: list[str], rows: list[list[str]], width: int, ends_in_prose: bool) -> list[int]:
    """Choose the width of each column."""
    widths = [
        max(map(cell_len, [*title.split(), *cells]))
        for title, *cells in zip(header, *rows, strict=True)
    ]
    roomy = [max(w, cell_len(title)) for w, title in zip(widths, header, strict=True)]
    if sum(roomy) + _GAP * (len(roomy) - 1) <= width:
        widths = roomy
    if ends_in_prose:
        words = " ".join(row[-1] for row in (header, *rows)).split()
        room = width - sum(widths[:-1]) - _GAP * (len(widths) - 1)
        widths[-1] = min(widths[-1], max(room, _NARROWEST_PROSE, *map(cell_len, words)))
    room = width - sum(widths[1:]) - _GAP * (len(widths) - 1)
    # Names wrap to keep the figures in one table. If that is too narrow, they get half the width.
    widths[0] = min(
        widths[0], room if room >= _NARROWEST_NAMES else max(width // 2, _NARROWEST_NAMES)
    )
    return widths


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
