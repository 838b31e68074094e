"""Train: prepare the table, fit, calibrate, choose the threshold, test, and gather the evidence."""

from msgspec import structs

from rarecast._core.finding import Finding
from rarecast._core.runner import Progress, Runner
from rarecast._dataset.prepare import DataConfig, PreparedData, prepare
from rarecast._evaluation.classification import estimate_ranking
from rarecast._evaluation.monitoring import ranking_findings
from rarecast._learners.base import one_blas_thread
from rarecast._metrics.scores import Scored
from rarecast._model.artifact import Artifact, TrainingRecord
from rarecast._tables.table import Table
from rarecast._training.config import TrainConfig
from rarecast._training.fitting import calibrate_and_choose_threshold, fit
from rarecast._training.out_of_fold import for_storage, score_test_rows
from rarecast._training.summaries import (
    drift_reference,
    importance_of,
    provenance_of,
    sketch_events,
)
from rarecast._workflows.evidence import model_evidence


def train(
    table: Table, data_config: DataConfig, config: TrainConfig, runner: Runner, progress: Progress
) -> Artifact:
    """Return a model that has been measured on the test rows, or else out of fold."""
    with one_blas_thread():
        data = prepare(table, data_config, config.rule, runner, progress)
        fitted = fit(data, config)
        calibrated = calibrate_and_choose_threshold(data, fitted, config)
        test = score_test_rows(data, calibrated.model) if data.split.has_test else None

        progress("Gathering the evidence", 0, 0)
        record = TrainingRecord(
            provenance_of(data, fitted, calibrated.model, test.rows if test else 0),
            importance_of(data, calibrated.model),
            (*data.findings, *_decay_findings(data, calibrated.held_out, test)),
            events=sketch_events(data),
        )
        artifact = Artifact(
            structs.replace(calibrated.model, reference=drift_reference(data, calibrated)),
            held_out=calibrated.held_out.pooled(),
            roles=data.table.reader.roles,
            record=record,
            test=test and for_storage(test),
        )
        evidence = model_evidence(
            {"model": artifact},
            {"model": test or calibrated.held_out},
            calibrated.findings,
            subject="own report",
            basis="test" if test else "out-of-fold",
            chose_threshold=not test,
            random_state=data.split.seed,
        )
    record = structs.replace(record, roc_auc=evidence.find("roc_auc"))
    return structs.replace(artifact, evidence=evidence, record=record)


def _decay_findings(data: PreparedData, held_out: Scored, test: Scored | None) -> list[Finding]:
    """Where the test rows are the latest, compare their ranking with that of the earlier ones."""
    if test is None or data.table.reader.roles.time is None:
        return []
    earlier, later = (estimate_ranking(rows)["roc_auc"] for rows in (held_out, test))
    return ranking_findings(earlier, later, "in the test period")
