"""Compare: fit the textbook strategies on one split, to see whether under-sampling helps."""

from collections.abc import Iterator
from dataclasses import replace
from time import perf_counter

import numpy as np
from msgspec import structs

from rarecast._assessment.assess import assess
from rarecast._assessment.labelled import score_labelled
from rarecast._assessment.stores import records_to_judge
from rarecast._core.column import Column, Roles
from rarecast._core.errors import UsageError
from rarecast._core.finding import Finding
from rarecast._core.odds import logit
from rarecast._core.runner import Progress, Runner
from rarecast._dataset.columns import with_joins
from rarecast._dataset.prepare import PreparedData
from rarecast._dataset.survey import survey
from rarecast._evaluation.results import Evidence
from rarecast._evaluation.segments.rows import check_segments
from rarecast._findings.refusals import enforce
from rarecast._history.related.joins import joined_like
from rarecast._learners.base import one_blas_thread
from rarecast._model.artifact import Artifact, TrainingRecord
from rarecast._model.ensemble import BagModel
from rarecast._options import TrainOptions
from rarecast._tables.store.selection import StoreRows
from rarecast._tables.table import Table
from rarecast._thresholds.choose import require_floor
from rarecast._training.features.fold_data import FittedBag
from rarecast._training.features.steps import FeatureSteps
from rarecast._training.fitting import (
    CalibratedFit,
    UncalibratedFit,
    calibrate_and_choose_threshold,
    fit,
)
from rarecast._training.recipe import recipe_of
from rarecast._training.summaries import provenance_of, sketch_events
from rarecast._training.validation import training_policy, validate


def compare(
    table: Table, test: Table | None, options: TrainOptions, runner: Runner, progress: Progress
) -> tuple[Evidence, list[Finding]]:
    """Fit every strategy, give each its own threshold under the rule, and measure them together.

    Also return the findings on how the test table was read.
    """
    if test and (store := StoreRows.of(test)):
        delay = options.label_delay.value if options.label_delay else None
        asked = Roles(Column(options.target, "category"), label_delay=delay)
        test = records_to_judge(store, store.served, "they came from a file", [asked], None, runner)
    table = with_joins(table, options, runner)
    test = test and joined_like(table, test, runner)
    by = check_segments(test or table, options.by, options.target, runner)
    # Training must not look for `by`: the test table may be the only one that has that column.
    options, rule = replace(options, by=None), options.rule
    with one_blas_thread():
        surveyed = survey(table, options, runner, progress)
        data = FeatureSteps(surveyed, options)(options)
        if test is None and not data.split.has_test:
            raise UsageError(
                "compare needs rows to test on. Give test_size above 0, or a test table."
            )
        policy, history = training_policy(table, data, rule), table if data.entities else None
        roles, record = data.table.reader.roles, TrainingRecord(events=sketch_events(data))
        artifacts, scores, seconds, findings, read_findings = {}, {}, {}, list(data.findings), []
        for name, calibrated, taken in _strategies(data, options):
            artifact = Artifact(calibrated.model, roles=roles, record=record)
            rows = test and score_labelled(artifact, test, rule, runner, history=history, by=by)
            test_findings = enforce(rows.findings, table.allow) if rows else []
            artifacts[name], seconds[name] = artifact, taken
            scores[name] = rows.scores if rows else validate(data, calibrated, policy, by)[0]
            # The other strategies are expected to have faults, so their findings are left out.
            if name == "default":
                require_floor(calibrated.findings, table.allow)
                findings += [*calibrated.findings, *test_findings]
                read_findings = rows.read_findings if rows else []
                tested = 0 if test else scores[name].log_odds.rows
                provenance = provenance_of(data, calibrated, tested)
        evidence = assess(
            artifacts,
            scores,
            findings,
            subject="own report",
            basis="test",
            chose_threshold=False,
            main="default",
            random_state=options.random_state,
        )
    recipe = recipe_of(options, table, surveyed.fingerprint)
    provenance = structs.replace(provenance, test_table=test.name if test else None, recipe=recipe)
    contrast = structs.replace(evidence.contrast, fit_seconds=seconds)
    return structs.replace(evidence, contrast=contrast, provenance=provenance), read_findings


def _strategies(
    data: PreparedData, default: TrainOptions
) -> Iterator[tuple[str, CalibratedFit, float]]:
    """Yield each model, with the time that it would have taken alone."""

    def timed_fit(options: TrainOptions) -> tuple[UncalibratedFit, float]:
        start = perf_counter()
        return fit(data, options), perf_counter() - start

    def entry(
        name: str, options: TrainOptions, fitted: UncalibratedFit, fitting: float
    ) -> tuple[str, CalibratedFit, float]:
        start = perf_counter()
        calibrated = calibrate_and_choose_threshold(data, fitted, options)
        return name, calibrated, fitting + perf_counter() - start

    # Each strategy that aims at true probabilities follows the latest base rate if the default
    # does. Otherwise that gain would be credited to under-sampling.
    plain = replace(
        default, sampling="none", negatives_per_positive="auto", n_bags=1, calibration="none"
    )
    balanced = replace(plain, sampling="uniform", negatives_per_positive=1)
    bagged = replace(balanced, n_bags=default.n_bags)
    yield entry("all rows", plain, *timed_fit(plain))
    single, seconds = timed_fit(balanced)
    yield entry(
        "under-sampled", replace(balanced, follows_base_rate=False), _uncorrected(single), seconds
    )
    bags, seconds = timed_fit(bagged)
    yield entry(
        "under-bagged", replace(bagged, follows_base_rate=False), _uncorrected(bags), seconds
    )
    yield entry("corrected", bagged, bags, seconds)
    method = "auto" if default.calibration == "none" else default.calibration
    yield entry("calibrated", replace(bagged, calibration=method), bags, seconds)
    yield entry("default", default, *timed_fit(default))
    yield entry("constant", plain, _constant(data, bags), 0.0)


def _uncorrected(fitted: UncalibratedFit) -> UncalibratedFit:
    """Undo the correction for uniform sampling."""
    return fitted.rescaled(1.0, -float(np.log(fitted.keep_rate)))


def _constant(data: PreparedData, fitted: UncalibratedFit) -> UncalibratedFit:
    sample = data.learnt(data.uniform_sample)
    rate = np.average(sample.targets.event, weights=sample.weights() * sample.rows_represented())
    bag = FittedBag(BagModel(float(logit(rate))), ())
    return replace(fitted, by_fold=dict.fromkeys(fitted.by_fold, bag), final=[bag])
