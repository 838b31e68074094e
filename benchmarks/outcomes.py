"""Counts with exposure and censored times on real tables, beside the peers' recorded figures.

    RARECAST_DATA=... python benchmarks/outcomes.py [--seed N] [--rows N] [TABLE ...]

Each row is scored by the one of three models that was not trained on it, and the figures are over
all rows. Exits with 1 if a target is missed: a deviance of at most 0.998 of the peer's in the
geometric mean and 1.005 on each table, expected over observed within 3% of 1, a concordance no
lower than the peer's, and a mean risk within 10% of its.
"""

import argparse
import json
import os
import warnings
from pathlib import Path
from time import process_time

import numpy as np
import polars as pl
from quality import show
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import KFold

import rarecast

CAUSES = {"life_policy_death": {"pos_label": "death", "competing": ["surrender", "other"]}}


def load(folder, entry):
    """Return the table, its target and its options. The target is the cause, if several compete."""
    table = pl.read_csv(folder / entry["file"], infer_schema_length=None)
    target = entry.get("cause_column", entry["target"])
    table = table.drop({*entry["drop"], entry["target"]} - {target})
    if entry["task"] == "exposure":
        return table, target, {"exposure": entry["exposure_column"]}
    options = {"duration": entry["duration_column"], "horizon": entry["horizon"]}
    return table, target, options | CAUSES.get(entry["name"], {"pos_label": 1})


def held_out(table, target, options, seed):
    """Return every row's scores, in the table's order, and the CPU time."""
    start, parts = process_time(), []
    for fit, rest in KFold(3, shuffle=True, random_state=0).split(np.arange(table.height)):
        model = rarecast.train(table[fit], target, random_state=seed, n_jobs=1, **options)
        parts.append(model.predict_table(table[rest], n_jobs=1).with_columns(row=rest))
    return pl.concat(parts).sort("row"), f"{process_time() - start:.1f}"


def concordance(duration, event, risk, horizon):
    """Return how often an event within the horizon outscores a row that outlasts it."""
    won = pairs = 0
    for row in np.flatnonzero(event & (duration <= horizon)):
        others = risk[duration > duration[row]]
        won += np.sum(others < risk[row]) + np.sum(others == risk[row]) / 2
        pairs += len(others)
    return won / pairs


def heading(*header):
    print()
    show(*header)
    show(*["---"] * len(header))


def with_exposure(tables, recorded, seed):
    """Show the figures of counts, and yield the targets that are missed."""
    peers = ("poisson_lightgbm", "prototype")
    heading("table", "deviance", *peers, "expected / observed", "mean / rate", "CPU s")
    ratios = []
    for name, (table, target, options) in tables.items():
        scores, seconds = held_out(table, target, options, seed)
        counts = table[target].to_numpy()
        expected = (scores["rate"] * table[options["exposure"]]).to_numpy()
        deviance, level = mean_poisson_deviance(counts, expected), expected.sum() / counts.sum()
        ratios.append([deviance / recorded[name][peer]["deviance"] for peer in peers])
        of_any = scores["probability"].mean() / np.mean(counts > 0)
        show(name, f"{deviance:.6f}", *(f"{r:.4f}" for r in ratios[-1]), level, of_any, seconds)
        if not ratios[-1][0] <= 1.005:
            yield f"the deviance on {name}"
        if not abs(level - 1) <= 0.03:
            yield f"expected over observed on {name}"
    means = np.exp(np.log(ratios).mean(axis=0))
    show("geometric mean", "", *(f"{mean:.4f}" for mean in means), "", "", "")
    if not means[0] <= 0.998:
        yield "the geometric mean of the deviance"


def with_duration(tables, recorded, seed):
    """Show the figures of risks, and yield the targets that are missed."""
    heading("table", "concordance", "hazard_lightgbm", "mean risk", "over the peer's", "CPU s")
    for name, (table, target, options) in tables.items():
        scores, seconds = held_out(table, target, options, seed)
        risk, peer = scores["probability"].to_numpy(), recorded[name]["hazard_lightgbm"]
        event = (table[target] == options["pos_label"]).to_numpy()
        ours = concordance(table[options["duration"]].to_numpy(), event, risk, options["horizon"])
        level = risk.mean() / peer["mean_risk"]
        figures = (f"{figure:.4f}" for figure in (ours, peer["concordance"], risk.mean()))
        show(name, *figures, level, seconds)
        if not ours >= peer["concordance"]:
            yield f"the concordance on {name}"
        if not abs(level - 1) <= 0.1:
            yield f"the mean risk on {name}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rows", type=int, help="a sample for a quick try, which judges nothing")
    options = parser.parse_args()
    warnings.simplefilter("ignore", rarecast.DataWarning)
    folder = Path(os.environ["RARECAST_DATA"]) / "outcomes"
    recorded = json.loads((folder / "peers.json").read_text())
    entries = {entry["name"]: entry for entry in json.loads((folder / "index.json").read_text())}
    if unknown := set(options.tables) - entries.keys():
        parser.error(f"no such table: {', '.join(sorted(unknown))}")

    missed = []
    for task, measure in (("exposure", with_exposure), ("survival", with_duration)):
        tables = {}
        for name in options.tables or entries:
            if entries[name]["task"] == task:
                table, *rest = load(folder, entries[name])
                if options.rows:
                    table = table.sample(min(options.rows, table.height), seed=0)
                tables[name] = table, *rest
        missed += measure(tables, recorded, options.seed) if tables else []
    if missed and not options.rows:
        raise SystemExit(f"\nMissed: {'; '.join(missed)}.")


if __name__ == "__main__":
    main()
