"""A report as Markdown, for a pull request or a wiki."""

from collections.abc import Iterable

from rarecast._evaluation.evidence import Evidence
from rarecast._render import grids
from rarecast._render.answer import answer
from rarecast._render.blocks import Figure, Grid
from rarecast._render.escapes import for_markdown
from rarecast._render.lookup import Lookup
from rarecast._render.text import join


def report_markdown(evidence: Evidence) -> str:
    """Return all that the page says, without its charts."""
    results = Lookup(evidence)
    opening = answer(results)
    points = (f"- **{for_markdown(p.question)}** {for_markdown(p.answer)}" for p in opening.points)
    findings = [f"- **{f.level}** `{f.code}`: {for_markdown(f.message)}" for f in evidence.findings]
    tables = [
        *([grids.main_grid(results)] if len(results.models) > 1 else []),
        *([grids.confusion_grid(results)] if evidence.task == "classification" else []),
        grids.cost_grid(results),
        *grids.metric_grids(results),
        grids.difference_grid(results),
        grids.segment_grid(results),
        grids.origin_grid(evidence),
    ]
    blocks = [
        "# rarecast report",
        f"**{for_markdown(opening.headline)}**",
        for_markdown(opening.subject),
        "\n".join(points),
        join(["## Findings", "\n".join(findings)]) if findings else "",
        *(_table(grid) for grid in tables if grid.rows),
    ]
    return join(blocks) + "\n"


def _table(grid: Grid) -> str:
    lines = [
        _row(map(for_markdown, grid.header or ("Item", "Value"))),
        _row("---:" if right else "---" for right in grid.flush_right),
        *(_row(map(_cell, row)) for row in grid.rows),
    ]
    title = f"## {for_markdown(grid.title or 'Side by side')}"
    return join([title, "\n".join(lines), for_markdown(grid.note)])


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _cell(cell: str | Figure) -> str:
    if isinstance(cell, str):
        return for_markdown(cell)
    value = f"**{cell.text}**" if cell.best else cell.text
    return f"{value} ({cell.detail})" if cell.detail else value
