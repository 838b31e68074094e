"""What a short list, reasons, a second thread and an empty kernel cache cost, each as a ratio.

    python benchmarks/scoring_paths.py [NAME ...] [--only PART ...] [--models DIR] [--before SRC]

"imported" is the LightGBM model of scoring.py. The others are default models of the real tables in
RARECAST_DATA. Training them takes some minutes, so --models keeps them. --before names the src
folder of another version, to compare long batches and warm starts with. Reasons and long
batches are measured in CPU time. The rest is by the clock, and needs a quiet machine.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from hashlib import pbkdf2_hmac
from itertools import chain
from pathlib import Path

from scoring import LEVELS, synthetic  # first, as it limits Polars to one thread

# isort: split
import lightgbm
import polars as pl

import rarecast

TABLES = {
    "bank_marketing": "tables",
    "amazon_access": "tables",
    "sms_spam": "text",
    "card_transactions": "history",
}
LONG, SHORT, MOST_TRAINING_ROWS = 200_000, 1000, 100_000
LONG_BATCH = """
import sys, time, warnings, polars, rarecast
warnings.simplefilter("ignore")
model, rows, times = rarecast.load(sys.argv[1]), polars.read_parquet(sys.argv[2]), []
for _ in range(4):
    start = time.process_time()
    model.predict_proba(rows, history=rows if sys.argv[3:] else None, n_jobs=1)
    times.append(time.process_time() - start)
