"""A report as Markdown, for a pull request or a wiki."""

from collections.abc import Iterable

from rarecast._evaluation.results import Evidence
from rarecast._render.content.blocks import Figure, ReportTable
from rarecast._render.content.lookup import Lookup
from rarecast._render.content.summary import in_full
from rarecast._render.escapes import for_markdown
from rarecast._render.text import join


def report_markdown(evidence: Evidence) -> str:
    """Return all that the page says, without its charts."""
    opening, shown = in_full(Lookup(evidence))
    points = (f"- **{for_markdown(p.question)}** {for_markdown(p.answer)}" for p in opening.points)
    findings = [f"- **{f.level}** `{f.code}`: {for_markdown(f.message)}" for f in evidence.findings]
    blocks = [
        "# rarecast report",
        f"**{for_markdown(opening.headline)}**",
        for_markdown(opening.subject),
        "\n".join(points),
        join(["## Findings", "\n".join(findings)]) if findings else "",
        *(_table(table) for table in shown if table.rows),
    ]
    return join(blocks) + "\n"


def _table(table: ReportTable) -> str:
    lines = [
        _row(map(for_markdown, table.header or ("Item", "Value"))),
        _row("---:" if right else "---" for right in table.flush_right),
    ]
    for index, row in enumerate(table.rows):
        if heading := table.headings.get(index):
            lines.append(_row([f"**{for_markdown(heading)}**", *[""] * (len(row) - 1)]))
        lines.append(_row(map(_cell, row)))
    title = f"## {for_markdown(table.title or 'Side by side')}"
    return join([title, "\n".join(lines), for_markdown(table.note)])


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _cell(cell: str | Figure) -> str:
    if isinstance(cell, str):
        return for_markdown(cell)
    value = f"**{cell.text}**" if cell.best else cell.text
    return f"{value} ({cell.detail})" if cell.detail else value
