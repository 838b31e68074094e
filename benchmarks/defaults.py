"""What the default settings say of sound, real tables: it should be no refusal, and few warnings.

    RARECAST_DATA=... python benchmarks/defaults.py [--seeds N] [TABLE ...]

Each table trains on its first three quarters, from a CSV file and with only its index's options,
and then scores and evaluates the rest. A table that is sorted by its label is shuffled first. With
`--seeds`, each table of under 300 events is instead trained whole with that many seeds, to see how
far the reported ROC AUC moves. The exit status is 1 if any table is refused.
"""

import argparse
import json
import os
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from quality import show

import rarecast

FEW_EVENTS = 300


def entries(names):
    for kind in ("tables", "text", "history"):
        folder = Path(os.environ["RARECAST_DATA"]) / kind
        for entry in json.loads((folder / "index.json").read_text()):
            if not names or entry["name"] in names:
                yield entry | {"path": folder / entry["file"], "has_history": kind == "history"}


def keywords(entry):
    in_time = ("time", "entities", "label_delay") if entry["has_history"] else ()
    return {
        "pos_label": entry["positive_label"],
        "ignore": entry["drop"],
        "types": dict.fromkeys(entry.get("categories", ()), "category"),
        **{name: entry[name] for name in in_time},
    }


def split(entry, folder):
    """Write the earlier and the later rows, with their cells as the table has them."""
    table = pl.read_csv(entry["path"], infer_schema=False)
    cut = table.height * 3 // 4
    if entry["has_history"]:  # equal times stay together
        cut = table[entry["time"]].index_of(table[entry["time"]][cut])
    elif any(rows[entry["target"]].n_unique() == 1 for rows in (table[:cut], table[cut:])):
        table = table.sample(fraction=1, shuffle=True, seed=0)
    table[:cut].write_csv(folder / "earlier.csv")
    table[cut:].write_csv(folder / "later.csv")
    return folder / "earlier.csv", folder / "later.csv"


def warnings_of(entry):
    """Return the warnings of training, and those of scoring and evaluating the later rows."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always", rarecast.DataWarning)
        earlier, later = split(entry, Path(folder))
        model = rarecast.train(earlier, entry["target"], **keywords(entry))
        history = {"history": earlier} if entry["has_history"] else {}
        raised.clear()
        model.predict_proba(later, **history)
        model.predict_table(later, **history)
        of_scoring = [str(each.message) for each in raised]
        report = model.evaluate(later, **history)
    of_training, of_later = (
        [str(finding) for finding in each.findings if finding.level == "warning"]
        for each in (model.report, report)
    )
    return of_training, list(dict.fromkeys([*of_scoring, *of_later]))


def reported_auc(entry, seed):
    model = rarecast.train(entry["path"], entry["target"], random_state=seed, **keywords(entry))
    return model.report.metrics.filter(metric="roc_auc")["estimate"].item()


def show_seeds(chosen, seeds):
    show("table", "events", "ROC AUC", "standard deviation", "range")
    show(*["---"] * 5)
    for entry in (each for each in chosen if each["positives"] < FEW_EVENTS):
        aucs = [reported_auc(entry, seed) for seed in range(seeds)]
        figures = np.mean(aucs), np.std(aucs, ddof=1), np.ptp(aucs)
        show(entry["name"], str(entry["positives"]), *figures)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--seeds", type=int)
    options = parser.parse_args()
    if options.seeds:
        return show_seeds(entries(options.tables), options.seeds)
    refused = 0
    for entry in entries(options.tables):
        print(entry["name"], flush=True)
        try:
            for stage, said in zip(("training", "later rows"), warnings_of(entry), strict=True):
                print("".join(f"  {stage}: {warning}\n" for warning in said), end="")
        except rarecast.DataError as error:
            refused += 1
            print(f"  REFUSED: {error}")
    return sys.exit(bool(refused))


if __name__ == "__main__":
    main()
