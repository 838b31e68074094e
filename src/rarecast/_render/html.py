"""HTML from the templates, which escape every value that is not already markup."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from rarecast._evaluation.results import Evidence
from rarecast._render.content import periods, tables
from rarecast._render.content.answer import answer
from rarecast._render.content.lookup import Lookup
from rarecast._render.escapes import visible


def render(template: str, **values: object) -> str:
    """Fill a template."""
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    return Environment(
        loader=PackageLoader("rarecast._render"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: visible(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def summary_html(evidence: Evidence) -> str:
    """Return the answer, the main metrics and the findings."""
    results = Lookup(evidence)
    by_period = periods.period_table(results, periods.MAX_IN_A_SUMMARY)
    shown = [tables.main_table(results), by_period, tables.segment_table(results)]
    return render("cell.html", answer=answer(results), tables=shown, findings=evidence.findings)
