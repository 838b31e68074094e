"""Log loss with related tables, beside the peers' recorded figures.

    RARECAST_DATA=... python benchmarks/related.py [--earlier] [--seed N] [TABLE ...]

A model is trained on the rows before the time 70% of the way down, with every child as a related
table, and scores the rest. `--earlier` does the same within those 70%, for trying ideas without
looking at the rows that the peers were measured on.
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
from sklearn.metrics import log_loss, roc_auc_score

import rarecast

PEERS = ("parent_only", "aggregates_lightgbm", "prototype")


def load(folder, entry):
    """Return the table in time order, and its `related`."""

    def read(name):
        table = pl.read_csv(folder / name, infer_schema_length=None)
        return table.drop(entry["drop"], strict=False)

    related = {
        child["file"].split(".")[1]: {
            "data": read(child["file"]),
            "on": (entry["key"], child["key"]),
            "time": child["time"],
        }
        for child in entry["children"]
    }
    return read(entry["file"]).sort(entry["time_column"], maintain_order=True), related


def split(table, time):
    is_earlier = table[time] < table[time][table.height * 7 // 10]
    return table.filter(is_earlier), table.filter(~is_earlier)


def measure(entry, earlier, later, related, seed):
    """Return the log loss, ROC AUC, mean over rate, features kept and CPU time."""
    start, target = process_time(), entry["target"]
    model = rarecast.train(
        earlier, target, time=entry["time_column"], related=related, random_state=seed, n_jobs=1
    )
    probability = model.predict_proba(later, related=related, n_jobs=1)[:, 1]
    seconds, event = process_time() - start, later[target].to_numpy() == entry["positive_label"]
    return (
        log_loss(event, probability.clip(1e-7, 1 - 1e-7)),
        roc_auc_score(event, probability),
        probability.mean() / event.mean(),
        str(len(model.report.to_dict()["importance"].keys() - model.features)),
        f"{seconds:.1f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--earlier", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", rarecast.DataWarning)
    folder = Path(os.environ["RARECAST_DATA"]) / "related"
    recorded = json.loads((folder / "peers.json").read_text())

    peers = () if options.earlier else PEERS
    header = ["table", "log loss", *peers, "ROC AUC", "mean / rate", "features", "CPU s"]
    show(*header)
    show(*["---"] * len(header))
    ratios = []
    for entry in json.loads((folder / "index.json").read_text()):
        if options.tables and entry["name"] not in options.tables:
            continue
        table, related = load(folder, entry)
        earlier, later = split(table, entry["time_column"])
        if options.earlier:
            earlier, later = split(earlier, entry["time_column"])
        loss, *others = measure(entry, earlier, later, related, options.seed)
        ratios.append([loss / recorded[entry["name"]][peer]["log_loss"] for peer in peers])
        show(entry["name"], f"{loss:.6f}", *ratios[-1], *others)
    if peers:
        show("geometric mean", "", *np.exp(np.log(ratios).mean(axis=0)))


if __name__ == "__main__":
    main()
