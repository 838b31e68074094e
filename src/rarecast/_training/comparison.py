"""Does under-sampling help on this table? The textbook recipes, side by side on one split."""

from collections.abc import Iterator
from dataclasses import replace
from time import perf_counter

import numpy as np
from msgspec import structs

from rarecast._core.errors import UsageError
from rarecast._core.findings import Finding, bearing_on, warn_of
from rarecast._core.odds import logit
from rarecast._evaluation.classification import evaluate_scored
from rarecast._evaluation.evidence import Evidence
from rarecast._evaluation.monitoring import promise_findings
from rarecast._metrics.scored import Scored
from rarecast._scoring.ensemble import Bag
from rarecast._tables.table import Table
from rarecast._training.assessment import find_roles, score_labelled
from rarecast._training.fitting import Finished, Fitted, finish, fit
from rarecast._training.member import Member
from rarecast._training.origin import describe_recipe, describe_study
from rarecast._training.settings import Recipe
from rarecast._training.study import Study
from rarecast._training.trained import Record, Trained
from rarecast._training.training import score_test_rows, sketch_events


def compare_recipes(study: Study, recipe: Recipe, test: Table | None) -> Evidence:
    """Fit every recipe, give each its own threshold under the rule, and judge them together."""
    if test is None and not study.split.has_test:
        raise UsageError("compare needs rows to test on. Give test_size above 0, or a test table.")
    scored, thresholds, seconds = {}, {}, {}
    on_test: list[Finding] = []
    record, fallback_rules = Record(events=sketch_events(study)), {}
    findings, about_default = list(study.findings), {}
    for name, fitted, finished, taken in _recipes(study, recipe):
        model, source = finished.model, study.source
        if test is None:
            log_odds = score_test_rows(study, model)
        else:
            trained = Trained(model, roles=source.reader.roles, record=record)
            roles = find_roles(trained, test)
            rows, on_test = score_labelled(trained, test, roles, recipe.rule, source.runner)
            log_odds = rows.log_odds
            warn_of(rows.surprises.reading if name == "default" else (), depth=2)
        scored[name] = log_odds.with_score(model.calibration.apply(log_odds.score))
        thresholds[name], seconds[name] = model.decision.threshold, taken
        if model.decision.fallback_rule:
            fallback_rules[name] = model.decision.fallback_rule
        if name == "default":
            on_test += promise_findings(model.decision, scored[name], "test")
            findings += [*finished.findings, *on_test]
            about_default = describe_recipe(study, fitted, model)
    first: Scored = next(iter(scored.values()))
    evidence = evaluate_scored(
        scored,
        thresholds=thresholds,
        classes=study.source.reader.classes,
        threshold_rule=str(recipe.rule),
        costs=recipe.rule.costs,
        subject="own report",
        basis="test",
        random_state=study.split.seed,
        paired=first.count is None,
    )
    # The uncorrected recipes and the constant are here to be faulted, so their faults are no news.
    findings += bearing_on("default", scored, evidence.findings)
    origin = describe_study(study, 0 if test else first.rows)
    origin |= {"test": f"{test.name}: {first.rows:,} rows"} if test else {}
    origin |= {f"default_{key}": text for key, text in about_default.items()}
    return structs.replace(
        evidence,
        findings=tuple(findings),
        fallback_rules=fallback_rules,
        fit_seconds=seconds,
        origin=origin,
    )


def _recipes(study: Study, default: Recipe) -> Iterator[tuple[str, Fitted, Finished, float]]:
    """Yield each model, with the time that it would have taken alone."""

    def timed_fit(recipe: Recipe) -> tuple[Fitted, float]:
        start = perf_counter()
        return fit(study, recipe), perf_counter() - start

    def entry(
        name: str, recipe: Recipe, fitted: Fitted, fitting: float
    ) -> tuple[str, Fitted, Finished, float]:
        start = perf_counter()
        return name, fitted, finish(study, fitted, recipe), fitting + perf_counter() - start

    plain = Recipe(default.learners, default.rule, "none", n_bags=1, calibration="none")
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
    yield entry("constant", plain, _constant(study, bags), 0.0)


def _uncorrected(fitted: Fitted) -> Fitted:
    """Put back what uniform sampling added to the log-odds."""
    return fitted.rescaled(1.0, -float(np.log(fitted.keep_rate)))


def _constant(study: Study, fitted: Fitted) -> Fitted:
    survey = study.survey
    rate = np.average(survey.outcomes.event, weights=survey.weights() * survey.rows_each())
    member = Member(Bag(float(logit(rate))), ())
    return replace(fitted, by_fold=dict.fromkeys(fitted.by_fold, member), final=[member])
