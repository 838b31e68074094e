"""Conversion between the runtime classes and the structs of the file format."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct, structs

from rarecast._calibration.calibration_map import CalibrationMap
from rarecast._core.column import Column, FollowUp, LabelColumns, Roles
from rarecast._core.errors import UsageError
from rarecast._core.finding import Finding
from rarecast._core.label import Classes
from rarecast._core.time.delays import DelayCurve
from rarecast._drift.bins import Bins
from rarecast._drift.reference import DriftReference, ScoreSummary
from rarecast._drift.statistics import Histograms
from rarecast._evaluation.at_risk.results import CountBand, IncidenceBand, TimeAtRisk
from rarecast._evaluation.decisions import with_fallback_of
from rarecast._evaluation.estimates import lead_among
from rarecast._evaluation.money.totals import ActionOutcome, Cost
from rarecast._evaluation.overlap import RowSketch
from rarecast._evaluation.results import (
    Breakdown,
    CalibrationCurve,
    ColumnDrift,
    Comparison,
    Contrast,
    Corroboration,
    CurveData,
    Decisions,
    DetectedChange,
    Disparity,
    Estimate,
    Evidence,
    Explanation,
    Labelling,
    MeasuredPeriods,
    Monitoring,
    Overlap,
    Pairs,
    Period,
    Provenance,
    Recipe,
    Retuning,
    RiskBand,
    Segment,
    Shape,
    Timeline,
    Training,
)
from rarecast._features.derivation import Derived
from rarecast._features.inputs import Input, Schema
from rarecast._features.ranges import Range
from rarecast._features.text.scorer import TextScorer
from rarecast._findings.traits import ABOUT_THE_TABLE
from rarecast._history.related.joins import Join
from rarecast._history.spec import HistorySpec, RelatedSpec, UsualRows
from rarecast._history.statistics import HistoryFeature
from rarecast._metrics.scores import Scored
from rarecast._model.additive import AdditiveTerms, Curve, Levels
from rarecast._model.artifact import Artifact, TrainingRecord, TuningRecord
from rarecast._model.ensemble import BagModel, Ensemble, weighted_sum
from rarecast._model.exposure import Exposure
from rarecast._model.model import FrozenModel
from rarecast._model.trees.arrays import Forest
from rarecast._model.trees.component import Trees
from rarecast._storage import manifest
from rarecast._storage.old_costs import with_cost_formulas
from rarecast._thresholds.decisions import Decision
from rarecast._thresholds.proportions import DesignEffects
from rarecast._thresholds.refit_map import RefitMap

_STORED_AS: dict[type[Struct], type[Struct]] = {
    ActionOutcome: manifest.ActionOutcome,
    Artifact: manifest.Trained,
    Bins: manifest.Bins,
    CalibrationCurve: manifest.CalibrationCurve,
    CalibrationMap: manifest.CalibrationMap,
    Classes: manifest.Classes,
    Column: manifest.Column,
    ColumnDrift: manifest.ColumnDrift,
    Comparison: manifest.Comparison,
    Corroboration: manifest.Corroboration,
    Cost: manifest.Cost,
    CountBand: manifest.CountBand,
    Curve: manifest.Curve,
    Decision: manifest.Decision,
    DelayCurve: manifest.DelayCurve,
    Derived: manifest.Derived,
    DesignEffects: manifest.Clustering,
    DetectedChange: manifest.DetectedChange,
    Disparity: manifest.Disparity,
    DriftReference: manifest.Profile,
    Ensemble: manifest.Ensemble,
    Estimate: manifest.Estimate,
    Exposure: manifest.Exposure,
    Finding: manifest.Finding,
    FollowUp: manifest.FollowUp,
    Forest: manifest.Forest,
    FrozenModel: manifest.FrozenModel,
    Histograms: manifest.Histograms,
    HistoryFeature: manifest.HistoryFeature,
    HistorySpec: manifest.HistorySpec,
    IncidenceBand: manifest.IncidenceBand,
    Input: manifest.Input,
    Join: manifest.Join,
    LabelColumns: manifest.LabelColumns,
    Labelling: manifest.Labelling,
    Levels: manifest.Levels,
    MeasuredPeriods: manifest.MeasuredPeriods,
    Monitoring: manifest.Monitoring,
    Overlap: manifest.Overlap,
    Pairs: manifest.Pairs,
    Period: manifest.Period,
    Provenance: manifest.Provenance,
    Range: manifest.Range,
    Recipe: manifest.Recipe,
    RefitMap: manifest.RefitMap,
    RelatedSpec: manifest.RelatedSpec,
    Retuning: manifest.Retuning,
    RiskBand: manifest.RiskBand,
    Roles: manifest.Roles,
    RowSketch: manifest.RowSketch,
    Schema: manifest.Schema,
    ScoreSummary: manifest.Scores,
    Scored: manifest.Scored,
    Segment: manifest.Segment,
    Shape: manifest.Shape,
    TextScorer: manifest.TextScorer,
    TimeAtRisk: manifest.TimeAtRisk,
    Timeline: manifest.Timeline,
    Training: manifest.Training,
    TrainingRecord: manifest.TrainingRecord,
    TuningRecord: manifest.TuningRecord,
    UsualRows: manifest.UsualRows,
}
_LOADED_AS = {stored: kind for kind, stored in _STORED_AS.items()}

# A stored field maps to the attribute of the same name, except for these. None: no attribute.
_ATTRIBUTES: dict[tuple[type[Struct], str], str | None] = {
    (manifest.Decision, "clustering"): "design_effects",
    (manifest.Decision, "cost_formulas"): None,
    (manifest.Ensemble, "bags"): "models",
    (manifest.Forest, "splits"): "split_counts",
    (manifest.Forest, "parent"): "parent_leaf",
    (manifest.Forest, "reading"): "split_type",
    (manifest.Forest, "listed"): "code_counts",
    (manifest.Forest, "value"): "leaf_value",
    (manifest.FrozenModel, "profile"): "reference",
    (manifest.HistorySpec, "zoned"): None,
    (manifest.Scored, "cost_fn"): None,
    (manifest.Scored, "cost_fp"): None,
}

# A file holds the fields of all these sections of the evidence side by side, some by other names.
_SECTIONS: dict[str, type[Struct]] = {
    "decisions": Decisions,
    "contrast": Contrast,
    "breakdown": Breakdown,
    "curves": CurveData,
    "explanation": Explanation,
}
_FLAT_NAMES = {"rule": "threshold_rule", "other_rules": "rules", "column": "segment_column"}


def to_stored(value: Any) -> Any:
    """Convert a value to the structs of the file format."""
    if isinstance(value, BagModel):
        return _stored_bag(value)
    if isinstance(value, Evidence):
        return _stored_evidence(value)
    if not isinstance(value, Struct):
        return _each(to_stored, value)
    stored = _STORED_AS[type(value)]
    fields = {field: to_stored(getattr(value, name)) for field, name in _fields(stored)}
    return stored(**fields | ({"cost_formulas": True} if stored is manifest.Decision else {}))


def from_stored(value: Any) -> Any:
    """Invert `to_stored`, filling in what the first release did not store."""
    if isinstance(value, manifest.Bag):
        return _bag_model(value)
    if not isinstance(value, Struct):
        return _each(from_stored, value)
    if isinstance(value, manifest.Trained):
        return _artifact(value)
    if isinstance(value, manifest.Decision) and not value.cost_formulas:
        value = structs.replace(value, rule=with_cost_formulas(value.rule))
    return _evidence(value) if isinstance(value, manifest.Evidence) else _loaded(value)


def _loaded(stored: Struct) -> Any:
    fields = {name: from_stored(getattr(stored, field)) for field, name in _fields(type(stored))}
    return _LOADED_AS[type(stored)](**fields)


def _fields(stored: type[Struct]) -> list[tuple[str, str]]:
    """Pair each stored field with its attribute."""
    pairs = ((field, _ATTRIBUTES.get((stored, field), field)) for field in stored.__struct_fields__)
    return [(field, name) for field, name in pairs if name]


def _each(convert: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: convert(item) for key, item in value.items()}
    # A tuple may hold 50,000 levels, which need no conversion.
    holds_structs = isinstance(value, tuple) and value and isinstance(value[0], Struct)
    return tuple(map(convert, value)) if holds_structs else value


def _substituted(old: manifest.Column, new: manifest.Column, value: Any) -> Any:
    """Replace a column wherever it occurs in a stored value."""
    if isinstance(value, manifest.Column):
        return new if value == old else value
    substitute = partial(_substituted, old, new)
    if isinstance(value, Struct):
        return type(value)(**{name: substitute(v) for name, v in structs.asdict(value).items()})
    return _each(substitute, value)


def _stored_bag(model: BagModel) -> manifest.Bag:
    forest, terms = None, ()
    for component in weighted_sum([model], [1.0], 0.0).components:  # at most one of each kind
        match component:
            case Trees():
                forest = to_stored(component.forest)
            case AdditiveTerms():
                terms = to_stored(component.terms)
            case _:
                raise UsageError(
                    "This model holds another library's learner, which a model file cannot store "
                    'without running its code on loading. Use learner="auto", or pickle the '
                    "classifier."
                )
    return manifest.Bag(model.intercept, forest, terms)


def _bag_model(bag: manifest.Bag) -> BagModel:
    trees = [Trees(from_stored(bag.forest))] if bag.forest else []
    terms = [AdditiveTerms(from_stored(bag.terms))] if bag.terms else []
    return BagModel(bag.intercept, (*trees, *terms))


def _stored_evidence(evidence: Evidence) -> manifest.Evidence:
    fields = structs.asdict(evidence)
    for section in _SECTIONS:
        of_section = structs.asdict(fields[section])
        fields |= {_FLAT_NAMES.get(name, name): value for name, value in of_section.items()}
    stored = fields.keys() & manifest.Evidence.__struct_fields__
    return manifest.Evidence(
        **{name: to_stored(fields[name]) for name in stored}, cost_formulas=True
    )


def _evidence(stored: manifest.Evidence) -> Evidence:
    """Load evidence. The first release stored no lead, and provenance only as ``origin``."""
    fields = {name: from_stored(value) for name, value in structs.asdict(stored).items()}
    origin = fields.pop("origin")
    if not fields.pop("cost_formulas"):
        fields["threshold_rule"] = stored.threshold_rule and with_cost_formulas(
            stored.threshold_rule
        )
        fields["rules"] = {model: with_cost_formulas(rule) for model, rule in stored.rules.items()}
    fields["provenance"] = fields["provenance"] or Provenance(
        origin.get("data"), origin.get("target"), text=origin
    )
    fields["lead"] = fields["lead"] or lead_among(fields["estimates"], fields["comparisons"])
    sections: dict[str, Any] = {
        name: kind(*(fields.pop(_FLAT_NAMES.get(field, field)) for field in kind.__struct_fields__))
        for name, kind in _SECTIONS.items()
    }
    return Evidence(**fields, **sections)


def _artifact(stored: manifest.Trained) -> Artifact:
    """Load a model. One from the first release has its record taken from its report."""
    if (history := stored.model.history) and history.zoned is not None:
        # Format 2 noted only whether the time had a zone, and converted any to UTC.
        time = structs.replace(history.time, zones=("UTC",) if history.zoned else ())
        stored = _substituted(history.time, time, stored)
    artifact: Artifact = _loaded(stored)
    if stored.record is not None:
        return artifact
    report = artifact.evidence
    rows = artifact.held_out
    if report is None:
        return structs.replace(artifact, record=TrainingRecord())
    about_table = tuple(ABOUT_THE_TABLE.among(report.findings))
    # The first release recorded a changed event rate only in this text.
    was_moved = "event rate moved" in report.provenance.text.get("retuned", "")
    return structs.replace(
        artifact,
        evidence=structs.replace(
            with_fallback_of(artifact.model.decision, report), subject="own report"
        ),
        record=TrainingRecord(
            report.provenance, report.explanation.importance, about_table, report.find("roc_auc")
        ),
        prevalence=float(np.average(rows.event, weights=rows.weights))
        if rows and was_moved
        else None,
        tuning=TuningRecord() if report.basis == "given" else None,
    )
