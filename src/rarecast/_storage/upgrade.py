"""Filling in what the models of earlier releases did not store."""

import numpy as np
from msgspec import structs

from rarecast._model.artifact import Artifact, TrainingRecord, TuningRecord

# The first release kept these only in the report, among the findings that retuning outdates.
_ABOUT_THE_TABLE = {
    "blank-rows", "codes-kept", "constant-column", "decimal-assumed", "duplicate-columns",
    "duplicate-rows", "encoding-guessed", "event-inferred", "event-rate-drift", "files-skipped",
    "identifier-column", "leakage", "mixed-units", "no-header", "numbers-as-categories",
    "placeholders-as-missing", "rows-unused", "sheet-chosen", "title-skipped", "totals-row",
    "two-digit-years", "unlabelled-rows", "validation-not-forward",
}  # fmt: skip


def upgraded(artifact: Artifact) -> Artifact:
    """Return the model with a record of its training, taken from its report if it has none."""
    report, decision = artifact.evidence, artifact.model.decision
    if artifact.record is not None or report is None:
        return artifact
    record = TrainingRecord(
        report.origin,
        report.importance,
        tuple(finding for finding in report.findings if finding.code in _ABOUT_THE_TABLE),
        report.find("roc_auc"),
    )
    fallback = {"model": decision.fallback_rule} if decision.fallback_rule else {}
    report = structs.replace(report, subject="own report", fallback_rules=fallback)
    tuning = TuningRecord() if report.basis == "given" else None
    rows, prevalence = artifact.held_out, None
    if rows and "event rate moved" in report.origin.get("retuned", ""):
        prevalence = float(np.average(rows.event, weights=rows.weights))
    return structs.replace(
        artifact, evidence=report, record=record, prevalence=prevalence, tuning=tuning
    )
