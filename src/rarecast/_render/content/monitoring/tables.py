"""The tables of a monitoring report."""

from collections.abc import Sequence

from rarecast._assessment.monitored import PeriodBasis
from rarecast._core.text import effect_in_words
from rarecast._metrics.catalogue import share_metric
from rarecast._render.content import numbers
from rarecast._render.content.blocks import Figure, ReportTable, Row
from rarecast._render.content.monitoring.periods import BASES, MonitoredPeriods
from rarecast._render.content.periods import MAX_ON_A_PAGE

ASSUMPTIONS = [
    (
        "What they are",
        "Sums of the model's own probabilities: ten cases at 10% each are expected to hold one "
        "event. So they need no labels.",
    ),
    (
        "What they assume",
        "That a case with given values is as risky as it was in training. The mix of cases may "
        "change, though the further it does, the more any fault of the model counts. Their ranges "
        "allow for chance and for the error of the calibration, and should hold the true figure in "
        "19 periods of 20.",
    ),
    (
        "What they cannot see",
        "A new kind of event, a change in the event rate that the columns do not show, or a broken "
        "feed. Then they stay confident and are wrong, and only the labels can tell.",
    ),
]
_RATES = {"event_rate": "Event rate", "precision": "Precision", "recall": "Recall"}
_COUNTS = {"tp": "Caught", "fn": "Missed", "fp": "False alarms", "cost": "Cost"}


def rates_table(periods: MonitoredPeriods, most: int = MAX_ON_A_PAGE) -> ReportTable:
    """Return each period's size, and its expected rates beside the observed ones."""
    shown, columns = periods.indices[-most:], _side_by_side(periods, _RATES)
    if periods.rule and periods.rule.name == "max_fpr" and periods.has("observed", "specificity"):
        columns["Specificity"] = "observed", "specificity"
    if periods.has("observed", "roc_auc"):
        columns["ROC AUC"] = "observed", "roc_auc"
    columns = {"Rows": ("expected", "rows"), "Alerts": ("expected", "alerts"), **columns}
    note = "Precision is the share of the alerts that are real, and recall the share of the events "
    note += "that are caught. The expected event rate is the mean probability."
    if len(shown) < len(periods.indices):
        note += f" These are the last {len(shown)} periods; the JSON report has all."
    return _table(periods, f"By {periods.noun}", shown, columns, note)


def counts_table(periods: MonitoredPeriods, most: int = MAX_ON_A_PAGE) -> ReportTable:
    """Return each period's expected counts beside the observed ones."""
    columns = _side_by_side(periods, _COUNTS)
    shown = periods.indices[-most:] if columns else range(0)
    is_partial = any(0 < periods.labelled_share(index) < 1 for index in shown)
    note = "Expected counts are of all the rows, and observed ones of the labelled rows alone."
    return _table(periods, "The counts", shown, columns, note if is_partial else "")


def actions_table(periods: MonitoredPeriods, most: int = MAX_ON_A_PAGE) -> ReportTable:
    """Return the share of each period's rows that get each action."""
    columns: dict[str, tuple[PeriodBasis, str]] = {
        action: ("expected", share_metric(action))
        for action in (periods.rule.actions if periods.rule else ())
    }
    shown = periods.indices[-most:] if columns else range(0)
    return _table(periods, "The share of each action", shown, columns, "")


def drift_table(periods: MonitoredPeriods, most: int = MAX_ON_A_PAGE) -> ReportTable:
    """Return the columns, ranked by how far their changes move the scores."""
    drift, rows = periods.monitoring.drift, list[Row]()
    for column in drift[:most]:
        changes = [c for c in periods.changes("feed", "column") if c.column == column.column]
        psi = [value for value in column.psi if value is not None]
        effect = max(
            (change.effect for change in changes if change.effect is not None), default=None
        )
        rows.append(
            [
                column.column,
                Figure(periods.names[min(c.first for c in changes)] if changes else "no"),
                Figure(numbers.UNDEFINED if effect is None else effect_in_words(effect)),
                Figure(f"{psi[-1]:.2f}"),
                Figure(f"{max(psi):.2f}"),
            ]
        )
    note = (
        "The effect is how far the change moves a case's odds, on average. PSI, the population "
        "stability index, is 0 for a column that is as it was in training; in a short period, "
        "chance alone raises it."
    )
    if len(drift) > most:
        note += f" These are the first {most} of {len(drift):,} columns; the JSON report has all."
    header = ["Column", "First moved", "Effect on the odds", "Latest PSI", "Highest PSI"]
    return ReportTable("The columns", header, rows, note)


def _side_by_side(
    periods: MonitoredPeriods, titles: dict[str, str]
) -> dict[str, tuple[PeriodBasis, str]]:
    return {
        f"{title} {basis}": (basis, metric)
        for metric, title in titles.items()
        for basis in BASES
        if periods.has(basis, metric)
    }


def _table(
    periods: MonitoredPeriods,
    title: str,
    shown: Sequence[int],
    columns: dict[str, tuple[PeriodBasis, str]],
    note: str,
) -> ReportTable:
    rows: list[Row] = [
        [_label(periods, index), *(_figure(periods, index, *column) for column in columns.values())]
        for index in shown
    ]
    first = "Day" if periods.noun == "day" else f"{periods.noun.capitalize()} from"
    return ReportTable(title, [first, *columns], rows, note)


def _label(periods: MonitoredPeriods, index: int) -> str:
    period, share = periods.periods[index], periods.labelled_share(index)
    remedies = {c.remedy for c in periods.monitoring.changes if c.first <= index <= c.last}
    applies = {
        "changed": bool(remedies - {"watch"}),
        "drifted": remedies == {"watch"},
        "empty": not period.rows,
        "partial": period.partial,
        "seen": index < periods.monitoring.seen,
        f"{min(max(share, 0.01), 0.99):.0%} labelled": 0 < share < 1,
        "unlike the rest": index in periods.monitoring.selected,
    }
    marks = [mark for mark in applies if applies[mark]]
    return periods.names[index] + (f" ({', '.join(marks)})" if marks else "")


def _figure(periods: MonitoredPeriods, index: int, basis: PeriodBasis, metric: str) -> Figure:
    estimate = periods.estimate(index, basis, metric)
    if metric.startswith(share_metric("")):
        share = estimate.estimate
        return Figure(numbers.UNDEFINED if share is None else numbers.percent(share))
    if metric not in ("rows", "alerts", *_COUNTS):
        span = numbers.interval(metric, estimate.lower, estimate.upper)
        return Figure(numbers.metric_value(metric, estimate.estimate), span)
    value, lower, upper = (
        numbers.UNDEFINED if n is None else numbers.rough_count(n)
        for n in (estimate.estimate, estimate.lower, estimate.upper)
    )
    is_uncertain = basis == "expected" and estimate.lower is not None
    return Figure(value, f"{lower} to {upper}" if is_uncertain else "")
