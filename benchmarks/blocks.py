"""Measure retraining, figures and monitoring while a model's blocks hide outcomes.

    python -m benchmarks.blocks [--runs 120] [--seed 1] [--learner NAME] [--only PART]

Retraining uses the payments of RARECAST_DATA, and the rest use synthetic cases.
"""

import argparse
import warnings

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score

import rarecast
from benchmarks.acting import ROLES, as_of, cases, with_blocks
from benchmarks.late_labels import payments_table

CUT, AUDIT, ROUND_DAYS = 0.3, 0.05, 40
WAYS = {
    "no blocks": {"ignore": ["blocked", "logged", "audited"]},
    "logged": {"blocked": "blocked", "logged": "logged", "ignore": "audited"},
    "left out": {"blocked": "blocked", "ignore": ["logged", "audited"]},
}
COSTS = "cost_fp=10,cost_fn=amount"


def retraining(way, seed, learner):
    """Return the average precision of each of four retrained models, over its next 40 days."""
    table = payments_table()
    index = (table["at"] - table["at"].min()).dt.total_days() // ROUND_DAYS
    first, *later = (
        table.filter(index < 6)
        .with_columns(index=index.filter(index < 6))
        .partition_by("index", include_key=False)
    )
    known, precisions = with_blocks(first, np.zeros(len(first)), CUT).drop("reported"), []
    options = {"time": "at", "entities": ["card", "merchant"], "learner": learner}
    for rows in later:
        model = rarecast.train(
            known, "fraud", test_size=0, random_state=seed, **options, **WAYS[way]
        )
        probability = model.predict_proba(rows, history=known)[:, 1]
        precisions.append(average_precision_score(rows["fraud"], probability))
        cut = np.inf if way == "no blocks" else CUT
        known = pl.concat([known, with_blocks(rows, probability, cut).drop("reported")])
    return precisions[1:]


def in_use(seed, threshold, rows, days, audit):
    """Return a model, and the next cases as its blocks and the delays leave them."""
    past = as_of(cases(seed, 60_000, 240), 240)
    past = with_blocks(past, np.zeros(len(past)), CUT).drop("truth")
    options = {"time": "day", "learner": "logistic", "threshold": threshold, "n_jobs": 1}
    model = rarecast.train(past, "fraud", **options, **ROLES)
    later = as_of(cases(seed, rows, days, start=240), 240 + days)
    return model, with_blocks(later, model.predict_proba(later)[:, 1], CUT, audit, seed)


def audits(seeds):
    """Return, for each run, whether the intervals covered the true precision and saving."""
    fresh, runs = cases(10**6, 500_000, 1), []
    truth, missed = fresh["truth"].to_numpy(), fresh["amount"].to_numpy()
    for seed in seeds:
        model, table = in_use(seed, COSTS, 60_000, 240, AUDIT)
        report, flagged = model.evaluate(table), model.predict(fresh) == 1
        saving = np.mean(flagged * (truth * missed - (1 - truth) * 10))
        metrics = {row["metric"]: row for row in report.metrics.iter_rows(named=True)}
        cases_counted = sum(metrics[count]["estimate"] for count in ("tp", "fp", "fn", "tn"))
        true = {"precision": truth[flagged].mean(), "money_saved": saving * cases_counted}
        covered = {m: metrics[m]["lower"] <= true[m] <= metrics[m]["upper"] for m in true}
        runs.append({"audited rows": table["audited"].sum(), **covered})
    return pl.DataFrame(runs)


def monitoring(seeds):
    """Return, for each steady year, whether `monitor` warned: without an audit, and with one."""
    runs = []
    for seed in seeds:
        rule, warned = ("min_precision=0.25", "min_recall=0.6", COSTS)[seed % 3], {}
        for name, audit in (("no audit", 0), ("audit", AUDIT)):
            model, table = in_use(seed, rule, 60_000, 360, audit)
            findings = model.monitor(table, every=30, n_jobs=1).findings
            warned[name] = any(finding.level == "warning" for finding in findings)
        runs.append(warned)
    return pl.DataFrame(runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=120)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--learner", default="auto", help="for retraining")
    parser.add_argument("--only", choices=["retraining", "audits", "monitoring"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", rarecast.DataWarning)
    seeds = range(arguments.seed * arguments.runs, (arguments.seed + 1) * arguments.runs)
    for way in WAYS if arguments.only in (None, "retraining") else ():
        by_round = np.mean([retraining(way, seed, arguments.learner) for seed in seeds[:3]], axis=0)
        print(f"{way:10} average precision {by_round.mean():.3f}, by round {by_round.round(3)}")
    for measure in (audits, monitoring):
        if arguments.only in (None, measure.__name__):
            print(measure.__name__, measure(seeds).mean().row(0, named=True))


if __name__ == "__main__":
    main()
