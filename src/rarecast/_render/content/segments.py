"""What a report says of how its segments differ, for the leading model."""

from rarecast._evaluation.results import CalibrationVerdict, Disparity, Estimate
from rarecast._evaluation.segments.calibration import FAULTS
from rarecast._render.content import numbers
from rarecast._render.content.blocks import Figure, Point, ReportTable, Row
from rarecast._render.content.lookup import Lookup
from rarecast._render.content.tables import shown_segments

_TITLES = {
    "flag_rate": "Flag rate",
    "false_positive_rate": "False-positive rate",
    "false_negative_rate": "False-negative rate",
    "recall": "Recall",
    "precision": "Precision",
    "observed_over_expected": "Observed over expected events",
}
_VERDICTS: dict[CalibrationVerdict, str] = {
    "sound": "No clear fault",
    "too few": "Too few events",
    "too high": "Too high",
    "too low": "Too low",
    "slope": "Slope is off",
}
_REPLIES = {
    "holds": "Yes, in all {segments:,}.",
    "unconfirmed": "None of the {segments:,} is clearly off.",
    "off": "No: they are off in {faulty:,} of the {segments:,}.",
    "few events": "None is clearly off, but {few:,} of the {segments:,} had too few events to "
    "tell.",
}
# The rates that the segment table lacks: each is an estimate, or 1 minus one.
_FROM = {
    "flag_rate": ("flag_rate", False),
    "false_positive_rate": ("specificity", True),
    "false_negative_rate": ("recall", True),
}


def segment_point(results: Lookup) -> Point | None:
    """Say whether the probabilities hold in each segment."""
    if not (check := results.checks.get("segments")):
        return None
    reply = _REPLIES[check.reason].format_map(check.figures)
    return Point(
        "Do they hold in each segment?", reply, "caution" if check.outcome == "no" else "plain"
    )


def disparity_tables(results: Lookup) -> list[ReportTable]:
    """Return each segment's rates, how they compare with the largest segment's, and the gaps."""
    return [
        _rate_table(results),
        _reference_table(results, "ratio"),
        _reference_table(results, "difference"),
        gap_table(results),
    ]


def gap_table(results: Lookup) -> ReportTable:
    """Return the highest and the lowest segment for each rate."""
    gaps = {(d.metric, d.measure): d for d in _disparities(results) if d.scope == "extremes"}
    rows: list[Row] = [
        [
            title,
            _figure(gap),
            _figure(gaps.get((metric, "ratio"))),
            f'highest "{gap.segment}", lowest "{gap.reference}"',
        ]
        for metric, title in _TITLES.items()
        if (gap := gaps.get((metric, "difference")))
    ]
    note = (
        "Chance alone leaves some gap, above all with small segments. These are measurements, and "
        "not a judgement of what is fair or lawful."
    )
    header = ["Rate", "Highest minus lowest", "Lowest over highest", "Segments"]
    return ReportTable(_of_lead(results, "The widest gaps"), header, rows, note)


def _rate_table(results: Lookup) -> ReportTable:
    rows: list[Row] = []
    for segment in shown_segments(results) if _disparities(results) else ():
        estimates = {e.metric: e for e in segment.estimates if e.model == results.lead}
        verdict = segment.calibration.get(results.lead)
        rows.append(
            [
                segment.segment,
                *(_rate(estimates.get(metric), flipped) for metric, flipped in _FROM.values()),
                _rate(estimates.get("calibration_slope"), False),
                Figure(_VERDICTS[verdict], best=verdict in FAULTS)
                if verdict
                else Figure(numbers.UNDEFINED),
            ]
        )
    header = [_column(results), *(_TITLES[m] for m in _FROM), "Calibration slope", "Probabilities"]
    note = (
        f"Small print is the {results.confidence} interval. The verdict on the probabilities "
        "allows for the number of segments."
    )
    return ReportTable(_of_lead(results, "Errors and calibration"), header, rows, note)


def _reference_table(results: Lookup, measure: str) -> ReportTable:
    disparities = [d for d in _disparities(results) if (d.scope, d.measure) == ("segment", measure)]
    cells = {(d.segment, d.metric): d for d in disparities}
    metrics = [metric for metric in _TITLES if any(d.metric == metric for d in disparities)]
    reference = disparities[0].reference if disparities else None
    rows: list[Row] = [
        [segment.segment, *(_figure(cells.get((segment.segment, metric))) for metric in metrics)]
        for segment in shown_segments(results)
        if disparities and segment.segment != reference
    ]
    title = (
        f'{"Ratios to" if measure == "ratio" else "Differences from"} "{reference}", the largest'
    )
    note = f"One whose interval includes {int(measure == 'ratio')} may be chance."
    header = [_column(results), *(_TITLES[metric] for metric in metrics)]
    return ReportTable(_of_lead(results, title), header, rows, note)


def _disparities(results: Lookup) -> list[Disparity]:
    return [
        disparity
        for disparity in results.evidence.breakdown.disparities
        if disparity.model == results.lead
    ]


def _column(results: Lookup) -> str:
    return results.evidence.breakdown.column or "Segment"


def _of_lead(results: Lookup, title: str) -> str:
    return f'{title}, for "{results.lead}"' if len(results.models) > 1 else title


def _rate(estimate: Estimate | None, flipped: bool) -> Figure:
    if estimate is None:
        return Figure(numbers.UNDEFINED)
    value, lower, upper = estimate.estimate, estimate.lower, estimate.upper
    if flipped:
        value, lower, upper = (None if x is None else 1 - x for x in (value, upper, lower))
    return Figure(
        numbers.metric_value(estimate.metric, value),
        numbers.interval(estimate.metric, lower, upper),
    )


def _figure(disparity: Disparity | None) -> Figure:
    if disparity is None or disparity.estimate is None:
        return Figure(numbers.UNDEFINED)
    is_share = disparity.measure == "difference" and disparity.metric != "observed_over_expected"

    def shown(value: float) -> str:
        return numbers.points(value) if is_share else f"{value:z,.2f}"

    text = shown(disparity.estimate) + (" points" if is_share else "")
    if disparity.lower is None:
        return Figure(text)
    end = "or more" if disparity.upper is None else f"to {shown(disparity.upper)}"
    return Figure(text, f"{shown(disparity.lower)} {end}")
