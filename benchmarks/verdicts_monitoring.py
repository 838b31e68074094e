"""Hold the verdicts and remedies of `monitor` against a known truth.

    python -m benchmarks.verdicts_monitoring [--runs 100] [--seed 0] [--models 6] [--verbose]

Each run monitors four tables of synthetic loans: one with no fault and 300 events, and years with
no fault, one fault and two that overlap. The truth is worked out from the true probabilities, for
each spell of months that have the same faults. A "yes" is false if any spell has a large fault, and
a "no" is false if none has a material one.
"""

import argparse
import warnings
from collections import Counter
from itertools import cycle
from math import log

import numpy as np
import polars as pl
from scipy.special import logit

from benchmarks.monitored_loans import RATE, Fault, loans, trained
from rarecast._assessment.monitored import MonitoredEvidence
from rarecast._findings.monitoring import CHANGES
from rarecast._metrics.logistic import fit_logistic
from rarecast._metrics.tolerances import BASE_RATE, LARGE_AUC_FALL, LARGE_FLOOR_MISS, SLOPE

RULES = ("min_precision=0.3", "min_recall=0.6", "max_fpr=0.05")
FEEDS = ("unit", "empty", "stuck")
# For each kind of fault, the finding that should report it, and its remedy.
RIGHT = dict.fromkeys(FEEDS, ("column-drift", "mend the feed")) | {
    "rate": ("calibration-drift", "retune"),
    "slope": ("calibration-drift", "retune"),
    "decay": ("ranking-decayed", "train again"),
    "floor": ("promise-broken", "retune"),
}
MATERIAL_AUC_FALL = 0.02  # about a tenth of the classes' separation, at a ROC AUC of 0.87


def draw_fault(random, rule, first, last, borderline=False):
    """Draw a clear fault, or one that is only just large."""
    # While the probabilities are true, no mix of cases takes precision far below its floor.
    kind = random.choice([kind for kind in RIGHT if kind != "floor" or rule != RULES[0]])
    sizes = {
        "unit": [100, 0.001],
        "rate": [1.6, 0.62] if borderline else [2, 0.45],
        "slope": [1.55] if borderline else [1.8],
        "decay": [0.6] if borderline else [0.35],
        "floor": [(0.5 if rule == RULES[2] else -0.7) * (0.6 if borderline else 1)],
    }
    columns = {"unit": ["debt", "income"], "empty": ["debt", "income"], "stuck": ["watch_list"]}
    size, column = random.choice(sizes.get(kind, [1])), random.choice(columns.get(kind, [None]))
    return Fault(str(kind), first, last, float(size), column and str(column))


def one_fault(random, rule, borderline):
    first = int(random.integers(12))
    last = 11 if random.random() < 0.6 else int(random.integers(first, 12))
    return [draw_fault(random, rule, first, last, borderline)]


def two_faults(random, rule):
    """Draw two faults with different starts. The earlier lasts into the later, and may recover."""
    first, second = sorted(random.choice(11, 2, replace=False).tolist())
    last = 11 if random.random() < 0.7 else int(random.integers(second, 12))
    while True:
        pair = draw_fault(random, rule, first, last), draw_fault(random, rule, second, 11)
        # Two faults in one quantity are one fault that changes its size.
        if len({f.column or f.kind.replace("slope", "decay") for f in pair}) == 2:
            return pair


def true_roc_auc(score, truth):
    _, rank = np.unique(score, return_inverse=True)
    events, others = np.bincount(rank, truth), np.bincount(rank, 1 - truth)
    return events @ (np.cumsum(others) - others / 2) / (events.sum() * others.sum())


def true_figures(model, table, faults=()):
    """Return each spell's true ROC AUC, errors of calibration, and share of the floor missed."""
    scored = model.predict_table(table, n_jobs=1, allow=["out-of-range", "newly-missing"])
    promise, figures = model._artifact.model.decision.promise, []
    steps = np.unique([0, *(month for fault in faults for month in (fault.first, fault.last + 1))])
    first = steps[np.searchsorted(steps, table["day"].dt.month() - 1, side="right") - 1]
    for spell in scored.with_columns(table["truth"], first=first).partition_by("first"):
        score, truth = logit(spell["probability"].to_numpy()), spell["truth"].to_numpy()
        flagged, ones = spell["prediction"].to_numpy(), np.ones(len(truth))
        [intercept] = fit_logistic(ones[:, None], truth, ones, score)
        _, slope = fit_logistic(np.column_stack([ones, score]), truth, ones)
        caught = truth @ flagged
        miss = {
            "min_precision": 1 - caught / flagged.sum() / promise.value if flagged.any() else None,
            "min_recall": 1 - caught / truth.sum() / promise.value,
            "max_fpr": (1 - truth) @ flagged / (1 - truth).sum() / promise.value - 1,
        }[promise.name]
        errors = abs(intercept), abs(log(max(slope, 0.01)))
        figures.append((spell["first"][0], true_roc_auc(score, truth), *errors, miss))
    return pl.DataFrame(figures, ["first", "roc_auc", "intercept", "slope", "miss"], orient="row")


