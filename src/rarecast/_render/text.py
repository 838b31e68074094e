"""Plain text for a terminal. There is no markup, so there is none for users' text to trigger."""

import textwrap
from collections.abc import Iterable, Sequence

from rich.cells import cell_len

from rarecast._core.findings import Finding
from rarecast._render.blocks import Answer, Grid
from rarecast._render.escapes import visible

WIDTH = 100
_GAP = 2
_NARROWEST_PROSE = 24


def join(blocks: Iterable[str]) -> str:
    """Set the blocks that are not empty a line apart."""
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
    """Set the opening of a report."""
    opening = "\n".join(paragraph(line, width) for line in (answer.subject, answer.headline))
    points = (paragraph(f"- {p.question} {p.answer}", width, "  ") for p in answer.points)
    return join([opening, "\n".join(points)])


def findings_text(findings: Iterable[Finding], width: int) -> str:
    """List findings with their levels and codes."""
    labels = {"info": "note", "warning": "warning"}
    return "\n".join(paragraph(f"{labels[f.level]}: {f}", width, "  ") for f in findings)


def grid_text(grid: Grid, width: int) -> str:
    """Set a table. A last column of prose wraps; columns of figures continue further down."""
    if not grid.rows:
        return ""
    rows = [[visible(str(cell)) for cell in row] for row in grid.rows]
    header = [visible(title) for title in grid.header] or [""] * len(rows[0])
    widths = [
        max(map(cell_len, [*title.split(), *cells]))
        for title, *cells in zip(header, *rows, strict=True)
    ]
    roomy = [max(w, cell_len(title)) for w, title in zip(widths, header, strict=True)]
    if sum(roomy) + _GAP * (len(roomy) - 1) <= width:
        widths = roomy
    if not grid.flush_right[-1]:
        room = width - sum(widths[:-1]) - _GAP * (len(widths) - 1)
        widths[-1] = min(widths[-1], max(room, _NARROWEST_PROSE))

    def line(cells: Sequence[str], columns: list[int], heading: bool = False) -> str:
        return _row_text([(cells[c], widths[c], grid.flush_right[c]) for c in columns], heading)

    tables = []
    for columns in _side_by_side(widths, width):
        top = [line(header, columns, True), line(["-" * w for w in widths], columns)]
        tables.append("\n".join((top if grid.header else []) + [line(r, columns) for r in rows]))
    return "\n".join(filter(None, [visible(grid.title), join(tables), paragraph(grid.note, width)]))


def _side_by_side(widths: list[int], width: int) -> list[list[int]]:
    """Deal the columns into tables that fit, each led by the first column."""
    tables = [[0]]
    for column in range(1, len(widths)):
        used = sum(widths[c] + _GAP for c in tables[-1])
        if len(tables[-1]) > 1 and used + widths[column] > width:
            tables.append([0])
        tables[-1].append(column)
    return tables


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
