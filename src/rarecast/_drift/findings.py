"""The findings on input issues and on drift."""

from collections.abc import Sequence

from rarecast._core.finding import Finding
from rarecast._core.text import percentage
from rarecast._drift.bins import MISSING
from rarecast._drift.faults import column_counts
from rarecast._drift.input_issues import InputIssues
from rarecast._drift.reference import DriftCounts, DriftReference, detect_drift
from rarecast._drift.statistics import Change, Shift

_MAX_DESCRIBED = 5
_CHECK = "An evaluation on these rows, with their labels, shows whether that does harm."


def input_findings(issues: InputIssues) -> list[Finding]:
    """Describe how the rows were read, and the cells that were scored as unknown."""
    findings = list(issues.reading)
    if issues.unseen:
        message = (
            "Categories that the model does not know were scored as unknown: "
            f"{column_counts(issues.unseen, issues.rows, issues.examples)}. "
            "Check their spelling; if they are new and common, train again."
        )
        findings.append(Finding("unseen-category", "warning", message))
    if issues.missing:
        message = (
            "Values are missing in columns that were always filled in training: "
            f"{column_counts(issues.missing, issues.rows)}. "
            "Those rows were scored by their other columns, so check the source."
        )
        findings.append(Finding("newly-missing", "warning", message))
    return findings


def drift_findings(reference: DriftReference | None, counts: DriftCounts | None) -> list[Finding]:
    """Warn of the columns, the scores and the alert rate, where they have moved."""
    if reference is None or counts is None:
        return []
    drift, findings = detect_drift(reference, counts), []
    if drift.columns:
        findings.append(Finding("column-drift", "warning", _columns_moved(drift.columns)))
    if drift.scores:
        how = describe_change(drift.scores, "the mean probability")
        message = f"The scores have moved: {how}. {_CHECK}"
        findings.append(Finding("score-drift", "warning", message))
    if drift.alert_rate:
        how = describe_change(drift.alert_rate, "the share of rows flagged")
        message = f"The alert rate has moved: {how}. {_CHECK}"
        findings.append(Finding("alert-rate-drift", "warning", message))
    return findings


def _columns_moved(shifts: Sequence[Shift]) -> str:
    described = [
        f'In "{each.bins.name}", {describe_change(each)}.' for each in shifts[:_MAX_DESCRIBED]
    ]
    if others := ", ".join(f'"{each.bins.name}"' for each in shifts[_MAX_DESCRIBED:]):
        described.append(f"Also moved: {others}.")
    count = "A column has" if len(shifts) == 1 else f"{len(shifts)} columns have"
    return (
        f"{count} moved since training. {' '.join(described)} Look for a changed unit, spelling "
        "or source; if the change is real, train again."
    )


def describe_change(change: Change, quantity: str = "") -> str:
    """Say how a share or a mean moved, as a clause."""
    if isinstance(change, Shift):
        quantity = f"the share of {'filled ' * change.among_filled}rows {_which_rows(change)}"
    return f"{quantity} went from {percentage(change.before)} to {percentage(change.after)}"


def _which_rows(shift: Shift) -> str:
    bins, first, is_category = shift.bins, shift.first, shift.bins.of_code is not None
    if first == MISSING:
        return "that are missing, rare or new" if is_category else "that are missing"
    if is_category:
        is_named = first < len(bins.labels)
        return f'that are "{bins.labels[first]}"' if is_named else "in its rarer categories"
    side, edge = ("above", bins.edges[first - 1]) if first else ("below", bins.edges[shift.last])
    return " ".join([*bins.labels, side, f"{float(f'{edge:.4g}'):.10g}"])
