"""The kinds of report file, and evidence as the plain data of the JSON one."""

import json
import math
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from rarecast._core.errors import UsageError
from rarecast._core.finding import Finding
from rarecast._core.label import Classes
from rarecast._evaluation.money.totals import Cost
from rarecast._evaluation.periods.frame import change_rows, drift_rows, periods_frame
from rarecast._evaluation.results import Evidence
from rarecast._render.content.provenance import origin_of

SCHEMA = 1


def evidence_dict(evidence: Evidence) -> dict[str, Any]:
    """Return the results as strict JSON values, with None for what is undefined."""
    thresholds = set(evidence.saved_thresholds.values())
    return plain_data(
        {
            "schema": SCHEMA,
            "task": evidence.task,
            "basis": evidence.basis,
            "rows": evidence.rows,
            "events": evidence.events,
            "classes": evidence.classes,
            "threshold": thresholds.pop() if len(thresholds) == 1 else None,
            "threshold_rule": evidence.decisions.rule,
            "thresholds": evidence.saved_thresholds,
            "tested_threshold": evidence.decisions.thresholds.get("model")
            if evidence.is_refitted
            else None,
            "confidence_level": evidence.confidence_level,
            "metrics": evidence.estimates,
            "comparisons": evidence.contrast.comparisons,
            "segments": [
                {"segment": s.segment, "rows": s.rows, "events": s.events, "metrics": s.estimates}
                for s in evidence.breakdown.segments
            ],
            "disparities": evidence.breakdown.disparities,
            "periods": periods_frame(evidence.timeline).to_dicts() if evidence.timeline else [],
            "drift": drift_rows(evidence),
            "changes": change_rows(evidence),
            "overlaps": evidence.contrast.overlaps,
            "costs": list(map(_cost_dict, evidence.decisions.costs)),
            "actions": evidence.decisions.actions,
            "findings": evidence.findings,
            "fit_seconds": evidence.contrast.fit_seconds,
            "importance": evidence.explanation.importance,
            "origin": origin_of(evidence),
        }
    )


def _cost_dict(cost: Cost) -> dict[str, Any]:
    """Give ``action`` only where the policy has one."""
    return {key: value for key, value in msgspec.structs.asdict(cost).items() if value is not None}


def plain_data(data: dict[str, Any]) -> dict[str, Any]:
    """Reduce structs, tuples and NumPy scalars to what JSON holds."""
    return {key: _plain(value) for key, value in data.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, Finding):
        return {"code": value.code, "level": value.level, "message": value.message}
    if isinstance(value, Classes):
        return {"negative": _plain(value.negative), "positive": _plain(value.positive)}
    if isinstance(value, msgspec.Struct):
        return plain_data(msgspec.structs.asdict(value))
    if isinstance(value, dict):
        return plain_data(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value.item() if hasattr(value, "item") else value


def json_text(data: dict[str, Any]) -> str:
    """Write plain data as ASCII, which every terminal and encoding passes on unharmed."""
    return json.dumps(data, indent=2, allow_nan=False)


def report_writer(path: Path) -> Callable[[Evidence], str]:
    """Return what writes the format that the file's name asks for."""
    match path.suffix.lower():
        case ".html" | ".htm":
            from rarecast._render.page import report_page

            return report_page
        case ".md":
            from rarecast._render.markdown import report_markdown

            return report_markdown
        case ".json":
            return lambda evidence: json_text(evidence_dict(evidence)) + "\n"
    raise UsageError(f"{path}: a report's name must end in .html, .json or .md.")
