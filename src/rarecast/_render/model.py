"""What a model holds."""

from typing import Any

from rarecast._core.wording import plural
from rarecast._render import grids, numbers, text
from rarecast._render.answer import answer
from rarecast._render.blocks import Figure, Grid, Row
from rarecast._render.data import SCHEMA, evidence_dict, plain_data
from rarecast._render.lookup import Lookup
from rarecast._scoring.ensemble import Ensemble
from rarecast._thresholds.decision import Decision
from rarecast._training.trained import Trained

_MOST_COLUMNS = 15


def model_text(trained: Trained, width: int = text.WIDTH, *, whole: bool = False) -> str:
    """Describe a model for a terminal.

    ``whole`` is for the command line: every column and the origin, with warnings left to stderr.
    """
    blocks = [text.grid_text(_facts(trained), width)]
    blocks.append(text.grid_text(_columns(trained, None if whole else _MOST_COLUMNS), width))
    if evidence := trained.evidence:
        blocks.append(text.answer_text(answer(Lookup(evidence)), width))
        if whole:
            blocks.append(text.grid_text(grids.origin_grid(evidence), width))
        shown = (f for f in evidence.findings if f.level == "info" or not whole)
        blocks.append(text.findings_text(shown, width))
    return text.join(blocks)


def model_html(trained: Trained) -> str:
    """Describe a model for a notebook."""
    from rarecast._render.html import render

    evidence = trained.evidence
    return render(
        "cell.html",
        answer=evidence and answer(Lookup(evidence)),
        grids=[_facts(trained), _columns(trained, _MOST_COLUMNS)],
        findings=evidence.findings if evidence else (),
    )


def model_dict(trained: Trained) -> dict[str, Any]:
    """Describe a model for a program."""
    model = trained.model
    return plain_data(
        {
            "schema": SCHEMA,
            "kind": "model",
            "target": trained.roles and trained.roles.target.name,
            "classes": model.classes,
            "threshold": model.decision.threshold,
            "threshold_rule": model.decision.rule,
            "calibration": model.calibration.method,
            "columns": [{"name": c.name, "kind": c.kind} for c in model.schema.columns],
            "report": trained.evidence and evidence_dict(trained.evidence),
        }
    )


def _facts(trained: Trained) -> Grid:
    model = trained.model
    target = f' in "{trained.roles.target.name}"' if trained.roles else ""
    rows: list[Row] = [
        ("Predicts", f'"{model.classes.positive}" against "{model.classes.negative}"{target}'),
        ("Threshold", f"{numbers.cut(model.decision.threshold)} (rule: {_rule(model.decision)})"),
        ("Calibration", model.calibration.method),
    ]
    if isinstance(model.ensemble, Ensemble):
        bags = model.ensemble.bags
        sizes = {
            "bag": len(bags),
            "tree": sum(bag.forest.n_trees for bag in bags if bag.forest),
            "additive term": sum(len(bag.terms) for bag in bags),
        }
        rows.append(("Holds", ", ".join(plural(n, s) for s, n in sizes.items() if n)))
    return Grid("rarecast model", (), rows)


def _rule(decision: Decision) -> str:
    if decision.fallback_rule is None:
        return decision.rule
    return f"{decision.fallback_rule}, as {decision.rule} could not be promised"


def _columns(trained: Trained, most: int | None) -> Grid:
    importance = trained.evidence.importance if trained.evidence else {}
    inputs = sorted(trained.model.schema.inputs, key=lambda i: -importance.get(i.column.name, 0))
    rows: list[Row] = []
    for each in inputs[:most]:
        name, kind = each.column.name, each.column.kind
        levels = f" ({plural(len(each.levels), 'level')})" if each.levels else ""
        effect = [Figure(f"{importance.get(name, 0):.3f}")] if importance else []
        rows.append([name, kind + levels, *effect])
    rest = len(inputs) - len(rows)
    header = ["Column", "Kind", *(["Importance"] if importance else [])]
    return Grid("", header, rows, f"and {rest:,} more" if rest else "")
