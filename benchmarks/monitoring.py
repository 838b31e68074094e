"""Monitoring on synthetic years: false alarms, coverage of expected figures, and placed changes.

    python -m benchmarks.monitoring [--runs 100] [--learner auto] [--nannyml PYTHON]

Each run trains a new model. ``--nannyml`` names the Python of an environment that has NannyML.
"""

import argparse
import json
import subprocess
import tempfile
from collections import defaultdict
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

import rarecast
from benchmarks.monitored_tables import EVENTS, Month, later_year, training_table

TABLES = {"2 columns": (2, False), "50 columns": (50, False), "bursts": (5, True)}
CHANGES = {
    "unit": (Month(unit=100), "mend the feed"),
    "event rate": (Month(events=2 * EVENTS), "retune"),
    "ranking": (Month(auc=0.7), "train again"),
}
FIGURES = ("tp", "fp", "fn", "tn", "precision", "recall", "cost")
RULE = "cost_fp=1,cost_fn=6"

# Its estimator is fitted on new labelled rows, as many as the model was trained on.
NANNYML = """
import json, sys, nannyml, pandas
reference, analysis = (pandas.read_parquet(path) for path in sys.argv[1:])
rows = []
for run, own in analysis.groupby("run"):
    estimator = nannyml.CBPE(
        y_pred_proba="probability", y_pred="flagged", y_true="fraud", timestamp_column_name="day",
        metrics=["precision", "recall"], chunk_period="M", problem_type="classification_binary",
    ).fit(reference[reference.run == run].reset_index(drop=True))
    found = estimator.estimate(own.reset_index(drop=True)).filter(period="analysis").to_df()
    for metric in ("precision", "recall"):
        rows += [
            (metric, r["value"], r["sampling_error"], r["realized"])
            for _, r in found[metric].iterrows()
        ]
print(json.dumps(rows))
"""


def trained(seed, columns, bursts, learner):
    table = training_table(seed, columns, bursts)
    roles = {"groups": "card"} if bursts else {"ignore": "card"}
    options = {"learner": learner, "threshold": RULE, "random_state": seed, "n_jobs": 1}
    return rarecast.train(table, "fraud", time="day", progress=False, **roles, **options)


def warns_when_steady(model, seed, columns, bursts):
    report = model.monitor(later_year(seed, columns, [Month()] * 12, bursts), n_jobs=1)
    return [finding.code for finding in report.findings if finding.level == "warning"]


def shifted_year(seed, columns, bursts):
    """Let the inputs drift by up to a standard deviation, up or down. The relation stays."""
    shifts = np.linspace(0, 1, 12) * (-1) ** seed
    return later_year(seed, columns, [Month(shift=shift) for shift in shifts], bursts)


def expected_beside_observed(model, year):
    """Return the figures that the labels gave, and those expected without them."""
    expected = model.monitor(year.drop("fraud"), n_jobs=1).periods
    observed = model.monitor(year, n_jobs=1).periods.filter(basis="observed")
    both = expected.join(
        observed.select("period", "metric", truth="estimate"), ["period", "metric"]
    )
    both = both.filter(pl.col("metric").is_in(FIGURES)).drop_nulls("truth")
    return both.with_columns(covered=pl.col("truth").is_between("lower", "upper"))


def is_placed(model, seed, columns, bursts, change):
    """Say whether the most urgent change has the right period and the right remedy."""
    month, remedy = CHANGES[change]
    first = seed % 12
    year = later_year(seed, columns, [Month()] * first + [month] * (12 - first), bursts)
    found = model.monitor(year, n_jobs=1).to_dict()["changes"]
    wanted = datetime(2025, first + 1, 1).isoformat(), remedy, True
    return bool(found) and (found[0]["period"], found[0]["remedy"], found[0]["ongoing"]) == wanted


def scored(model, table, run):
    probability = model.predict_proba(table, n_jobs=1)[:, 1]
    columns = {"probability": probability, "flagged": (probability >= model.threshold).astype(int)}
    table = table.select(pl.col("day").cast(pl.Datetime), pl.col("fraud").cast(int), run=run)
    return table.with_columns(**columns).sort("day")


def nannyml_figures(python, references, years):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("reference.parquet", "analysis.parquet")]
        for path, tables in zip(paths, (references, years), strict=True):
            pl.concat(tables).write_parquet(path)
        environment = {"NML_DISABLE_USAGE_LOGGING": "1", "HOME": folder}
        command = [python, "-W", "ignore", "-c", NANNYML, *paths]
        printed = subprocess.check_output(command, env=environment, cwd=folder)
    found = pl.DataFrame(
        json.loads(printed), ["metric", "estimate", "error", "truth"], orient="row"
    )
    miss = (pl.col("estimate") - pl.col("truth")).abs()
    return (
        found.fill_nan(None)
        .group_by("metric", maintain_order=True)
        .agg(
            mean_error=miss.mean(),
            covered_at_95=(miss <= 1.96 * pl.col("error")).mean(),
            covered_by_its_band=(miss <= 3 * pl.col("error")).mean(),
        )
    )


def measure(name, seeds, learner, nannyml):
    columns, bursts = TABLES[name]
    alarms, figures, placed, references, years = [], [], defaultdict(list), [], []
    for seed in seeds:
        model, year = trained(seed, columns, bursts, learner), shifted_year(seed, columns, bursts)
        alarms.append(warns_when_steady(model, seed, columns, bursts))
        figures.append(expected_beside_observed(model, year))
        for change in CHANGES:
            placed[change].append(is_placed(model, seed, columns, bursts, change))
        if nannyml:
            references.append(scored(model, training_table(seed + 10**6, columns, bursts), seed))
            years.append(scored(model, year, seed))
    print(f"\n{name}, {learner}, {len(seeds)} runs")
    print(
        f"steady years with a warning: {np.mean([bool(a) for a in alarms]):.1%}",
        *filter(None, alarms),
    )
    print("placed, with the right remedy:", {c: f"{np.mean(p):.1%}" for c, p in placed.items()})
    error = (pl.col("estimate") - pl.col("truth")).abs().mean()
    by_metric = pl.concat(figures).group_by("metric", maintain_order=True)
    print(by_metric.agg(mean_error=error, covered=pl.col("covered").mean()))
    if nannyml:
        print("NannyML", nannyml_figures(nannyml, references, years), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--learner", default="auto")
    parser.add_argument("--table", choices=TABLES, action="append")
    parser.add_argument("--nannyml", metavar="PYTHON")
    arguments = parser.parse_args()
    seeds = range(arguments.seed, arguments.seed + arguments.runs)
    for name in arguments.table or TABLES:
        measure(name, seeds, arguments.learner, arguments.nannyml)


if __name__ == "__main__":
    main()
