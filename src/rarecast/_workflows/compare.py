"""Does under-sampling help on this table? The textbook recipes, side by side on one split."""

from collections.abc import Iterator
from dataclasses import replace
from time import perf_counter

import numpy as np
from msgspec import structs

from rarecast._core.errors import UsageError
from rarecast._core.finding import Finding, bearing_on, warn_of
from rarecast._core.odds import logit
from rarecast._dataset.prepare import PreparedData
from rarecast._evaluation.classification import evaluate_scored
from rarecast._evaluation.monitoring import promise_findings
from rarecast._evaluation.results import Evidence
from rarecast._metrics.scores import Scored
from rarecast._model.artifact import Artifact, TrainingRecord
from rarecast._model.ensemble import BagModel
from rarecast._tables.table import Table
from rarecast._training.config import TrainConfig
from rarecast._training.fitting import Finished, Fitted, finish, fit
from rarecast._training.member import FittedBag
from rarecast._training.origin import describe_recipe, describe_study
from rarecast._workflows.labelled import find_roles, score_labelled
from rarecast._workflows.train import score_test_rows, sketch_events


def compare_recipes(data: PreparedData, config: TrainConfig, test: Table | None) -> Evidence:
    """Fit every recipe, give each its own threshold under the rule, and judge them together."""
    if test is None and not data.split.has_test:
        raise UsageError("compare needs rows to test on. Give test_size above 0, or a test table.")
    scored, thresholds, seconds = {}, {}, {}
    on_test: list[Finding] = []
    record, fallback_rules = TrainingRecord(events=sketch_events(data)), {}
    findings, about_default = list(data.findings), {}
    for name, fitted, finished, taken in _recipes(data, config):
        model, source = finished.model, data.source
        if test is None:
            log_odds = score_test_rows(data, model)
        else:
            artifact = Artifact(model, roles=source.reader.roles, record=record)
            roles = find_roles(artifact, test)
            rows, on_test = score_labelled(artifact, test, roles, config.rule, source.runner)
            log_odds = rows.log_odds
            warn_of(rows.issues.reading if name == "default" else (), depth=2)
        scored[name] = log_odds.with_score(model.calibration.apply(log_odds.score))
        thresholds[name], seconds[name] = model.decision.threshold, taken
        if model.decision.fallback_rule:
            fallback_rules[name] = model.decision.fallback_rule
        if name == "default":
            on_test += promise_findings(model.decision, scored[name], "test")
            findings += [*finished.findings, *on_test]
            about_default = describe_recipe(data, fitted, model)
    first: Scored = next(iter(scored.values()))
    evidence = evaluate_scored(
        scored,
        thresholds=thresholds,
        classes=data.source.reader.classes,
        threshold_rule=str(config.rule),
        costs=config.rule.costs,
        subject="own report",
        basis="test",
        random_state=data.split.seed,
        paired=first.count is None,
    )
    # The uncorrected recipes and the constant are here to be faulted, so their faults are no news.
    findings += bearing_on("default", scored, evidence.findings)
    origin = describe_study(data, 0 if test else first.rows)
    origin |= {"test": f"{test.name}: {first.rows:,} rows"} if test else {}
    origin |= {f"default_{key}": text for key, text in about_default.items()}
    return structs.replace(
        evidence,
        findings=tuple(findings),
        fallback_rules=fallback_rules,
        fit_seconds=seconds,
        origin=origin,
    )


def _recipes(
    data: PreparedData, default: TrainConfig
) -> Iterator[tuple[str, Fitted, Finished, float]]:
    """Yield each model, with the time that it would have taken alone."""

    def timed_fit(config: TrainConfig) -> tuple[Fitted, float]:
        start = perf_counter()
        return fit(data, config), perf_counter() - start

    def entry(
        name: str, config: TrainConfig, fitted: Fitted, fitting: float
    ) -> tuple[str, Fitted, Finished, float]:
        start = perf_counter()
        return name, fitted, finish(data, fitted, config), fitting + perf_counter() - start

    plain = TrainConfig(default.learners, default.rule, "none", n_bags=1, calibration="none")
    balanced = replace(plain, sampling="uniform", negatives_per_positive=1)
    bagged = replace(balanced, n_bags=default.n_bags)
    yield entry("all rows", plain, *timed_fit(plain))
    single, seconds = timed_fit(balanced)
    yield entry("under-sampled", balanced, _uncorrected(single), seconds)
    bags, seconds = timed_fit(bagged)
    yield entry("under-bagged", bagged, _uncorrected(bags), seconds)
    yield entry("corrected", bagged, bags, seconds)
    method = "auto" if default.calibration == "none" else default.calibration
    yield entry("calibrated", replace(bagged, calibration=method), bags, seconds)
    yield entry("default", default, *timed_fit(default))
    yield entry("constant", plain, _constant(data, bags), 0.0)


def _uncorrected(fitted: Fitted) -> Fitted:
    """Put back what uniform sampling added to the log-odds."""
    return fitted.rescaled(1.0, -float(np.log(fitted.keep_rate)))


def _constant(data: PreparedData, fitted: Fitted) -> Fitted:
    survey = data.survey
    rate = np.average(survey.targets.event, weights=survey.weights() * survey.rows_each())
    member = FittedBag(BagModel(float(logit(rate))), ())
    return replace(fitted, by_fold=dict.fromkeys(fitted.by_fold, member), final=[member])
