"""Log loss on tables that run in time, beside the peers' recorded figures.

    RARECAST_DATA=... python benchmarks/history.py [--earlier] [--seed N] [TABLE ...]

A model is trained on the rows before the time three quarters of the way down, and scores the rest
with the training rows as history. `--earlier` does the same within those three quarters, for trying
ideas without looking at the rows that the peers were measured on.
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
from sklearn.metrics import average_precision_score, log_loss

import rarecast

PEERS = ("no_history", "windows_lightgbm", "prototype")


def split(table, time):
    is_earlier = table[time] < table[time][table.height * 3 // 4]
    return table.filter(is_earlier), table.filter(~is_earlier)


def measure(entry, earlier, later, seed):
    """Return the log loss, average precision, mean over rate, features kept and CPU time."""
    start = process_time()
    model = rarecast.train(
        earlier,
        entry["target"],
        **{name: entry[name] for name in ("time", "entities", "label_delay")},
        random_state=seed,
        n_jobs=1,
    )
    # One row of appointment_no_show has an age that training never saw.
    probability = model.predict_proba(later, history=earlier, allow="out-of-range", n_jobs=1)[:, 1]
    seconds = process_time() - start
    event = (later[entry["target"]] == entry["positive_label"]).to_numpy()
    return (
        log_loss(event, probability.clip(1e-7, 1 - 1e-7)),
        average_precision_score(event, probability),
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
    folder = Path(os.environ["RARECAST_DATA"]) / "history"
    recorded = json.loads((folder / "peers.json").read_text())

    peers = () if options.earlier else PEERS
    header = ["table", "log loss", *peers, "average precision", "mean / rate", "features", "CPU s"]
    show(*header)
    show(*["---"] * len(header))
    ratios = []
    for entry in json.loads((folder / "index.json").read_text()):
        if options.tables and entry["name"] not in options.tables:
            continue
        table = pl.read_csv(folder / entry["file"], infer_schema_length=None).drop(entry["drop"])
        earlier, later = split(table, entry["time"])
        if options.earlier:
            earlier, later = split(earlier, entry["time"])
        loss, *others = measure(entry, earlier, later, options.seed)
        ratios.append([loss / recorded[entry["name"]][peer]["log_loss"] for peer in peers])
        show(entry["name"], f"{loss:.6f}", *ratios[-1], *others)
    if peers:
        show("geometric mean", "", *np.exp(np.log(ratios).mean(axis=0)))


if __name__ == "__main__":
    main()
