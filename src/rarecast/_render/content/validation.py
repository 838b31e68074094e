"""The validator's section of a model's own report: its data, method, limits and recipe."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rarecast._core.text import plural
from rarecast._evaluation.results import Evidence
from rarecast._render.content.blocks import ReportTable, Row
from rarecast._render.content.lookup import Lookup
from rarecast._render.content.provenance import origin_of
from rarecast._render.content.questions import flag_point
from rarecast._render.recipe import (
    in_short_lines,
    printable_json,
    recipe_calls,
    recipe_dict,
    recipe_json,
)

_OF_THE_DATA = ("data", "target", "weights", "split")
_SCOPES = {
    "yes": "The probabilities hold for rows like these.",
    "no": "The probabilities do not hold on these rows.",
    "cannot tell": "These rows do not show whether the probabilities hold on new ones.",
}
_HOW_TO_REPEAT = (
    "With the same table as data, and the same versions, this Python makes the model again. The "
    "rest is the full record, as model.recipe gives it."
)
_BASES = {
    "test": "test rows, which had no part in the fit, the calibration or the threshold",
    "out-of-fold": (
        "training rows, each scored by a model that had not seen it. They also set the "
        "calibration and the threshold"
    ),
    "given": "rows that also set the calibration and the threshold, so the figures are optimistic",
}


@dataclass(frozen=True)
class ValidationSection:
    """The parts that only this section has. The page adds the bands and the segments."""

    subject: str
    data: ReportTable
    method: ReportTable
    constraints: ReportTable
    limits: Sequence[tuple[str, str]]
    recipe_note: str
    calls: Sequence[str]  # lines of Python
    recipe: Sequence[str]  # lines of JSON


def section(results: Lookup) -> ValidationSection | None:
    """Return the section, if this is the report that a model keeps."""
    evidence = results.evidence
    if evidence.subject != "own report" or results.compares_strategies:
        return None
    origin, recipe = origin_of(evidence), recipe_dict(evidence.provenance)
    facts = {key: (key.replace("_", " ").capitalize(), text) for key, text in origin.items()}
    data = [row for key, row in facts.items() if key in _OF_THE_DATA]
    method = [row for key, row in facts.items() if key not in _OF_THE_DATA]
    method.append(("A case is flagged", flag_point(results).answer))
    target = f' of "{recipe["target"]}"' if recipe["target"] else ""
    return ValidationSection(
        f"The record of this model{target}, to be read or filed by itself.",
        ReportTable("Data", (), [*data, *_contents(evidence, recipe)]),
        ReportTable("Method", (), method),
        _constraints(recipe),
        list(_limits(results)),
        _why_not_repeatable(recipe) or _HOW_TO_REPEAT,
        list(in_short_lines(_calls(recipe))),
        list(in_short_lines(recipe_json(recipe))),
    )


def as_tables(results: Lookup) -> list[ReportTable]:
    """Return what the section adds to a report's other tables, for formats that have no page."""
    if (validation := section(results)) is None:
        return []
    constraints, recipe = validation.constraints, recipe_dict(results.evidence.provenance)
    if not constraints.rows:
        constraints = ReportTable(constraints.title, (), [("Monotone", constraints.note)])
    parts = [("Python", call) for call in _calls(recipe)]
    parts += [(key, printable_json(value)) for key, value in recipe.items()]
    return [
        constraints,
        ReportTable("Limits", (), validation.limits),
        ReportTable("Recipe", (), parts, validation.recipe_note),
    ]


def _contents(evidence: Evidence, recipe: Mapping[str, Any]) -> Iterator[Row]:
    if classes := evidence.classes:
        yield "Event", f'"{classes.positive}", against "{classes.negative}"'
    if ignored := recipe["options"].get("ignore"):
        yield "Not learnt from", ", ".join(f'"{name}"' for name in ignored)
    if (by := evidence.breakdown.column) and evidence.explanation.importance:
        use = "also a feature" if by in evidence.explanation.importance else "not a feature"
        yield "Segments", f'by "{by}", which is {use}'
    if fingerprint := recipe["data"]["fingerprint"]:
        rows, columns = recipe["data"]["rows"] or 0, len(recipe["data"]["columns"])
        yield (
            "Fingerprint",
            f"{fingerprint}, of {plural(rows, 'row')} and {plural(columns, 'column')}",
        )


def _constraints(recipe: Mapping[str, Any]) -> ReportTable:
    monotone = recipe["options"].get("monotone")
    rows: list[Row] = [
        (name, f"The probability never {'falls' if direction == 1 else 'rises'} as this grows.")
        for name, direction in (monotone.items() if isinstance(monotone, Mapping) else ())
    ]
    note = "The other columns are not constrained."
    if not rows:
        note = "None is recorded: the probability may rise and fall along any column."
    return ReportTable("Constraints", (), rows, note)


def _limits(results: Lookup) -> Iterator[tuple[str, str]]:
    evidence, training = results.evidence, results.evidence.provenance.training
    events = plural(evidence.events or 0, "event")
    basis = _BASES[evidence.basis]
    if evidence.basis == "test" and results.known.rows_chose_threshold:
        basis = "test rows, which helped to set the threshold, but not the fit or the calibration"
    yield "Evidence", f"The figures rest on {events} in {evidence.rows:,} {basis}."
    if evidence.is_refitted:
        yield (
            "Refit",
            "The saved model then learnt the test rows too, and has not been tested since.",
        )
    is_random = (
        training.time is None
        if training
        else "at random" in evidence.provenance.text.get("split", "")
    )
    if is_random and evidence.basis != "given":
        yield "Time", "The rows were split at random, so nothing here tests a later period."
    yield "Scope", f"{_SCOPES[results.checks['calibration'].outcome]} Monitor the model in use."
    by_segment = results.checks.get("segments")
    if not evidence.breakdown.segments:
        yield (
            "Segments",
            "This report has no figures by segment. Evaluate the model with by (--by) for those.",
        )
    elif by_segment and by_segment.reason == "few events":
        few, count = by_segment.figures["few"], by_segment.figures["segments"]
        yield "Segments", f"Too few events to check the probabilities in {few:,} of the {count:,}."
    for finding in evidence.findings:
        if finding.level == "warning":
            yield "Warning", str(finding)
    yield "Law", "This report measures the model. It makes no claim that it meets any law or rule."


def _why_not_repeatable(recipe: Mapping[str, Any]) -> str | None:
    if recipe["target"] is None:
        return "The model was trained elsewhere, so how it was trained is not known."
    if recipe["data"]["fingerprint"] is None:
        return "The model is from a release that recorded no recipe. This is what its file shows."
    if "." in str(recipe["options"].get("learner")):
        return "The learner is another library's. Give it and these options to RareEventClassifier."
    return None


def _calls(recipe: Mapping[str, Any]) -> list[str]:
    return [] if _why_not_repeatable(recipe) else recipe_calls(recipe)
