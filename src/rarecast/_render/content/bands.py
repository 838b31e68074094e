"""The table of the risk bands."""

from rarecast._evaluation.curves import available_curves, curve
from rarecast._render.content import numbers
from rarecast._render.content.blocks import Figure, ReportTable, Row
from rarecast._render.content.lookup import Lookup

_HEADER = ("Band", "Scores from", "Rows", "Predicted", "Observed", "Lift", "Share of events")


def band_table(results: Lookup) -> ReportTable:
    """Return the leading model's bands."""
    rows: list[Row] = []
    if "bands" in available_curves(results.evidence):
        bands = curve(results.evidence, "bands").filter(model=results.lead)
        rows = [
            [
                str(band["band"]),
                Figure(numbers.cut(band["threshold"])),
                Figure(f"{band['rows']:,}", f"{band['events']:,} with the event"),
                Figure(numbers.metric_value("event_rate", band["predicted"])),
                Figure(
                    numbers.percent(band["observed"]),
                    numbers.interval("event_rate", band["lower"], band["upper"]),
                ),
                Figure(numbers.UNDEFINED if band["lift"] is None else f"{band['lift']:.2f}"),
                Figure(
                    numbers.metric_value("recall", band["event_share"]),
                    "" if band["recall"] is None else f"{numbers.percent(band['recall'])} so far",
                ),
            ]
            for band in bands.iter_rows(named=True)
        ]
    title = "Risk bands" + (f' of "{results.lead}"' if len(results.models) > 1 else "")
    note = (
        f"Under the observed rate is its {results.confidence} interval. Lift is that rate over the "
        "rate of all the rows."
    )
    return ReportTable(title, _HEADER, rows, note)
