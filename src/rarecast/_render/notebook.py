"""What a notebook shows for a report or a model: the answer, the main charts and the tables."""

from collections.abc import Sequence

from rarecast._evaluation.results import Evidence
from rarecast._render.charts.main_charts import pictures
from rarecast._render.content.blocks import ReportTable
from rarecast._render.content.lookup import Lookup
from rarecast._render.content.summary import summary
from rarecast._render.html import render


def cell_html(evidence: Evidence | None, tables: Sequence[ReportTable] | None = None) -> str:
    """Return a cell's output. A model gives its own ``tables``, and may have no evidence."""
    if evidence is None:
        return render("cell.html", answer=None, pictures=(), tables=tables, warnings=(), notes=())
    results = Lookup(evidence)
    opening, main_tables = summary(results)
    return render(
        "cell.html",
        answer=opening,
        pictures=pictures(results),
        tables=main_tables if tables is None else tables,
        warnings=[finding for finding in evidence.findings if finding.level == "warning"],
        notes=[finding for finding in evidence.findings if finding.level == "info"],
    )
