"""Train: prepare the table, fit, calibrate, choose the threshold, test, and gather the evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from rarecast._core.finding import Finding
from rarecast._core.runner import Progress, Runner
from rarecast._dataset.config import DataConfig
from rarecast._dataset.prepare import PreparedData, prepare
from rarecast._evaluation.classification import estimate_ranking
from rarecast._evaluation.model_checks import LEVEL_CODES, ranking_findings
from rarecast._evaluation.results import Recipe
from rarecast._learners.base import one_blas_thread
from rarecast._metrics.scores import Scored
from rarecast._model.artifact import Artifact, TrainingRecord
from rarecast._tables.table import Table
from rarecast._thresholds.queue_columns import QueueColumns
from rarecast._training.config import TrainConfig
from rarecast._training.effects import shapes_of
from rarecast._training.fitting import (
    CalibratedFit,
    UncalibratedFit,
    calibrate_and_choose_threshold,
    fit,
)
from rarecast._training.history import with_history_features
from rarecast._training.out_of_fold import for_storage, score_test_rows
from rarecast._training.summaries import (
    completed_recipe,
    drift_reference,
    importance_of,
    provenance_of,
    sketch_events,
)
from rarecast._workflows.evidence import model_evidence, report_shapes
from rarecast._workflows.queue import for_fitting, tally_held_out, training_queue, with_queue
from rarecast._workflows.segments import score_segments, segment_column


@dataclass(frozen=True)
class _Run:
    """One pass through the steps of training, and its model's scores on any test rows."""

    data: PreparedData
    fitted: UncalibratedFit
    calibrated: CalibratedFit
    test: Scored | None
    queue: QueueColumns | None
    config: TrainConfig


def train(
    table: Table,
    data_config: DataConfig,
    config: TrainConfig,
    runner: Runner,
    progress: Progress,
    recipe: Recipe | None = None,
) -> Artifact:
    """Return a model that has been measured on the test rows, or else out of fold."""
    table = table.divided()
    by = segment_column(table, data_config, runner)
    with one_blas_thread():
        run = _run(table, data_config, config, runner, progress)
        recipe = recipe and completed_recipe(recipe, run.data)
        artifact, findings = _measured(run, recipe, by, progress)
        del run  # a refit needs its memory
        if data_config.refit and artifact.test:
            again = _run(table, replace(data_config, test_size=0), config, runner, progress)
            return _refitted(artifact, findings, again)
    return artifact


def _run(
    table: Table, data_config: DataConfig, config: TrainConfig, runner: Runner, progress: Progress
) -> _Run:
    data = prepare(table, data_config, config.rule, runner, progress)
    queue = training_queue(table, data, config.rule)
    data, config = with_history_features(data, table), for_fitting(config)
    fitted = fit(data, config)
    calibrated = calibrate_and_choose_threshold(data, fitted, config)
    test = score_test_rows(data, calibrated.model) if data.split.has_test else None
    return _Run(data, fitted, calibrated, test, queue, config)


def _artifact(run: _Run, recipe: Recipe | None) -> Artifact:
    """Return the model with what it keeps of its training, and no evidence yet."""
    data, calibrated, test = run.data, run.calibrated, run.test
    importance = importance_of(data, calibrated.model)
    provenance = provenance_of(data, run.fitted, calibrated.model, test.rows if test else 0)
    record = TrainingRecord(
        structs.replace(provenance, recipe=recipe),
        importance,
        (*data.findings, *_decay_findings(data, calibrated.held_out, test)),
        events=sketch_events(data),
        shapes=shapes_of(data, calibrated.model, importance, run.config.has_shapes),
    )
    model = structs.replace(calibrated.model, reference=drift_reference(data, calibrated))
    return Artifact(
        with_queue(model, run.queue),
        held_out=calibrated.held_out.pooled(),
        roles=data.table.reader.roles,
        record=record,
        test=test and for_storage(test),
    )


def _measured(
    run: _Run, recipe: Recipe | None, by: str | None, progress: Progress
) -> tuple[Artifact, list[Finding]]:
    """Return the model with its evidence, and the findings that are about its fit and its table."""
    artifact, calibrated, test = _artifact(run, recipe), run.calibrated, run.test
    rows = None if by is None else score_segments(run.data, calibrated, by)
    progress("Gathering the evidence", 0, 0)
    evidence = model_evidence(
        {"model": artifact},
        {"model": rows.log_odds if rows else test or calibrated.held_out},
        calibrated.findings,
        subject="own report",
        basis="test" if test else "out-of-fold",
        chose_threshold=not test,
        queues={"model": tally_held_out(run.data, run.queue, calibrated)} if run.queue else None,
        random_state=run.data.split.seed,
        by=rows.segments if rows else None,
        positions=rows.positions if rows else None,
    )
    evidence = structs.replace(evidence, segment_column=by)
    record = structs.replace(artifact.record, roc_auc=evidence.find("roc_auc"))
    findings = [*calibrated.findings, *run.data.findings]
    return structs.replace(artifact, evidence=evidence, record=record), findings


def _refitted(tested: Artifact, outdated: Sequence[Finding], run: _Run) -> Artifact:
    """Return the model of all the rows, with the figures of the one that was tested."""
    artifact = _artifact(run, tested.record.provenance.recipe)
    evidence, first = tested.evidence, tested.record.provenance.training
    record, training = artifact.record, artifact.record.provenance.training
    assert evidence is not None
    assert training is not None
    assert first is not None
    decision = artifact.model.decision
    training = structs.replace(
        training, test_rows=first.test_rows, refitted=True, refitted_threshold=decision.threshold
    )
    record = structs.replace(
        record,
        provenance=structs.replace(record.provenance, training=training),
        findings=(*(f for f in tested.record.findings if f not in outdated), *record.findings),
        roc_auc=tested.record.roc_auc,
    )
    message = (
        f"The figures measure a model that did not see the {first.test_rows:,} test rows. The "
        "saved model was then fitted in the same way with those rows too. To keep the tested "
        "model instead, set refit=False (--no-refit)."
    )
    of_figures = [each for each in evidence.findings if each not in outdated]
    if decision.promise != tested.model.decision.promise:  # the test was of another promise
        of_figures = [each for each in of_figures if not each.code.startswith("promise-")]
    if any(each.code == "level-moved" for each in run.calibrated.findings):
        of_figures = [_mended(each) if each.code in LEVEL_CODES else each for each in of_figures]
    findings = [
        *run.calibrated.findings,
        *of_figures,
        *run.data.findings,
        Finding("refitted", "info", message),
    ]
    evidence = structs.replace(
        evidence,
        findings=tuple(findings),
        fallback_rules={"model": decision.fallback_rule} if decision.fallback_rule else {},
        importance=record.importance,
        shapes=report_shapes(artifact),
        provenance=record.provenance,
    )
    return structs.replace(artifact, evidence=evidence, record=record)


def _mended(finding: Finding) -> Finding:
    message = (
        "The tested model's probabilities were off in the test period. The saved model is set to "
        "the latest level, so it needs no retuning for that."
    )
    return Finding(finding.code, "info", message)


def _decay_findings(data: PreparedData, held_out: Scored, test: Scored | None) -> list[Finding]:
    """Where the test rows are the latest, compare their ranking with that of the earlier ones."""
    if test is None or data.table.reader.roles.time is None:
        return []
    earlier, later = (estimate_ranking(rows)["roc_auc"] for rows in (held_out, test))
    return ranking_findings(earlier, later, "in the test period")
