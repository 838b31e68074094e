"""The whole of training: fit, calibrate, decide, and gather the evidence."""

import numpy as np
from msgspec import structs

from rarecast._core.hashing import hash_rows
from rarecast._evaluation.classification import estimate_ranking
from rarecast._evaluation.monitoring import ranking_findings
from rarecast._evaluation.overlap import RowSketch
from rarecast._features.drift import Profile, build_profile
from rarecast._metrics.scored import Scored
from rarecast._scoring.ensemble import Ensemble
from rarecast._scoring.frozen import FrozenModel
from rarecast._scoring.pipeline import Pipeline
from rarecast._scoring.predictor import Predictor
from rarecast._training.fitting import Finished, finish, fit
from rarecast._training.measuring import measure
from rarecast._training.origin import describe_recipe, describe_study
from rarecast._training.sample import Sample
from rarecast._training.scores import Gatherer, for_storage, log_odds_by_slot, score_slots
from rarecast._training.settings import Recipe
from rarecast._training.split import TEST
from rarecast._training.study import Study
from rarecast._training.trained import Record, Trained

_PROFILE_ROWS, _IMPORTANCE_ROWS = 20_000, 1000


def train_model(study: Study, recipe: Recipe) -> Trained:
    """Return a model that has been judged on the test rows, or else out of fold."""
    fitted = fit(study, recipe)
    finished = finish(study, fitted, recipe)
    model, roles = finished.model, study.source.reader.roles
    test = score_test_rows(study, model) if study.split.has_test else None
    study.source.progress("Gathering the evidence", 0, 0)
    findings = list(study.findings)
    if test and roles.time:
        earlier, later = (estimate_ranking(rows)["roc_auc"] for rows in (finished.held_out, test))
        findings += ranking_findings(earlier, later, "in the test period")
    record = Record(
        describe_study(study, test.rows if test else 0) | describe_recipe(study, fitted, model),
        _importance(model, study.typical_rows(_IMPORTANCE_ROWS)),
        tuple(findings),
        events=sketch_events(study),
    )
    evidence = measure(
        model,
        test or finished.held_out,
        record,
        finished.findings,
        subject="own report",
        basis="test" if test else "out-of-fold",
        chose_threshold=not test,
        random_state=study.split.seed,
    )
    return Trained(
        structs.replace(model, profile=_profile(study, finished)),
        evidence,
        finished.held_out.pooled(),
        roles,
        structs.replace(record, roc_auc=evidence.find("roc_auc")),
        test and for_storage(test),
    )


def sketch_events(study: Study) -> RowSketch:
    """Summarise the training events, so that they can be recognised in a later table."""
    events = study.survey.take(study.survey.outcomes.event)
    return RowSketch.of(hash_rows(events.matrix), events.outcomes.group)


def score_test_rows(study: Study, model: FrozenModel) -> Scored:
    """Return the log-odds of the test rows, from the model as it will be saved."""
    rows = study.rows - study.survey.rows_each().sum()
    scorers = {TEST: Predictor(model.derived, model.ensemble)}
    return score_slots(study, "Testing", scorers, Gatherer.of(rows, study.source.reader, model))


def _profile(study: Study, finished: Finished) -> Profile:
    model = finished.model
    rows = study.typical_rows(_PROFILE_ROWS)
    slots = study.split.scored_by(rows.slots)
    probability = model.calibration.apply(
        log_odds_by_slot(finished.fold_scorers, rows.matrix, slots)
    )
    flagged = model.decision.flag(probability, rows.outcomes.cost_fp, rows.outcomes.cost_fn)
    event, weight, group = rows.outcomes.event, rows.outcomes.weight, rows.outcomes.group
    return build_profile(model.schema, rows.matrix, probability, flagged, event, weight, group)


def _importance(model: FrozenModel, rows: Sample) -> dict[str, float]:
    if not isinstance(model.ensemble, Ensemble):
        return {}
    _, effects = Pipeline(model).effects(rows.matrix)
    weights = rows.outcomes.weight
    # Effects count from the table's mean, not from the sample's.
    effects -= np.average(effects, axis=0, weights=weights)
    sizes = np.average(np.abs(effects), axis=0, weights=weights)
    return {
        model.schema.columns[j].name: float(sizes[j]) for j in np.argsort(-sizes, kind="stable")
    }
