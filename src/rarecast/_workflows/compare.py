"""Compare: fit the textbook strategies on one split, to see whether under-sampling helps."""

from collections.abc import Iterator
from dataclasses import replace
from time import perf_counter

import numpy as np
from msgspec import structs

from rarecast._core.errors import UsageError
from rarecast._core.finding import Finding
from rarecast._core.odds import logit
from rarecast._core.refusals import enforce
from rarecast._core.runner import Progress, Runner
from rarecast._dataset.config import DataConfig
from rarecast._dataset.prepare import PreparedData, prepare
from rarecast._evaluation.results import Evidence
from rarecast._learners.base import one_blas_thread
from rarecast._model.artifact import Artifact, TrainingRecord
from rarecast._model.ensemble import BagModel
from rarecast._tables.table import Table
from rarecast._thresholds.choose import require_floor
from rarecast._training.config import TrainConfig
from rarecast._training.fitting import (
    CalibratedFit,
    UncalibratedFit,
    calibrate_and_choose_threshold,
    fit,
)
from rarecast._training.fold_data import FittedBag
from rarecast._training.history import with_history_features
from rarecast._training.out_of_fold import score_test_rows
from rarecast._training.summaries import provenance_of, sketch_events
from rarecast._workflows.evidence import model_evidence
from rarecast._workflows.labelled import score_labelled
from rarecast._workflows.queue import for_fitting, tally_held_out, training_queue, with_queue
from rarecast._workflows.segments import score_segments, segment_column


def compare(
    table: Table,
    test: Table | None,
    data_config: DataConfig,
    config: TrainConfig,
    runner: Runner,
    progress: Progress,
) -> tuple[Evidence, list[Finding]]:
    """Fit every strategy, give each its own threshold under the rule, and measure them together.

    Also return the findings on how the test table was read.
    """
    by = segment_column(test or table, data_config, runner)
    data_config = replace(data_config, by=None)  # a test table alone may have the column
    segments = positions = None
    with one_blas_thread():
        data = prepare(table, data_config, config.rule, runner, progress)
        if test is None and not data.split.has_test:
            raise UsageError(
                "compare needs rows to test on. Give test_size above 0, or a test table."
            )
        queue, queues = training_queue(table, data, config.rule), {}
        data, history = with_history_features(data, table), table if data.history else None
        roles, record = data.table.reader.roles, TrainingRecord(events=sketch_events(data))
        artifacts, log_odds, seconds, findings, read_findings = {}, {}, {}, list(data.findings), []
        for name, fitted, calibrated, taken in _strategies(data, for_fitting(config)):
            seconds[name] = taken
            model = with_queue(calibrated.model, queue)
            artifacts[name] = artifact = Artifact(model, roles=roles, record=record)
            rows = (
                score_labelled(artifact, test, config.rule, runner, history=history, by=by)
                if test
                else None
            )
            of_test = enforce(rows.findings, table.allow) if rows else []
            tested_rows = rows or (score_segments(data, calibrated, by) if by else None)
            if tested_rows:
                log_odds[name] = tested_rows.log_odds
                segments, positions = tested_rows.segments, tested_rows.positions
            else:
                log_odds[name] = score_test_rows(data, calibrated.model)
            if queue:
                queues[name] = (rows and rows.queue) or tally_held_out(data, queue, calibrated)
            # The other strategies are expected to have faults, so their findings are left out.
            if name == "default":
                require_floor(calibrated.findings, table.allow)
                findings += [*calibrated.findings, *of_test]
                read_findings = rows.read_findings if rows else []
                tested = 0 if test else log_odds[name].rows
                provenance = provenance_of(data, fitted, calibrated.model, tested)
        evidence = model_evidence(
            artifacts,
            log_odds,
            findings,
            subject="own report",
            basis="test",
            chose_threshold=False,
            main="default",
            queues=queues,
            random_state=data.split.seed,
            by=segments,
            positions=positions,
        )
    provenance = structs.replace(provenance, test_table=test.name if test else None)
    evidence = structs.replace(
        evidence, fit_seconds=seconds, provenance=provenance, segment_column=by
    )
    return evidence, read_findings


def _strategies(
    data: PreparedData, default: TrainConfig
) -> Iterator[tuple[str, UncalibratedFit, CalibratedFit, float]]:
    """Yield each model, with the time that it would have taken alone."""

    def timed_fit(config: TrainConfig) -> tuple[UncalibratedFit, float]:
        start = perf_counter()
        return fit(data, config), perf_counter() - start

    def entry(
        name: str, config: TrainConfig, fitted: UncalibratedFit, fitting: float
    ) -> tuple[str, UncalibratedFit, CalibratedFit, float]:
        start = perf_counter()
        return (
            name,
            fitted,
            calibrate_and_choose_threshold(data, fitted, config),
            fitting + perf_counter() - start,
        )

    # Each strategy that aims at true probabilities follows the level if the default does.
    # Otherwise that gain would be credited to under-sampling.
    plain = replace(
        default, sampling="none", negatives_per_positive=None, n_bags=1, calibration="none"
    )
    balanced = replace(plain, sampling="uniform", negatives_per_positive=1)
    bagged = replace(balanced, n_bags=default.n_bags)
    yield entry("all rows", plain, *timed_fit(plain))
    single, seconds = timed_fit(balanced)
    yield entry(
        "under-sampled", replace(balanced, follows_level=False), _uncorrected(single), seconds
    )
    bags, seconds = timed_fit(bagged)
    yield entry("under-bagged", replace(bagged, follows_level=False), _uncorrected(bags), seconds)
    yield entry("corrected", bagged, bags, seconds)
    method = "auto" if default.calibration == "none" else default.calibration
    yield entry("calibrated", replace(bagged, calibration=method), bags, seconds)
    yield entry("default", default, *timed_fit(default))
    yield entry("constant", plain, _constant(data, bags), 0.0)


def _uncorrected(fitted: UncalibratedFit) -> UncalibratedFit:
    """Undo the correction for uniform sampling."""
    return fitted.rescaled(1.0, -float(np.log(fitted.keep_rate)))


def _constant(data: PreparedData, fitted: UncalibratedFit) -> UncalibratedFit:
    sample = data.uniform_sample
    rate = np.average(sample.targets.event, weights=sample.weights() * sample.rows_represented())
    bag = FittedBag(BagModel(float(logit(rate))), ())
    return replace(fitted, by_fold=dict.fromkeys(fitted.by_fold, bag), final=[bag])
