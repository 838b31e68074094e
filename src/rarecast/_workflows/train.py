"""Train: survey the table, fit, calibrate, choose the threshold, test, and gather the evidence."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from rarecast._assessment.assess import assess, explanation_of
from rarecast._core.finding import Finding
from rarecast._core.runner import Progress, Runner
from rarecast._dataset.columns import with_joins
from rarecast._dataset.survey import survey
from rarecast._evaluation.decisions import with_fallback_of
from rarecast._findings.evaluation import PROMISE_UNTESTED
from rarecast._findings.models import REFITTED
from rarecast._findings.refusals import enforce
from rarecast._findings.traits import ABOUT_THE_PROMISE, with_event_rate_mended
from rarecast._learners.base import one_blas_thread
from rarecast._model.artifact import Artifact
from rarecast._options import TrainOptions
from rarecast._tables.table import Table
from rarecast._thresholds.refit_map import RefitMap
from rarecast._training.features.steps import FeatureSteps
from rarecast._training.fitting import CalibratedFit, calibrate_and_choose_threshold, fit
from rarecast._training.recipe import recipe_of
from rarecast._training.summaries import new_artifact
from rarecast._training.unlabelled import unlabelled_findings
from rarecast._training.validation import match_refit, training_policy, validate


def train(table: Table, options: TrainOptions, runner: Runner, progress: Progress) -> Artifact:
    """Return a model that has been measured on the test rows, or else out of fold."""
    table = with_joins(table, options, runner).divided()
    by = options.by and table.find(options.by)
    with one_blas_thread():
        surveyed = survey(table, options, runner, progress)
        recipe = recipe_of(options, table, surveyed.fingerprint)
        prepare = FeatureSteps(surveyed, options)
        data = prepare(options)
        policy = training_policy(table, data, options.rule)
        calibrated = calibrate_and_choose_threshold(data, fit(data, options), options)
        of_unlabelled = enforce(unlabelled_findings(surveyed, data, calibrated.model), table.allow)
        data = replace(data, findings=(*data.findings, *of_unlabelled))
        scores, test = validate(data, calibrated, policy, by)
        scores = replace(scores, unlabelled_share=surveyed.unlabelled_share)
        artifact = new_artifact(data, calibrated, test, options, recipe)
        progress("Gathering the evidence", 0, 0)
        evidence = assess(
            {"model": artifact},
            {"model": scores},
            calibrated.findings,
            subject="own report",
            basis="test" if test else "out-of-fold",
            chose_threshold=not test,
            random_state=options.random_state,
        )
        # A ROC AUC that lacks the riskiest rows would be too low a mark for later rows.
        roc_auc = None if evidence.labelling.hidden_share else evidence.find("roc_auc")
        record = structs.replace(artifact.record, roc_auc=roc_auc)
        artifact = structs.replace(artifact, evidence=evidence, record=record)
        if not (options.refit and test):
            return artifact
        outdated = [*calibrated.findings, *data.findings]
        first_split, tested = data.split, calibrated.model.calibration.apply_to(test)
        del data, calibrated, scores, test  # the refit needs their memory
        data = prepare(replace(options, test_size=0))
        data = replace(data, findings=(*data.findings, *of_unlabelled))
        calibrated = calibrate_and_choose_threshold(data, fit(data, options), options)
        saved = new_artifact(data, calibrated, None, options, recipe)
        refit_map = match_refit(data, saved.model, first_split, tested)
    return _refitted(artifact, outdated, saved, calibrated, refit_map)


def _refitted(
    tested: Artifact,
    outdated: Sequence[Finding],
    artifact: Artifact,
    calibrated: CalibratedFit,
    refit_map: RefitMap,
) -> Artifact:
    """Return the model of all the rows, with the figures of the one that was tested."""
    evidence, first = tested.evidence, tested.record.provenance.training
    record, training = artifact.record, artifact.record.provenance.training
    assert evidence is not None
    assert training is not None
    assert first is not None
    assert tested.test is not None
    decision = artifact.model.decision
    training = structs.replace(
        training,
        test_rows=first.test_rows,
        refitted=True,
        refitted_threshold=decision.threshold,
        refit_map=refit_map,
    )
    record = structs.replace(
        record,
        provenance=structs.replace(record.provenance, training=training),
        findings=(*(f for f in tested.record.findings if f not in outdated), *record.findings),
        roc_auc=tested.record.roc_auc,
    )
    test_findings = [finding for finding in evidence.findings if finding not in outdated]
    if decision.promise != tested.model.decision.promise:  # the test was of another promise
        test_findings = ABOUT_THE_PROMISE.dropped_from(test_findings)
        test_findings += [PROMISE_UNTESTED(rule=decision.promise)] if decision.promise else []
    if calibrated.is_base_rate_moved:
        test_findings = with_event_rate_mended(test_findings)
    findings = [
        *calibrated.findings,
        *test_findings,
        *artifact.record.findings,
        REFITTED(test_rows=first.test_rows),
    ]
    evidence = structs.replace(
        with_fallback_of(decision, evidence),
        findings=tuple(findings),
        explanation=explanation_of(artifact),
        provenance=record.provenance,
    )
    test = tested.test.with_score(tested.model.calibration.log_odds(tested.test.score))
    return structs.replace(artifact, evidence=evidence, record=record, test=test)