def true_faults(truth, usual_roc_auc, faults):
    """Say for each question whether some spell has a material fault, and whether a large one."""
    fall, miss = usual_roc_auc - truth["roc_auc"].min(), truth["miss"].max() or 0
    intercept, slope = truth["intercept"].max(), truth["slope"].max()
    is_broken = any(fault.kind in FEEDS for fault in faults)
    return {
        "columns": (is_broken or any(fault.kind == "floor" for fault in faults), is_broken),
        "ranking": (fall > MATERIAL_AUC_FALL, fall >= LARGE_AUC_FALL),
        "calibration": (
            intercept > BASE_RATE.material or slope > SLOPE.material,
            intercept >= BASE_RATE.large or slope >= SLOPE.large,
        ),
        # A spell with no alerts has no precision, so it can keep no promise.
        "promise": (miss > 0, miss >= LARGE_FLOOR_MISS or truth["miss"].has_nulls()),
    }


def is_placed(fault, changes):
    """Say whether a fault is reported from its own month, with its own finding and remedy."""
    wanted = *RIGHT[fault.kind], fault.first, fault.column if fault.kind in FEEDS else None
    return any((CHANGES[c.kind].code, c.remedy, c.first, c.column) == wanted for c in changes)


def has_stray_remedy(faults, changes):
    """Say whether something is to be done about a month in which no fault needed that."""
    wanted = {(RIGHT[fault.kind][1], fault.first) for fault in faults}
    return any(c.remedy != "watch" and (c.remedy, c.first) not in wanted for c in changes)


def takes_effect(fault, truth):
    """Say whether a fault is one. A new mix of cases is one only if it starts a large miss."""
    if fault.kind != "floor":
        return True
    misses = truth.with_columns(pl.col("miss").fill_null(0))
    before = misses.filter(pl.col("first") < fault.first)["miss"].last() or 0
    return before <= 0 and misses.filter(first=fault.first)["miss"].item() >= LARGE_FLOOR_MISS


def cases(seed, rule):
    """Yield a run's tables: the name of the case, its faults, and the table's size."""
    random = np.random.default_rng(seed)
    months = (3, 6, 12)[random.integers(3)]
    yield "no fault, 300 events", [], {"months": months, "rows": round(300 / RATE / months)}
    yield "no fault, a year", [], {}
    borderline = random.random() < 0.5
    yield (
        "one borderline fault" if borderline else "one fault",
        one_fault(random, rule, borderline),
        {},
    )
    yield "two faults", two_faults(random, rule), {}


def outcomes(case, faults, monitored, figures, usual_roc_auc):
    """Yield each measure that one report counts towards, and whether it is a hit."""
    for question, (is_material, is_large) in true_faults(figures, usual_roc_auc, faults).items():
        outcome = monitored.checks[question].outcome
        if outcome != "cannot tell":
            yield f'false among "{outcome}"', is_large if outcome == "yes" else not is_material
        if not faults:
            yield f'{case}: "yes"', outcome == "yes"
            yield f'{case}: "yes" on {question}', outcome == "yes"
    changes = monitored.monitoring.changes
    if faults:
        is_void = not all(takes_effect(fault, figures) for fault in faults)
        yield f"{case}: left out, as a new mix began no miss", is_void
        if is_void:
            return
        yield f"{case}: right period and remedy", all(is_placed(f, changes) for f in faults)
    yield f"{case}: a stray remedy", has_stray_remedy(faults, changes)


def is_wrong(measure, is_hit):
    return (
        not is_hit if "right" in measure else is_hit and ("false" in measure or "stray" in measure)
    )


def sweep(seeds, models, verbose=False):
    """Return each measure's count of hits and of trials."""
    fitted, hits, trials = [], Counter(), Counter()
    for seed, rule in zip(seeds[:models], cycle(RULES)):
        model = trained(seed, rule)
        fitted.append((model, rule, true_figures(model, loans(seed))["roc_auc"].item()))
    for seed, (model, rule, usual_roc_auc) in zip(seeds, cycle(fitted)):
        for index, (case, faults, size) in enumerate(cases(seed, rule)):
            table = loans(10**6 + 4 * seed + index, faults, **size)
            report = model.monitor(table.drop("truth"), every="1mo", n_jobs=1)
            monitored = MonitoredEvidence(report._evidence)
            figures = true_figures(model, table, faults)
            for measure, is_hit in outcomes(case, faults, monitored, figures, usual_roc_auc):
                hits[measure] += bool(is_hit)
                trials[measure] += 1
                if verbose and is_wrong(measure, is_hit):
                    found = [(c.kind, c.first, c.remedy) for c in monitored.monitoring.changes]
                    print(seed, rule, measure, faults, found)
    return {measure: (hits[measure], trials[measure]) for measure in sorted(trials)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--models", type=int, default=6)
    parser.add_argument("--verbose", action="store_true", help="print each wrong result")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    seeds = range(arguments.seed, arguments.seed + arguments.runs)
    results = sweep(seeds, arguments.models, arguments.verbose)
    for measure, (hits, trials) in results.items():
        print(f"{measure:60} {hits / trials:6.1%}  {hits} of {trials}")


if __name__ == "__main__":
    main()
