"""An EBM without interactions and an optbinning scorecard, on the real tables.

    RARECAST_DATA=... python benchmarks/additive_peers.py OUT.json [TABLE ...]

Run it in an environment of its own: pip install interpret-core optbinning pandas. It uses the
split of benchmarks/quality.py and one thread, and benchmarks/additive.py reads what it writes.
"""

import json
import os
import sys
import warnings
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold


def ebm(train, event, test, categories):
    from interpret.glassbox import ExplainableBoostingClassifier

    kinds = ["nominal" if name in categories else "continuous" for name in train]
    model = ExplainableBoostingClassifier(feature_types=kinds, interactions=0, n_jobs=1)
    return model.fit(train, event).predict_proba(test)[:, 1]


def scorecard(train, event, test, categories):
    from optbinning import BinningProcess, Scorecard

    binning = BinningProcess(list(train), categorical_variables=categories)
    model = Scorecard(binning, LogisticRegression(max_iter=1000))
    missing = {"metric_missing": "empirical"}
    return model.fit(train, event, **missing).predict_proba(test)[:, 1]


def held_out(method, table, event, categories):
    probability, start = np.empty(len(event)), process_time()
    for train, test in StratifiedKFold(3, shuffle=True, random_state=0).split(event, event):
        probability[test] = method(table.iloc[train], event[train], table.iloc[test], categories)
    loss = log_loss(event, probability.clip(1e-7, 1 - 1e-7))
    return {"log_loss": loss, "cpu_seconds": process_time() - start}


def main():
    warnings.simplefilter("ignore")
    out, *names = sys.argv[1:]
    folder, results = Path(os.environ["RARECAST_DATA"]) / "tables", {}
    for entry in sorted(json.loads((folder / "index.json").read_text()), key=lambda e: e["rows"]):
        if names and entry["name"] not in names:
            continue
        table = pd.read_csv(folder / entry["file"]).drop(columns=entry["drop"])
        event = (table.pop(entry["target"]) == entry["positive_label"]).to_numpy(int)
        if "time" in entry and not pd.api.types.is_numeric_dtype(table[entry["time"]]):
            table[entry["time"]] = pd.to_datetime(table[entry["time"]]).astype("int64")
        categories = [*table.select_dtypes(exclude="number"), *entry.get("categories", ())]
        table = table.astype(dict.fromkeys(categories, "str")).astype(
            dict.fromkeys(categories, object)
        )
        results[entry["name"]] = {
            method.__name__: held_out(method, table, event, categories)
            for method in (scorecard, ebm)
        }
        Path(out).write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
