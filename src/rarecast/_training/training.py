"""The whole of training: fit, calibrate, decide, and gather the evidence."""

import numpy as np
from msgspec import structs

from rarecast._evaluation.classification import evaluate_scored
from rarecast._evaluation.diagnosis import optimistic_threshold
from rarecast._features.drift import Profile, build_profile
from rarecast._metrics.scored import Scored
from rarecast._scoring.ensemble import Ensemble
from rarecast._scoring.frozen import FrozenModel
from rarecast._scoring.pipeline import Pipeline
from rarecast._scoring.predictor import Predictor
from rarecast._training.fitting import Finished, finish, fit
from rarecast._training.origin import describe_recipe, describe_study
from rarecast._training.sample import Sample
from rarecast._training.scores import Gatherer, log_odds_by_slot, score_slots
from rarecast._training.settings import Recipe
from rarecast._training.split import TEST
from rarecast._training.study import Study
from rarecast._training.trained import Trained

_PROFILE_ROWS, _IMPORTANCE_ROWS = 20_000, 1000


def train_model(study: Study, recipe: Recipe) -> Trained:
    """Return a model that has been judged on the test rows, or else out of fold."""
    fitted = fit(study, recipe)
    finished = finish(study, fitted, recipe)
    model, tested = finished.model, study.split.has_test
    judged = score_test_rows(study, model) if tested else finished.held_out
    study.source.progress("Gathering the evidence", 0, 0)
    evidence = evaluate_scored(
        {"model": judged.with_score(model.calibration.apply(judged.score))},
        thresholds={"model": model.decision.threshold},
        classes=model.classes,
        threshold_rule=model.decision.rule,
        costs=recipe.rule.costs,
        basis="test" if tested else "out-of-fold",
        random_state=study.split.seed,
    )
    findings = [*finished.findings, *study.findings, *evidence.findings]
    if recipe.rule.is_fitted and not tested:
        findings.append(optimistic_threshold(model.decision.rule))
    about_data = describe_study(study, judged.rows if tested else 0)
    evidence = structs.replace(
        evidence,
        findings=tuple(findings),
        importance=_importance(model, study.typical_rows(_IMPORTANCE_ROWS)),
        origin=about_data | describe_recipe(study, fitted, model),
    )
    model = structs.replace(model, profile=_profile(study, finished))
    return Trained(model, evidence, finished.held_out.pooled(), study.source.reader.roles)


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
    weight, group = rows.outcomes.weight, rows.outcomes.group
    return build_profile(model.schema, rows.matrix, probability, flagged, weight, group)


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
