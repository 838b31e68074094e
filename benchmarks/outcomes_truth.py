"""Rates, risks, intervals and floors against a known truth, on synthetic tables.

    python benchmarks/outcomes_truth.py [--runs 50] [--jobs 2] [--rows 20000] [DESIGN]

exposure        counts, where risky policies are cancelled sooner
bent            the same, overdispersed, and growing with the exposure to the power 0.6
duration        failures, where censoring follows the risk and sales compete
exposure-noise  counts that no column predicts; the exposure alone gives an AUC of about 0.69
duration-noise  failures that no column predicts, though one predicts the censoring

A model's true figures come from the true risks of fresh rows. Its own report's 95% intervals are
held against them, and so are those of `evaluate` on a new table. A floor has 90% confidence. The
designs of noise get a third of the runs. Each ± is a standard error.
"""

import argparse
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from quality import show
from sklearn.metrics import roc_auc_score

import rarecast

sys.path.append(str(Path(__file__).parents[1]))
from tests.times_at_risk import FOLLOW_UP, claims, machines

DESIGNS = {
    "exposure": (claims, {}),
    "bent": (claims, {"power": 0.6, "spread": 1.0}),
    "duration": (machines, {}),
    "exposure-noise": (claims, {"signal": 0}),
    "duration-noise": (machines, {"signal": 0}),
}
COVERED = ("event_rate", "roc_auc", "recall", "precision", "expected_over_observed")
FLOORS = (("recall", 0.8), ("recall", 0.4), ("precision", 0.12), ("precision", 0.16))
FRESH_ROWS = 100_000


def chance_of_any(expected, spread):
    """Return the chance of a count above 0: Poisson, or with a spread, negative binomial."""
    return -np.expm1(-np.log1p(spread * expected) / spread if spread else -expected)


def at_threshold(risk, flagged):
    caught = risk @ flagged
    return {"recall": caught / risk.sum(), "precision": caught / max(flagged.sum(), 1)}


def true_auc(risk, score):
    """Count each row as an event and as a non-event, by its chance of each."""
    event = np.repeat([1, 0], len(risk))
    return roc_auc_score(event, np.tile(score, 2), sample_weight=np.append(risk, 1 - risk))


def intervals_of(report):
    rows = report.metrics.select("metric", "estimate", "lower", "upper").iter_rows()
    return {name: values for name, *values in rows}


def floor_holds(model, name, floor, risk, probability):
    """Return None if no promise is made."""
    try:
        threshold = model.retune(threshold=f"min_{name}={floor}").threshold
    except rarecast.DataError:
        return None
    return at_threshold(risk, probability >= threshold)[name] >= floor


def run(design, rows, seed):
    """Train one model, and return its true figures, its reports' figures and its floors."""
    warnings.simplefilter("ignore", rarecast.DataWarning)
    make, settings = DESIGNS[design]
    draw = partial(make, **settings)
    target, options = ("claims", {"exposure": "years"}) if make is claims else ("status", FOLLOW_UP)
    table, new = (draw(rows, [seed, part])[0] for part in (0, 1))
    model = rarecast.train(table, target, random_state=seed, n_jobs=1, **options)
    fresh, risk = draw(FRESH_ROWS, [seed, 2])
    scores, true = model.predict_table(fresh, n_jobs=1, allow="out-of-range"), {}
    probability = scores["probability"].to_numpy()
    if make is claims:
        years, rate, predicted = fresh["years"].to_numpy(), risk, scores["rate"].to_numpy()
        risk = chance_of_any(rate * years, settings.get("spread", 0))
        true["rate"] = predicted.mean() / rate.mean()
        true["expected_over_observed"] = (predicted @ years) / (rate @ years)
    true |= {"risk": probability.mean() / risk.mean(), "event_rate": risk.mean()}
    true |= {"roc_auc": true_auc(risk, probability)}
    true |= at_threshold(risk, probability >= model.threshold)
    evaluated = model.evaluate(new, n_jobs=1, allow="out-of-range")
    return {
        "true": true,
        "own report": intervals_of(model.report),
        "evaluate": intervals_of(evaluated),
        "floors": {floor: floor_holds(model, *floor, risk, probability) for floor in FLOORS},
    }


def mean(values, form=".3f"):
    error = np.std(values, ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan
    return f"{np.mean(values):{form}} ± {error:{form}}"


def heading(*header):
    print()
    show(*header)
    show(*["---"] * len(header))


def show_levels(results):
    levels = [f"{name} / true" for name in ("mean rate", "expected events", "mean risk")]
    heading("design", "runs", *levels, "reported AUC", "true AUC")
    for design, runs in results.items():
        *ratios, auc = (
            mean([each["true"][name] for each in runs]) if name in runs[0]["true"] else ""
            for name in ("rate", "expected_over_observed", "risk", "roc_auc")
        )
        reported = mean([each["own report"]["roc_auc"][0] for each in runs])
        show(design, str(len(runs)), *ratios, reported, auc)


def show_coverage(results):
    """Count an interval that is missing as one that does not cover."""
    heading("design", "metric", "report", "covered", "estimate / true")
    for design, runs in results.items():
        names = ["roc_auc"] if design.endswith("noise") else COVERED
        for name in (name for name in names if name in runs[0]["true"]):
            true = np.array([each["true"][name] for each in runs])
            for report in ("own report", "evaluate"):
                estimate, lower, upper = np.array([each[report][name] for each in runs], float).T
                covered = (lower <= true) & (true <= upper)
                show(design, f"`{name}`", report, mean(covered, ".1%"), mean(estimate / true))


def show_floors(results):
    heading("design", "rule", "promise made", "promise missed")
    for design, runs in results.items():
        for name, floor in () if design.endswith("noise") else FLOORS:
            held = [each["floors"][name, floor] for each in runs]
            made = np.mean([each is not None for each in held])
            missed = mean([each is not None and not each for each in held], ".1%")
            show(design, f"`min_{name}={floor}`", f"{made:.0%}", missed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=list(DESIGNS))
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--jobs", type=int, default=2, help="processes")
    parser.add_argument("--rows", type=int, default=20_000)
    options = parser.parse_args()
    if unknown := set(options.designs) - DESIGNS.keys():
        parser.error(f"no such design: {', '.join(sorted(unknown))}")
    results = {}
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        for design in options.designs:
            runs = -(-options.runs // 3) if design.endswith("noise") else options.runs
            results[design] = list(pool.map(partial(run, design, options.rows), range(runs)))
    show_levels(results)
    show_coverage(results)
    show_floors(results)


if __name__ == "__main__":
    main()
