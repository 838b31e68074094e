"""The findings on input issues and on drift."""

from collections import Counter
from collections.abc import Sequence

from rarecast._core.finding import Finding
from rarecast._core.text import percentage
from rarecast._drift.bins import MISSING
from rarecast._drift.input_issues import InputIssues
from rarecast._drift.reference import DriftCounts, DriftReference, detect_drift
from rarecast._drift.statistics import Change, Shift
from rarecast._features.inputs import Schema

_MAX_DESCRIBED = 5
_CHECK = "An evaluation on these rows, with their labels, shows whether that does harm."
_MAX_NAMED = 8
_MESSAGES = {
    "unseen-category": (
        "Categories that the model does not know were scored as unknown: {}. "
        "Check their spelling; if they are new and common, train again."
    ),
    "unreadable-value": (
        "Cells that could not be read as in training were scored as missing: {}. Fix the cells, or "
        "say how they are written with decimal, thousands or date_order."
    ),
    "newly-missing": (
        "Values are missing in columns that were always filled in training: {}. "
        "The model had no such rows to learn from, so check their source."
    ),
}


def input_findings(issues: InputIssues, schema: Schema) -> list[Finding]:
    """Describe how the rows were read, and the cells that the model was not trained for."""
    if not (issues.unseen or issues.unreadable or issues.missing):
        return list(issues.reading)
    blank = Counter(issues.missing) - Counter(issues.unreadable)
    findings = [
        Finding(code, "warning", message.format(_listed(issues, counts, schema)))
        for (code, message), counts in zip(
            _MESSAGES.items(), (issues.unseen, issues.unreadable, blank), strict=True
        )
        if counts
    ]
    return [*issues.reading, *findings]


def _listed(issues: InputIssues, counts: dict[str, int], schema: Schema) -> str:
    names = [column.name for column in schema.columns if column.name in counts]
    names.sort(key=lambda name: -counts[name])
    listed = [
        f'"{name}" in {counts[name]:,} of {issues.rows:,} rows'
        + (f' (such as "{issues.examples[name][:40]}")' if counts is issues.unseen else "")
        for name in names[:_MAX_NAMED]
    ]
    if len(names) > _MAX_NAMED:
        listed.append(f"and {len(names) - _MAX_NAMED:,} more columns")
    return ", ".join(listed)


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
