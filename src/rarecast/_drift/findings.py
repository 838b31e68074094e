"""The findings on input issues and on drift."""

from collections.abc import Sequence

from rarecast._core.finding import Finding
from rarecast._core.text import percentage
from rarecast._drift.bins import MISSING
from rarecast._drift.faults import column_counts
from rarecast._drift.input_issues import InputIssues
from rarecast._drift.reference import DriftCounts, DriftReference, detect_drift
from rarecast._drift.statistics import Change, Shift
from rarecast._findings.scoring import (
    ALERT_RATE_MOVED,
    COLUMNS_MOVED,
    NEWLY_MISSING,
    SCORES_MOVED,
    UNSEEN_CATEGORIES,
)

_MAX_DESCRIBED = 5


def unknown_cell_findings(issues: InputIssues) -> list[Finding]:
    """Describe the cells that were scored as unknown."""
    findings = []
    if issues.unseen:
        findings.append(
            UNSEEN_CATEGORIES(counts=column_counts(issues.unseen, issues.rows, issues.examples))
        )
    if issues.missing:
        findings.append(NEWLY_MISSING(counts=column_counts(issues.missing, issues.rows)))
    return findings


def drift_findings(reference: DriftReference | None, counts: DriftCounts | None) -> list[Finding]:
    """Warn of the columns, the scores and the alert rate, where they have moved."""
    if reference is None or counts is None:
        return []
    drift, findings = detect_drift(reference, counts), []
    if drift.columns:
        findings.append(_columns_moved(drift.columns))
    if drift.scores:
        how = describe_change(drift.scores, "the mean probability")
        findings.append(SCORES_MOVED(how=how))
    if drift.alert_rate:
        how = describe_change(drift.alert_rate, "the share of rows flagged")
        findings.append(ALERT_RATE_MOVED(how=how))
    return findings


def _columns_moved(shifts: Sequence[Shift]) -> Finding:
    described = [
        f'In "{shift.bins.name}", {describe_change(shift)}.' for shift in shifts[:_MAX_DESCRIBED]
    ]
    others = ", ".join(f'"{shift.bins.name}"' for shift in shifts[_MAX_DESCRIBED:])
    return COLUMNS_MOVED(
        count=len(shifts), is_one=len(shifts) == 1, shifts=" ".join(described), others=others
    )


def describe_change(change: Change, quantity: str = "") -> str:
    """Say how a share or a mean moved, as a clause."""
    if isinstance(change, Shift):
        rows = "filled rows" if change.among_filled else "rows"
        quantity = f"the share of {rows} {_which_rows(change)}"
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
