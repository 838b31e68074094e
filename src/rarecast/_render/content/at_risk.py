"""The words and tables on times at risk: expected counts, or the risk within a horizon."""

from rarecast._core.text import percentage
from rarecast._evaluation.at_risk.results import CountBand
from rarecast._render.content import numbers
from rarecast._render.content.blocks import Figure, Point, ReportTable, Row
from rarecast._render.content.lookup import Lookup
from rarecast._tables.names import listed

_RATIO = "expected_over_observed"


def at_risk_point(results: Lookup) -> Point | None:
    """Say which time the probabilities are for, and how the figures allow for it."""
    if (section := results.evidence.at_risk) is None:
        return None
    if section.horizon is not None:
        text = f'The event within {section.horizon:,g} of "{section.column}"'
        text += f", unless {listed(section.competing)} comes first. " if section.competing else ". "
        text += (
            f"{percentage(section.censored_share)} of the rows were not followed for that long, "
            "and the others are weighted to stand for them."
        )
        return Point("What is the probability of?", text)
    ratio = results.estimate(_RATIO)
    text = f'At least one event in a row\'s "{section.column}".'
    if ratio.estimate is not None:
        span = numbers.interval(_RATIO, ratio.lower, ratio.upper)
        text += f" The model expects {results.shown(_RATIO)} times the events that happened"
        text += f" ({span})." if span else "."
    return Point("What is the probability of?", text)


def count_tables(results: Lookup) -> list[ReportTable]:
    """Return the expected and the observed events, by rate and by exposure."""
    if (section := results.evidence.at_risk) is None:
        return []
    note = f"Under the ratio is its {results.confidence} interval."
    return [
        ReportTable(
            f"Expected and observed events, by {title}",
            (first, "Rows", "Exposure", "Expected", "Observed", "Expected over observed"),
            list(map(_count_row, bands)),
            note,
        )
        for title, first, bands in (
            ("risk band", "Rate", section.by_rate),
            ("exposure", section.column, section.by_exposure),
        )
        if bands
    ]


def _count_row(band: CountBand) -> Row:
    ends = dict.fromkeys(map(numbers.number, (band.lowest, band.highest)))
    ratio = band.expected / band.observed if band.observed else None
    return [
        " to ".join(ends),
        Figure(f"{band.rows:,}"),
        *(Figure(numbers.count(total)) for total in (band.exposure, band.expected, band.observed)),
        Figure(
            numbers.metric_value(_RATIO, ratio), numbers.interval(_RATIO, band.lower, band.upper)
        ),
    ]
