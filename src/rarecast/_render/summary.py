"""A report for a terminal: the answer and one table."""

from rarecast._evaluation.evidence import Evidence
from rarecast._render import grids, text
from rarecast._render.answer import answer
from rarecast._render.lookup import Lookup


def summary_text(evidence: Evidence, width: int = text.WIDTH, *, warnings: bool = True) -> str:
    """Summarise the results. Leave out the ``warnings`` where they are shown apart."""
    results = Lookup(evidence)
    urgent = [f for f in evidence.findings if warnings and f.level == "warning"]
    notes = [f for f in results.lead_findings() if f.level == "info"]
    return text.join(
        [
            text.answer_text(answer(results), width),
            text.grid_text(grids.main_grid(results), width),
            text.grid_text(grids.segment_grid(results), width),
            text.findings_text([*urgent, *notes], width),
        ]
    )
