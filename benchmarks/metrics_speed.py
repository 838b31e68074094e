"""The speed of ROC AUC and of the whole `evaluate`, beside rapidstats and scikit-learn.

Needs ``pip install rapidstats``. The data is synthetic, with 1% events and no tied scores. Times
are the best of a few runs by the clock; rapidstats uses every core.
"""

import argparse
import time
import tracemalloc
from functools import partial

import numpy as np
import rapidstats
from sklearn.metrics import roc_auc_score

import rarecast
from rarecast import metrics


def sample(rows):
    random = np.random.default_rng(0)
    p = 1 / (1 + np.exp(-random.normal(-5.65, 1.5, rows)))
    return (random.random(rows) < p).astype(np.int64), p


def timed(function, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def peak_megabytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def auc(options):
    y, p = sample(options.large)
    for name, peer, repeats in (
        ("rapidstats", rapidstats.metrics.roc_auc, 5),
        ("scikit-learn", roc_auc_score, 2),
    ):
        # In turns, so that a busy spell on the machine slows both alike.
        turns = [
            (timed(partial(metrics.roc_auc, y, p), 2), timed(partial(peer, y, p), 1))
            for _ in range(repeats)
        ]
        (ours, value), (theirs, their_value) = map(min, zip(*turns, strict=True))
        assert abs(value - their_value) < 1e-9, (name, value, their_value)
        row(f"ROC AUC, {options.large:,} rows", ours, name, theirs)


def whole(options):
    y, p = sample(options.small)
    ours, _ = timed(partial(rarecast.evaluate, y, p, threshold=0.1), 5)
    for method in options.sampling:
        # Without chunks its memory grows with each resample, and at a million rows it crashes.
        peer = rapidstats.Bootstrap(iterations=1000, sampling_method=method, seed=0, chunksize=50)
        theirs, _ = timed(partial(peer.roc_auc, y, p), 1)
        task = f"evaluate, {options.small:,} rows, 1,000 resamples"
        row(task, ours, f"rapidstats, {method} bootstrap of AUC alone", theirs)


def row(task, ours, peer, theirs):
    print(f"| {task} | {ours:.3f} | {peer} | {theirs:.2f} | {theirs / ours:.1f} |", flush=True)


def growth(options):
    print("\n| evaluate: rows | seconds | peak MB beyond the input |\n|---:|---:|---:|")
    for rows in (options.small, options.large):
        run = partial(rarecast.evaluate, *sample(rows), threshold=0.1)
        print(f"| {rows:,} | {timed(run, 2)[0]:.2f} | {peak_megabytes(run):.0f} |", flush=True)


def main():
    parts = {"auc": auc, "whole": whole, "growth": growth}
    methods = ["multinomial", "poisson"]  # rapidstats' default, and its quicker option
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--small", type=int, default=1_000_000)
    parser.add_argument("--large", type=int, default=10_000_000)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--sampling", nargs="+", choices=methods, default=methods)
    options = parser.parse_args()
    print("| task | rarecast, s | peer | peer, s | times as fast |\n|---|---:|---|---:|---:|")
    for part in options.parts:
        parts[part](options)


if __name__ == "__main__":
    main()
