"""Log loss on real tables with free text, and CPU time beside a TF-IDF recipe in the same run.

    RARECAST_DATA=... python benchmarks/text.py [--seed N] [--no-peer] [TABLE ...]

The protocol is that of quality.py, and so is the use of other seeds.
"""

import argparse
import json
import os
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from quality import held_out, ours, read, show
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import rarecast


def tfidf_logistic(texts, train, test):
    """Word 1- and 2-grams beside the other columns, with a cross-validated penalty."""
    rows, test = (t.with_columns(pl.col(pl.String).fill_null("")) for t in (train, test))
    others = rows.drop("event", *texts)
    numbers = others.select(pl.selectors.numeric()).columns
    columns = make_column_transformer(
        *((TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True), t) for t in texts),
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore"), others.drop(numbers).columns),
    )
    search = GridSearchCV(
        LogisticRegression(max_iter=1000), {"C": [1, 3, 10, 30, 100]}, cv=3, scoring="neg_log_loss"
    )
    model = make_pipeline(columns, search).fit(rows.to_pandas(), rows["event"])
    return model.predict_proba(test.to_pandas())[:, 1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore", rarecast.DataWarning)
    folder = Path(os.environ["RARECAST_DATA"]) / "text"
    recorded = json.loads((folder / "peers.json").read_text())

    header = ["table", "log loss", "tfidf_logistic", "best peer", "mean / rate", "CPU s"]
    header += ["recipe's CPU s", "recipe here / recorded"] * (not options.no_peer)
    show(*header)
    show(*["---"] * len(header))
    ratios, seconds = [], []
    for entry in json.loads((folder / "index.json").read_text()):
        if options.tables and entry["name"] not in options.tables:
            continue
        table = read(folder, entry)
        peers = {name: peer["log_loss"] for name, peer in recorded[entry["name"]].items()}
        loss, level, taken = held_out(ours, table, options.seed)
        ratios.append([loss / peers["tfidf_logistic"], loss / min(peers.values())])
        seconds.append([taken])
        beside = []
        if not options.no_peer:
            with threadpool_limits(1):
                recipe = partial(tfidf_logistic, entry["text"])
                their_loss, _, their_time = held_out(recipe, table, options.seed)
            seconds[-1].append(their_time)
            beside = [f"{their_time:.1f}", their_loss / peers["tfidf_logistic"]]
        show(entry["name"], f"{loss:.5f}", *ratios[-1], level, f"{taken:.1f}", *beside)
    totals = [f"{total:.0f} in all" for total in np.sum(seconds, axis=0)]
    show("geometric mean", "", *np.exp(np.log(ratios).mean(axis=0)), "", *totals)


if __name__ == "__main__":
    main()
