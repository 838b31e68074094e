"""Measure what `label_time` gives while a quarter of the events are still to be reported.

    python -m benchmarks.late_labels [--runs 300] [--seed 1] [--only synthetic|payments]

The synthetic runs hold the mean probability, and the intervals of a saved model's figures, against
the truth. The payments of RARECAST_DATA hold it against fixed delays, over the next 60 days.
"""

import argparse
import os
import warnings
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score, log_loss

import rarecast
from benchmarks.acting import as_of, cases
from benchmarks.verdicts_monitoring import true_roc_auc

ROWS, DAYS = 30_000, 120
METRICS = ("event_rate", "precision", "recall", "roc_auc", "log_loss")


def true_figures(model, fresh):
    probability, truth = model.predict_proba(fresh)[:, 1], fresh["truth"].to_numpy()
    flagged = probability >= model.threshold
    losses = -truth * np.log(probability) - (1 - truth) * np.log1p(-probability)
    values = truth.mean(), truth[flagged].mean(), truth @ flagged / truth.sum()
    figures = (*values, true_roc_auc(probability, truth), losses.mean())
    return dict(zip(METRICS, figures, strict=True)), probability.mean() / truth.mean()


def covered(report, truth):
    rows = report.metrics.filter(pl.col("metric").is_in(METRICS)).iter_rows(named=True)
    return {row["metric"]: row["lower"] <= truth[row["metric"]] <= row["upper"] for row in rows}


def synthetic(seeds, learner="logistic"):
    """Return a row for each run: the unreported share, the level, and which intervals covered."""
    fresh, runs = cases(10**6, 300_000, DAYS), []
    options = {"time": "day", "label_time": "reported", "threshold": 0.2, "n_jobs": 1}
    for seed in seeds:
        final, later = (cases(seed, ROWS, DAYS, start) for start in (0, DAYS))
        table = as_of(final, DAYS).drop("truth")
        model = rarecast.train(table, "fraud", learner=learner, refit=False, **options)
        truth, level = true_figures(model, fresh)
        evaluated = covered(model.evaluate(as_of(later, 2 * DAYS)), truth)
        own = {f"own {name}": is_in for name, is_in in covered(model.report, truth).items()}
        unreported = 1 - table["fraud"].sum() / final["fraud"].sum()
        runs.append({"unreported": unreported, "level": level, **evaluated, **own})
    return pl.DataFrame(runs)


def payments_table():
    path = Path(os.environ["RARECAST_DATA"]) / "payments" / "payments.parquet"
    return pl.read_parquet(path).drop("payment_id", "kind")


def payments(day, entities):
    """Yield each way of allowing for the delay, with its figures over the next 60 days."""
    table = payments_table()
    today = table["at"].dt.truncate("1d").min() + timedelta(days=day)
    known = as_of(table, today, "at")
    later = table.filter(pl.col("at").is_between(today, today + timedelta(days=60), closed="left"))
    ways = {
        f"{days} days": {"label_delay": f"{days}d", "ignore": "reported"} for days in (7, 30, 60)
    }
    for name, options in {"label_time": {"label_time": "reported"}, **ways}.items():
        try:
            model = rarecast.train(known, "fraud", time="at", entities=entities, **options)
        except rarecast.DataError as error:
            yield name, f"refused: {error.code or error}"
            continue
        # A fixed delay cannot tell which labels have come, so it sees those known at the end.
        history = as_of(table, later["at"].max() + timedelta(seconds=1), "at") if entities else None
        rows = later.drop("fraud", "reported")
        probability = model.predict_proba(rows, history=history)[:, 1]
        yield (
            name,
            (
                f"log loss {log_loss(later['fraud'], probability):.4f}, average precision "
                f"{average_precision_score(later['fraud'], probability):.3f}, mean over rate "
                f"{probability.mean() / later['fraud'].mean():.2f}"
            ),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--learner", default="logistic")
    parser.add_argument("--only", choices=["synthetic", "payments"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", rarecast.DataWarning)
    if arguments.only != "payments":
        first = arguments.seed * arguments.runs
        runs = synthetic(range(first, first + arguments.runs), arguments.learner)
        for name, mean in runs.mean().row(0, named=True).items():
            print(f"{name:16}{mean:7.1%}")
        print(f"The level's standard deviation is {runs['level'].std():.1%}.")
    for entities in ([], ["card", "merchant"]) if arguments.only != "synthetic" else ():
        for day in (100, 180):
            print(f"Day {day}, with {' and '.join(entities) or 'no'} entities")
            for name, figures in payments(day, entities):
                print(f"  {name:12}{figures}", flush=True)


if __name__ == "__main__":
    main()
