"""What a model keeps of its training: provenance, importance, and summaries of the rows."""

from pathlib import PurePath
from typing import Literal

import numpy as np
from msgspec import structs

from rarecast._calibration.calibration_map import CalibrationMap
from rarecast._core.finding import Finding
from rarecast._core.time.duration import Duration
from rarecast._dataset.prepare import PreparedData
from rarecast._drift.reference import DriftReference, build_reference
from rarecast._evaluation.classification import estimate_ranking
from rarecast._evaluation.model_checks import ranking_findings
from rarecast._evaluation.overlap import RowSketch, group_hashes, with_counts
from rarecast._evaluation.results import Provenance, Recipe, Training
from rarecast._features.inputs import Schema
from rarecast._metrics.scores import Scored
from rarecast._model.artifact import Artifact, TrainingRecord
from rarecast._model.model import FrozenModel
from rarecast._options import TrainOptions
from rarecast._scoring.collectors import for_storage
from rarecast._training.effects import shapes_of
from rarecast._training.features.fold_data import FeatureSpec
from rarecast._training.fitting import CalibratedFit
from rarecast._training.out_of_fold import log_odds_by_fold
from rarecast._training.recipe import library_versions

_REFERENCE_ROWS, _IMPORTANCE_ROWS = 20_000, 1000


def new_artifact(
    data: PreparedData,
    calibrated: CalibratedFit,
    test: Scored | None,
    options: TrainOptions,
    recipe: Recipe,
) -> Artifact:
    """Return the model with what it keeps of its training, and no evidence yet."""
    importance = importance_of(data, calibrated.model)
    provenance = provenance_of(data, calibrated, test.rows if test else 0)
    targets = data.uniform_sample.targets
    groups = targets.take(targets.event).group
    record = TrainingRecord(
        structs.replace(provenance, recipe=recipe),
        importance,
        (*data.findings, *_decay_findings(data, calibrated.judged, test)),
        events=sketch_events(data),
        event_groups=_sketch_groups(data),
        event_parts=tuple(RowSketch.faint(hashes, groups) for hashes in data.event_parts),
        shapes=shapes_of(data, calibrated.model, importance, options.has_shapes),
    )
    return Artifact(
        structs.replace(calibrated.model, reference=drift_reference(data, calibrated)),
        held_out=calibrated.held_out.pooled(),
        roles=data.table.reader.roles,
        record=record,
        test=test and for_storage(test),
        judged=for_storage(calibrated.judged) if data.table.reader.adjusts_labels else None,
    )


def _decay_findings(data: PreparedData, held_out: Scored, test: Scored | None) -> list[Finding]:
    """Where the test rows are the latest, compare their ranking with that of the earlier ones."""
    if test is None or data.table.reader.roles.time is None:
        return []
    earlier, later = (estimate_ranking(rows)["roc_auc"] for rows in (held_out, test))
    return ranking_findings(earlier, later, "in the test period")


def provenance_of(data: PreparedData, calibrated: CalibratedFit, test_rows: int) -> Provenance:
    """Record the data, the split and what was chosen."""
    model, fitted = calibrated.model, calibrated.fitted
    split, roles, calibration = data.split, data.table.reader.roles, model.calibration
    weight, group, time = (
        role.name if role else None for role in (roles.weight, roles.group, roles.time)
    )
    training = Training(
        rows=data.rows,
        inputs=len(model.columns),
        weight=weight,
        group=group,
        time=time,
        test_rows=test_rows,
        folds=len(split.validated),
        forward=split.forward,
        seed=int(split.seed),
        versions=library_versions(),
        learners=fitted.weights,
        sampling=fitted.sampling,
        keep_rate=fitted.keep_rate,
        bags=len(fitted.final),
        derived_features=_derived_names(fitted.spec, model),
        calibration=calibration.method,
        calibration_shape=_shape_of(calibration),
        entities=tuple(entity.name for entity in data.entities),
        history_features=tuple(column.name for column in model.schema.columns[model.own_inputs :]),
        label_delay=None if roles.label_delay is None else str(Duration(roles.label_delay)),
    )
    return Provenance(PurePath(data.table.name).name, roles.target.name, training)


def _shape_of(calibration: CalibrationMap) -> Literal["beta", "level", "sigmoid"]:
    if calibration.bend:
        return "beta"
    return "level" if calibration.slope == 1 else "sigmoid"


def _derived_names(spec: FeatureSpec, model: FrozenModel) -> tuple[str, ...]:
    """Name the derived features that the learners saw, and the combinations that they used."""
    inputs, features = len(model.schema.inputs), spec.describe(model.schema)
    seen = [features[j] for j in spec.learner_features if j >= inputs]
    derived = zip(model.derived, model.features[inputs:], strict=True)
    used = [
        feature for definition, feature in derived if definition.operation in ("sum", "product")
    ]
    return tuple(feature.name for feature in (*seen, *used))


def importance_of(data: PreparedData, model: FrozenModel) -> dict[str, float]:
    """Return each input's mean absolute effect on the log-odds, largest first."""
    if not model.ensemble.can_credit:
        return {}
    rows = data.random_rows(_IMPORTANCE_ROWS)
    _, effects = model.effects(rows.matrix)
    weights = rows.targets.weight
    # Centre the effects on the table's mean, as the bags have too many events.
    effects -= np.average(effects, axis=0, weights=weights)
    sizes = np.average(np.abs(effects), axis=0, weights=weights)
    order = (j for j in np.argsort(-sizes, kind="stable") if j != data.exposure_input)
    return {model.schema.columns[j].name: float(sizes[j]) for j in order}


def drift_reference(data: PreparedData, calibrated: CalibratedFit) -> DriftReference:
    """Summarise a uniform sample of the training rows, with their out-of-fold probabilities."""
    model, rows = calibrated.model, data.random_rows(_REFERENCE_ROWS)
    fold_ids = data.split.scored_by(rows.fold_ids)
    log_odds = log_odds_by_fold(calibrated.fold_scorers, rows.matrix, fold_ids)
    probability = model.calibration.apply(log_odds)
    flagged = model.decision.alerts(rows.targets.scored(probability))
    event, weight, group = rows.targets.event, rows.targets.weight, rows.targets.cluster
    # History features move as entities age, and a time always moves, even if it is a number.
    inputs = list(model.schema.inputs[: model.own_inputs])
    if (time := data.time_input) is not None:
        inputs[time] = structs.replace(
            inputs[time], column=structs.replace(inputs[time].column, kind="date")
        )
    return build_reference(
        Schema(tuple(inputs)), rows.matrix, probability, flagged, event, weight, group
    )


def sketch_events(data: PreparedData) -> RowSketch:
    """Summarise the training events, so that they can be recognised in a later table."""
    sample = data.uniform_sample
    events = sample.targets.take(sample.targets.event)
    hashes = with_counts(data.schema.row_hashes(data.event_cells), events.count)
    rate = len(events) / sample.rows_represented().sum() if data.exposure else 0.0
    return RowSketch.of(hashes, events.group, rate)


def _sketch_groups(data: PreparedData) -> RowSketch | None:
    targets = data.uniform_sample.targets
    if data.table.reader.roles.group is None or targets.group is None:
        return None
    named = targets.group[targets.event & (targets.group != targets.position)]
    return RowSketch.of(group_hashes(named), None) if len(named) else None
