"""Default `train` beside one early-stopped CatBoost fit, on real tables of about 5,000 rows.

    RARECAST_DATA=... python benchmarks/training_small.py [--splits 3] [TABLE ...]

Needs CatBoost (pip install catboost). Each table of 2,500 to 7,500 rows is fitted whole, on one
thread. Where either library stops depends on its random split, so CPU time is averaged over a few.
"""

import argparse
import json
import os
import warnings
from pathlib import Path
from time import process_time

import numpy as np
from quality import fit_catboost, read, show, with_text_filled

import rarecast

MIN_ROWS, MAX_ROWS = 2500, 7500


def seconds(table, categories, seed):
    """Return the CPU time of `train`, and that of CatBoost."""
    types, rows = dict.fromkeys(categories, "category"), with_text_filled(table)
    start = process_time()
    rarecast.train(table, "event", types=types, n_jobs=1, random_state=seed)
    middle = process_time()
    fit_catboost(rows, seed)
    return middle - start, process_time() - middle


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--splits", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore", rarecast.DataWarning)
    folder = Path(os.environ["RARECAST_DATA"]) / "tables"
    entries = [
        entry
        for entry in json.loads((folder / "index.json").read_text())
        if entry["name"] in options.tables
        or (not options.tables and MIN_ROWS <= entry["rows"] <= MAX_ROWS)
    ]
    header = ["table", "rows", "columns", "rarecast, s", "CatBoost, s", "times as long"]
    show(*header)
    show(*["---"] * len(header))
    times = []
    for entry in entries:
        table, categories = read(folder, entry), entry.get("categories", ())
        seconds(table, categories, options.splits)  # imports and kernels
        ours, theirs = np.mean([seconds(table, categories, s) for s in range(options.splits)], 0)
        times.append((ours, theirs))
        size = f"{table.height:,}", str(table.width - 1)
        show(entry["name"], *size, *(f"{each:.2f}" for each in (ours, theirs, ours / theirs)))
    ours, theirs = np.transpose(times)
    show(
        "all", "", "", *(f"{x:.2f}" for x in (ours.sum(), theirs.sum(), ours.sum() / theirs.sum()))
    )


if __name__ == "__main__":
    main()
