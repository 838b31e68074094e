"""The summary of a model, as text, HTML or JSON values."""

from collections import Counter
from typing import Any

from rarecast._core.text import plural
from rarecast._model.artifact import Artifact
from rarecast._render import text
from rarecast._render.content import numbers, tables
from rarecast._render.content.answer import answer
from rarecast._render.content.blocks import Figure, ReportTable, Row
from rarecast._render.content.lookup import Lookup
from rarecast._render.formats import SCHEMA, evidence_dict, plain_data
from rarecast._render.recipe import recipe_dict
from rarecast._tables.names import listed
from rarecast._thresholds.decisions import Decision

_MAX_COLUMNS = 15


def model_text(artifact: Artifact, width: int = text.WIDTH, *, whole: bool = False) -> str:
    """Describe a model for a terminal.

    ``whole`` is for the command line: every column and the origin, with warnings left to stderr.
    """
    blocks = [text.table_text(_facts(artifact), width)]
    blocks.append(text.table_text(_columns(artifact, None if whole else _MAX_COLUMNS), width))
    if evidence := artifact.evidence:
        blocks.append(text.answer_text(answer(Lookup(evidence)), width))
        if whole:
            blocks.append(text.table_text(tables.origin_table(evidence), width))
        shown = (f for f in evidence.findings if f.level == "info" or not whole)
        blocks.append(text.findings_text(shown, width))
    return text.join(blocks)


def model_html(artifact: Artifact) -> str:
    """Describe a model for a notebook."""
    from rarecast._render.notebook import cell_html

    return cell_html(artifact.evidence, [_facts(artifact), _columns(artifact, _MAX_COLUMNS)])


def model_dict(artifact: Artifact) -> dict[str, Any]:
    """Describe a model as JSON values."""
    model = artifact.model
    return plain_data(
        {
            "schema": SCHEMA,
            "kind": "model",
            "target": artifact.roles and artifact.roles.target.name,
            "classes": model.classes,
            "threshold": model.decision.threshold,
            "threshold_rule": model.decision.rule,
            "calibration": model.calibration.method,
            "columns": [{"name": c.name, "kind": c.kind} for c in model.columns],
            "recipe": recipe_dict(artifact.record.provenance),
            "report": artifact.evidence and evidence_dict(artifact.evidence),
        }
    )


def _facts(artifact: Artifact) -> ReportTable:
    model = artifact.model
    target = f' in "{artifact.roles.target.name}"' if artifact.roles else ""
    has_none = model.decision.is_tallied or model.decision.parsed.actions
    cut = "none" if has_none else numbers.cut(model.decision.threshold)
    rows: list[Row] = [
        ("Predicts", f'"{model.classes.positive}" against "{model.classes.negative}"{target}'),
        ("Threshold", f"{cut} (rule: {_rule(model.decision)})"),
        ("Calibration", model.calibration.method),
    ]
    if artifact.roles and (follow_up := artifact.roles.follow_up):
        horizon = f'{follow_up.horizon:,g} of "{follow_up.duration.name}"'
        rows[0] = ("Predicts", f'"{model.classes.positive}"{target}, within {horizon}')
    elif artifact.roles and (exposure := artifact.roles.exposure):
        rows[0] = (
            "Predicts",
            f'any event{target} within "{exposure.name}", and the rate of events',
        )
    if model.history and model.history.features:
        features = plural(len(model.history.features), "feature")
        rows.append(("History", f"{features} from earlier rows, which scoring needs (--history)"))
    timed = model.history.kept_tables if model.history else ()
    if tables := [*reversed(model.joined_columns), *(table.name for table in timed)]:
        rows.append(("Related", f"{listed(tables)}, which scoring needs (--related)"))
    sizes = Counter({"bag": len(model.ensemble.models)})
    for component in model.ensemble.components:
        sizes.update(component.size)
    rows.append(("Holds", ", ".join(plural(n, noun) for noun, n in sizes.items() if n)))
    return ReportTable("rarecast model", (), rows)


def _rule(decision: Decision) -> str:
    if decision.fallback_rule is None:
        return decision.rule
    return f"{decision.fallback_rule}, as {decision.rule} could not be promised"


def _columns(artifact: Artifact, most: int | None) -> ReportTable:
    importance = artifact.evidence.explanation.importance if artifact.evidence else {}
    inputs = sorted(artifact.model.schema.inputs, key=lambda i: -importance.get(i.column.name, 0))
    rows: list[Row] = []
    for feature in inputs[:most]:
        name, kind = feature.column.name, feature.column.kind
        levels = f" ({plural(len(feature.levels), 'level')})" if feature.levels else ""
        is_exposure = artifact.roles and artifact.roles.exposure == feature.column
        kind_in_words = "exposure" if is_exposure else kind + levels
        effect = Figure("" if is_exposure else f"{importance.get(name, 0):.3f}")
        rows.append([name, kind_in_words, *([effect] if importance else [])])
    rest = len(inputs) - len(rows)
    header = ["Column", "Kind", *(["Importance"] if importance else [])]
    return ReportTable("", header, rows, f"and {rest:,} more" if rest else "")
