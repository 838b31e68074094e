"""Log loss of the default model on real tables, beside the peers' recorded figures.

    RARECAST_DATA=... python benchmarks/quality.py [--catboost] [--seed N] [TABLE ...]

The rows are split three ways, stratified, and the held-out predictions pooled. The peers' figures
come from the split with seed 0; other seeds are for trying ideas without looking at it.
`--catboost` (pip install catboost) also runs CatBoost, for its CPU time in the same run.
"""

import argparse
import json
import os
import warnings
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np
import polars as pl
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, train_test_split

import rarecast

PEERS = ("under_bagging", "lightgbm_early_stopping", "calibrated_lightgbm", "catboost")
PEERS += ("autogluon", "autogluon_best")


def ours(train, test, categories=()):
    types = dict.fromkeys(categories, "category")
    model = rarecast.train(train, "event", types=types, n_jobs=1)
    return model.predict_proba(test, n_jobs=1)[:, 1]


def with_text_filled(table):
    """Return the table as CatBoost takes it."""
    return table.with_columns(pl.col(pl.String).fill_null("")).to_pandas()


def fit_catboost(rows, seed=0):
    from catboost import CatBoostClassifier

    x, y = rows.drop(columns="event"), rows["event"]
    text = list(x.select_dtypes(exclude=["number", "bool"]))
    fit_x, stop_x, fit_y, stop_y = train_test_split(
        x, y, test_size=0.2, stratify=y, random_state=seed
    )
    model = CatBoostClassifier(thread_count=1, verbose=0, allow_writing_files=False)
    model.fit(fit_x, fit_y, cat_features=text, eval_set=(stop_x, stop_y), early_stopping_rounds=50)
    return model


def catboost(train, test):
    model = fit_catboost(with_text_filled(train))
    return model.predict_proba(with_text_filled(test.drop("event")), thread_count=1)[:, 1]


def held_out(method, table, seed):
    """Return the pooled log loss, the mean probability over the event rate, and the CPU time."""
    event = table["event"].to_numpy()
    probability, start = np.empty(len(event)), process_time()
    for train, test in StratifiedKFold(3, shuffle=True, random_state=seed).split(event, event):
        probability[test] = method(table[train], table[test])
    seconds = process_time() - start
    loss = log_loss(event, probability.clip(1e-7, 1 - 1e-7))
    return loss, probability.mean() / event.mean(), seconds


def read(folder, entry):
    table = pl.read_csv(folder / entry["file"], infer_schema_length=None)
    event = table[entry["target"]] == entry["positive_label"]
    codes = pl.col(entry.get("categories", [])).cast(pl.String)
    return table.with_columns(codes).drop(entry["target"], *entry["drop"]).with_columns(event=event)


def show(*cells):
    print(
        "|", " | ".join(f"{c:.3f}" if isinstance(c, float) else c for c in cells), "|", flush=True
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--catboost", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore", rarecast.DataWarning)
    folder = Path(os.environ["RARECAST_DATA"]) / "tables"
    recorded = json.loads((folder / "peers.json").read_text())

    header = ["table", "log loss", *PEERS, "best peer", "mean / rate", "CPU s"]
    header += ["CatBoost CPU s", "CatBoost here / recorded"] * options.catboost
    show(*header)
    show(*["---"] * len(header))
    ratios, levels, seconds = [], [], []
    for entry in json.loads((folder / "index.json").read_text()):
        if options.tables and entry["name"] not in options.tables:
            continue
        table = read(folder, entry)
        peers = {name: peer["log_loss"] for name, peer in recorded[entry["name"]].items()}
        method = partial(ours, categories=entry.get("categories", ()))
        loss, level, taken = held_out(method, table, options.seed)
        ratios.append([*(loss / peers.get(p, np.nan) for p in PEERS), loss / min(peers.values())])
        levels.append(abs(level - 1))
        seconds.append([taken])
        beside = []
        if options.catboost:
            their_loss, _, their_time = held_out(catboost, table, options.seed)
            seconds[-1].append(their_time)
            beside = [f"{their_time:.1f}", their_loss / peers["catboost"]]
        show(entry["name"], f"{loss:.5f}", *ratios[-1], level, f"{taken:.1f}", *beside)
    totals = [f"{total:.0f} in all" for total in np.sum(seconds, axis=0)]
    show("geometric mean", "", *np.exp(np.nanmean(np.log(ratios), axis=0)), "", *totals)
    show("median", "", *np.nanmedian(ratios, axis=0), f"{np.median(levels):.1%} off")
    show("worst", "", *np.nanmax(ratios, axis=0), f"{max(levels):.1%} off")


if __name__ == "__main__":
    main()
