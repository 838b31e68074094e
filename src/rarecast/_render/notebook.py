"""Short HTML for a notebook's cell: no script, no charts, and the notebook's own colours."""

from rarecast._evaluation.evidence import Evidence
from rarecast._render import grids
from rarecast._render.answer import answer
from rarecast._render.html import render
from rarecast._render.lookup import Lookup


def summary_html(evidence: Evidence) -> str:
    """Return the answer, the main metrics and the findings."""
    results = Lookup(evidence)
    tables = [grids.main_grid(results), grids.segment_grid(results)]
    return render("cell.html", answer=answer(results), grids=tables, findings=evidence.findings)
