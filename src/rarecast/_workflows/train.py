"""The whole of training: fit, calibrate, decide, and gather the evidence."""

import numpy as np
from msgspec import structs

from rarecast._core.hashing import hash_rows
from rarecast._dataset.prepare import PreparedData
from rarecast._dataset.sample import Sample
from rarecast._dataset.split import TEST
from rarecast._drift.reference import DriftReference, build_reference
from rarecast._evaluation.classification import estimate_ranking
from rarecast._evaluation.monitoring import ranking_findings
from rarecast._evaluation.overlap import RowSketch
from rarecast._metrics.scores import Scored
from rarecast._model.artifact import Artifact, TrainingRecord
from rarecast._model.ensemble import Ensemble
from rarecast._model.model import FrozenModel, Pipeline, Predictor
from rarecast._training.config import TrainConfig
from rarecast._training.fitting import Finished, finish, fit
from rarecast._training.origin import describe_recipe, describe_study
from rarecast._training.out_of_fold import (
    ScoreAccumulator,
    for_storage,
    log_odds_by_fold,
    score_folds,
)
from rarecast._workflows.evidence import measure

_PROFILE_ROWS, _IMPORTANCE_ROWS = 20_000, 1000


def train_model(data: PreparedData, config: TrainConfig) -> Artifact:
    """Return a model that has been judged on the test rows, or else out of fold."""
    fitted = fit(data, config)
    finished = finish(data, fitted, config)
    model, roles = finished.model, data.source.reader.roles
    test = score_test_rows(data, model) if data.split.has_test else None
    data.source.progress("Gathering the evidence", 0, 0)
    findings = list(data.findings)
    if test and roles.time:
        earlier, later = (estimate_ranking(rows)["roc_auc"] for rows in (finished.held_out, test))
        findings += ranking_findings(earlier, later, "in the test period")
    record = TrainingRecord(
        describe_study(data, test.rows if test else 0) | describe_recipe(data, fitted, model),
        _importance(model, data.typical_rows(_IMPORTANCE_ROWS)),
        tuple(findings),
        events=sketch_events(data),
    )
    evidence = measure(
        model,
        test or finished.held_out,
        record,
        finished.findings,
        subject="own report",
        basis="test" if test else "out-of-fold",
        chose_threshold=not test,
        random_state=data.split.seed,
    )
    return Artifact(
        structs.replace(model, profile=_profile(data, finished)),
        evidence,
        finished.held_out.pooled(),
        roles,
        structs.replace(record, roc_auc=evidence.find("roc_auc")),
        test and for_storage(test),
    )


def sketch_events(data: PreparedData) -> RowSketch:
    """Summarise the training events, so that they can be recognised in a later table."""
    events = data.survey.take(data.survey.targets.event)
    return RowSketch.of(hash_rows(events.matrix), events.targets.group)


def score_test_rows(data: PreparedData, model: FrozenModel) -> Scored:
    """Return the log-odds of the test rows, from the model as it will be saved."""
    rows = data.rows - data.survey.rows_each().sum()
    scorers = {TEST: Predictor(model.derived, model.ensemble)}
    return score_folds(
        data, "Testing", scorers, ScoreAccumulator.of(rows, data.source.reader, model)
    )


def _profile(data: PreparedData, finished: Finished) -> DriftReference:
    model = finished.model
    rows = data.typical_rows(_PROFILE_ROWS)
    fold_ids = data.split.scored_by(rows.fold_ids)
    probability = model.calibration.apply(
        log_odds_by_fold(finished.fold_scorers, rows.matrix, fold_ids)
    )
    flagged = model.decision.flag(probability, rows.targets.cost_fp, rows.targets.cost_fn)
    event, weight, group = rows.targets.event, rows.targets.weight, rows.targets.group
    return build_reference(model.schema, rows.matrix, probability, flagged, event, weight, group)


def _importance(model: FrozenModel, rows: Sample) -> dict[str, float]:
    if not isinstance(model.ensemble, Ensemble):
        return {}
    _, effects = Pipeline(model).effects(rows.matrix)
    weights = rows.targets.weight
    # Effects count from the table's mean, not from the sample's.
    effects -= np.average(effects, axis=0, weights=weights)
    sizes = np.average(np.abs(effects), axis=0, weights=weights)
    return {
        model.schema.columns[j].name: float(sizes[j]) for j in np.argsort(-sizes, kind="stable")
    }