print(min(times))
"""


def fit(name):
    """Return a model, and rows for it to score."""
    if name == "imported":
        frame, _, event = synthetic(30_000, LEVELS, seed=0)
        params = {"objective": "binary", "num_leaves": 31, "verbose": -1}
        booster = lightgbm.train(params, lightgbm.Dataset(frame, event), 500)
        rows = pl.from_pandas(synthetic(LONG, LEVELS, seed=1)[0])
        return rarecast.from_lightgbm(booster), rows.cast({pl.Categorical: pl.String})
    folder = Path(os.environ["RARECAST_DATA"], TABLES[name])
    [entry] = [e for e in json.loads((folder / "index.json").read_text()) if e["name"] == name]
    rows = rarecast.read_table(folder / entry["file"]).drop(entry["drop"])
    options = {"types": dict.fromkeys(entry.get("categorical", ()), "category")}
    if TABLES[name] == "history":
        options |= {key: entry[key] for key in ("time", "entities", "label_delay")}
        share = -(-len(rows) // MOST_TRAINING_ROWS)  # of the first entity's values
        rows = rows.filter(pl.col(entry["entities"][0]).cast(pl.Int64) % share == 0)
    return rarecast.train(rows, entry["target"], pos_label=entry["positive_label"], **options), rows


class Case:
    """A model, with its rows in memory and in files."""

    def __init__(self, name, folder, scratch):
        self.path, self.table = folder / f"{name}.rarecast", folder / f"{name}.parquet"
        if not self.table.exists():
            model, rows = fit(name)
            model.save(self.path)
            rows.write_parquet(self.table)
        self.model, self.rows = rarecast.load(self.path), pl.read_parquet(self.table)
        self.has_history, self.scratch = TABLES.get(name) == "history", scratch
        copies = 1 if self.has_history else -(-LONG // len(self.rows))
        self.long = pl.concat([self.rows] * copies, rechunk=True)[:LONG]

    def call(self, method, data, **options):
        history = (self.rows if len(data) < SHORT else data) if self.has_history else None
        if self.has_history:  # a slice of the table may be too short to be its own history
            options["allow"] = "history-short"
        return partial(getattr(self.model, method), data, history=history, **options)


def least_times(calls, repeats, clock=time.process_time):
    """Time the calls in turns, so that a busy spell slows all alike, after one round unmeasured."""

    def seconds(call):
        start = clock()
        call()
        return clock() - start

    _, *rounds = ([seconds(call) for call in calls] for _ in range(repeats + 1))
    return [min(times) for times in zip(*rounds, strict=True)]


def lists(case, _):
    records, ratios = case.rows.tail(20).to_dicts(), {}
    sizes, repeats = ((1, 20), 2) if case.has_history else (range(1, 21), 30)
    for method in ("predict_proba", "predict"):
        for size in sizes:
            singly = [case.call(method, record) for record in records[:size]]
            calls = [case.call(method, records[:size]), lambda singly=singly: [c() for c in singly]]
            together, apart = least_times(calls, repeats, time.perf_counter)
            ratios[method, size] = together / apart
    return {
        "a dict, µs": f"{apart / 20 * 1e6:,.0f}",
        "list / dicts: 1": f"{ratios['predict_proba', 1]:.2f}",
        "20": f"{ratios['predict_proba', 20]:.2f}",
        "worst (at most 1.5)": f"{max(ratios.values()):.2f}",
    }


def reasons(case, _):
    rows = case.long if case.has_history else case.long[:50_000]
    calls = [case.call(method, rows, n_jobs=1) for method in ("predict_proba", "predict_table")]
    calls.append(case.call("predict_table", rows, n_jobs=1, reasons=3))
    scores, table, explained = least_times(calls, 3)
    return {
        "reasons=3, µs a row": f"{explained / len(rows) * 1e6:.1f}",
        "/ predict_table (at most 6)": f"{explained / table:.1f}",
        "/ predict_proba": f"{explained / scores:.1f}",
    }


def hash_on_threads(count):
    """Do work that shares nothing, to show what a second core is worth at this moment."""
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(lambda _: pbkdf2_hmac("sha256", b"", b"", 500_000), range(2)))


def threads(case, _):
    pandas, calls = case.long.to_pandas(), {}
    texts = [column.name for column in case.long if column.dtype == pl.String]
    for form, frame in {
        "gain from 2 threads (at least 1.7): Polars": case.long,
        "pandas": pandas,
        "of categories": pandas.astype(dict.fromkeys(texts, "category")),
        "of objects": pandas.astype(dict.fromkeys(texts, object)),
    }.items():
        calls[form] = [case.call("predict_proba", frame, n_jobs=count) for count in (1, 2)]
    calls["the machine's limit"] = [partial(hash_on_threads, count) for count in (1, 2)]
    times = least_times([*chain(*calls.values())], 15, time.perf_counter)
    pairs = zip(calls, times[::2], times[1::2], strict=True)
    return {form: f"{one / two:.2f}" for form, one, two in pairs}


def python(*arguments, **env):
    env = {k: str(v) for k, v in (os.environ | env).items() if v}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=env, check=True, capture_output=True).stdout


def starts(case, before):
    rows = case.scratch / "rows.csv"
    case.rows.tail(SHORT).write_csv(rows)
    command = ["-m", "rarecast", "predict", case.path, rows, "-o", case.scratch / "scores.csv"]
    command += ["--history", case.table] * case.has_history
    run = partial(python, *command, POLARS_MAX_THREADS=None)
    calls = [lambda: run(NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=case.scratch)), run]
    calls += [partial(run, PYTHONPATH=before, NUMBA_CACHE_DIR=case.scratch)] * bool(before)
    cold, warm, *earlier = least_times(calls, 3, time.perf_counter)
    figures = {"warm start, s": f"{warm:.2f}", "cold / warm (at most 2)": f"{cold / warm:.2f}"}
    return figures | ({"warm / before": f"{warm / earlier[0]:.2f}"} if before else {})


def batches(case, before):
    case.long.write_parquet(rows := case.scratch / "long.parquet")
    run = partial(python, "-c", LONG_BATCH, case.path, rows, *["history"] * case.has_history)
    calls = [run, *[partial(run, PYTHONPATH=before, NUMBA_CACHE_DIR=case.scratch)] * bool(before)]
    now, *earlier = map(min, *([float(call()) for call in calls] for _ in range(2)))
    figures = {"long batch, µs a row": f"{now / len(case.long) * 1e6:.2f}"}
    return figures | ({"/ before (at most 1)": f"{now / earlier[0]:.2f}"} if before else {})


def main():
    parts = {part.__name__: part for part in (lists, reasons, threads, starts, batches)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", default=["imported", *TABLES])
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--models", type=Path, metavar="DIR")
    parser.add_argument("--before", metavar="SRC")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", rarecast.DataWarning)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := arguments.models or Path(scratch)).mkdir(exist_ok=True)
        cases = {name: Case(name, folder, Path(scratch)) for name in arguments.names}
        for part in arguments.only:
            for index, (name, case) in enumerate(cases.items()):
                figures = parts[part](case, arguments.before)
                if not index:
                    print(f"\n| model | {' | '.join(figures)} |\n{'|---' * (len(figures) + 1)}|")
                print(f"| {name} | {' | '.join(figures.values())} |", flush=True)


if __name__ == "__main__":
    main()
