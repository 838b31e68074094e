"""Scoring speed beside LightGBM, lleaves and ONNX Runtime, on one synthetic model.

    python benchmarks/scoring.py [--rows 200000] [--trees 500] [--levels N ...] [--lleaves PYTHON]

Install onnxruntime and onnxmltools. lleaves needs an older llvmlite than Numba does, so give it
an environment of its own (pip install lleaves "llvmlite<0.45") and pass that one's Python.
It takes minutes to compile the model.

The peers get a float matrix with the categories already coded, and are compiled before the clock
starts. rarecast gets that matrix too, and then a frame whose categories are still text.
"""

import argparse
import os
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

os.environ["POLARS_MAX_THREADS"] = "1"  # or "one thread" would not be

import lightgbm
import numpy as np
import pandas as pd
import polars as pl

import rarecast

FEATURES, GAPPY, LEVELS = 30, 6, (5, 20, 100, 1000)
LLEAVES = """
import time, lleaves, numpy as np
model, x = lleaves.Model("model.txt"), np.load("x.npy")
model.compile(cache={cache!r})
times = []
for _ in range(3):
    start = time.perf_counter()
    scores = model.predict(x, n_jobs=1)
    times.append(time.perf_counter() - start)
np.save("scores.npy", scores)
print(min(times))
"""


def synthetic(rows, levels, seed):
    """Return a pandas frame, the same as a matrix of floats, and labels."""
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(rows, FEATURES - len(levels)))
    codes = np.array([rng.integers(0, count, rows) for count in levels]).reshape(-1, rows).T
    risk = 0.4 * (numbers[:, :10].sum(axis=1) + np.sin(codes).sum(axis=1)) - 2
    numbers[:, :GAPPY][rng.random((rows, GAPPY)) < 0.1] = np.nan
    frame = pd.DataFrame(numbers, columns=[f"x{i}" for i in range(numbers.shape[1])])
    for count, own in zip(levels, codes.T, strict=True):
        frame[f"c{count}"] = pd.Categorical.from_codes(own, [f"Level {i}" for i in range(count)])
    return frame, np.column_stack([numbers, codes]), risk + rng.logistic(size=rows) > 0


def best_of(repeats, score):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = score()
        times.append(time.perf_counter() - start)
    return min(times), result


def with_lleaves(python, cache, booster, matrix):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        booster.save_model(folder / "model.txt")
        np.save(folder / "x.npy", matrix)
        command = [Path(python).absolute(), "-c", LLEAVES.format(cache=cache)]
        return float(subprocess.check_output(command, cwd=folder)), np.load(folder / "scores.npy")


def with_onnx(booster, matrix):
    import onnxruntime
    from onnxmltools import convert_lightgbm
    from onnxmltools.convert.common.data_types import FloatTensorType

    shape = FloatTensorType([None, matrix.shape[1]])
    graph = convert_lightgbm(booster, initial_types=[("x", shape)], zipmap=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    single = matrix.astype(np.float32)  # the converter offers no doubles
    return best_of(1, lambda: session.run(["probabilities"], {"x": single})[0][:, 1])


def batches(arguments, booster, model, by_code):
    frame, matrix, _ = synthetic(arguments.rows, arguments.levels, seed=1)
    text = pl.from_pandas(frame).cast({pl.Categorical: pl.String})
    results = {
        "LightGBM": best_of(2, lambda: booster.predict(matrix, num_threads=1)),
        "LightGBM, 2 threads": best_of(2, lambda: booster.predict(matrix, num_threads=2)),
    }
    if arguments.lleaves:
        cache = arguments.lleaves_cache
        results["lleaves"] = with_lleaves(arguments.lleaves, cache, booster, matrix)
    if not arguments.no_onnx:
        results["ONNX Runtime"] = with_onnx(booster, matrix)
    for form, own, data in (
        ("matrix", by_code, matrix),
        ("pandas", model, frame),
        ("Polars with text", model, text),
    ):
        # In turns, so that a busy spell on the machine slows both alike.
        for threads in (1, 2) * 7:
            name = f"rarecast, {form}, {threads} thread{'s' * (threads > 1)}"
            seconds, both = best_of(1, partial(own.predict_proba, data, n_jobs=threads))
            results[name] = min(seconds, results.get(name, [seconds])[0]), both[:, 1]
    peers = [name for name in ("LightGBM", "lleaves") if name in results]
    titles = ["seconds", *(f"times {peer}'s speed" for peer in peers), "largest difference"]
    print(f"| {arguments.rows:,} rows | {' | '.join(titles)} |\n{'|---' * (len(titles) + 1)}|")
    for name, (seconds, scores) in results.items():
        ratios = " | ".join(f"{results[peer][0] / seconds:.2f}" for peer in peers)
        difference = np.abs(scores - results["LightGBM"][1]).max()
        print(f"| {name} | {seconds:.3f} | {ratios} | {difference:.0e} |")


def records(levels, booster, model):
    frame, matrix, _ = synthetic(1000, levels, seed=2)
    dicts, rows = frame.to_dict("records"), [row[None] for row in matrix]
    theirs, _ = best_of(5, lambda: [booster.predict(row, num_threads=1) for row in rows])
    ours, _ = best_of(5, lambda: [model.predict_proba(record) for record in dicts])
    print("\n| one record | microseconds | times LightGBM's speed |\n|---|---|---|")
    print(f"| LightGBM, a NumPy row | {theirs * 1000:.0f} | 1.00 |")
    print(f"| rarecast, a dict | {ours * 1000:.0f} | {theirs / ours:.2f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--trees", type=int, default=500)
    parser.add_argument("--levels", type=int, nargs="+", default=LEVELS)
    parser.add_argument("--lleaves", metavar="PYTHON")
    parser.add_argument("--lleaves-cache", metavar="FILE", help="keeps its compiled model")
    parser.add_argument("--no-onnx", action="store_true")
    arguments = parser.parse_args()

    frame, _, event = synthetic(30_000, arguments.levels, seed=0)
    params = {"objective": "binary", "num_leaves": 31, "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(params, lightgbm.Dataset(frame, event), arguments.trees)
    tests = booster.trees_to_dataframe()["decision_type"].dropna()
    print(f"{(tests == '==').mean():.0%} of the splits are on categories.\n")
    model = rarecast.from_lightgbm(booster)
    booster.pandas_categorical = None  # from here on, a model of coded categories
    batches(arguments, booster, model, rarecast.from_lightgbm(booster))
    records(arguments.levels, booster, model)


if __name__ == "__main__":
    main()
