"""The whole of `train` beside regularised LightGBM on all rows, on a synthetic table.

    python benchmarks/training.py [--rows 2000000] [--threads 1] [--seed 0] [--repeats 3]

Log loss is the expected one under the true probabilities of a million fresh rows, which takes the
luck of their labels out of the comparison. Each time is the best of the repeats, which alternate.
"""

import argparse
from functools import partial
from time import perf_counter

import lightgbm
import numpy as np
from population import draw

import rarecast

REGULARISED = {
    "objective": "binary",
    "learning_rate": 0.1,
    "lambda_l2": 10,
    "min_sum_hessian_in_leaf": 1,
    "feature_fraction": 0.7,
    "max_delta_step": 2,
    "early_stopping_round": 20,
    "verbosity": -1,
}


def all_rows(table, threads):
    x, y = table.drop("y").to_numpy(order="c"), table["y"].to_numpy()
    start, cut = perf_counter(), len(y) * 4 // 5
    fit = lightgbm.Dataset(x[:cut], y[:cut])
    stop = [fit.create_valid(x[cut:], y[cut:])]
    booster = lightgbm.train({**REGULARISED, "num_threads": threads}, fit, 2000, stop)
    return perf_counter() - start, lambda rows: booster.predict(rows.drop("y").to_numpy())


def ours(table, threads, learner):
    start = perf_counter()
    model = rarecast.train(table, "y", learner=learner, n_jobs=threads)
    return perf_counter() - start, lambda rows: model.predict_proba(rows)[:, 1]


def expected_loss(truth, probability):
    return -np.mean(truth * np.log(probability) + (1 - truth) * np.log1p(-probability))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    table, _ = draw(options.rows, options.seed)
    fresh, truth = draw(1_000_000, options.seed + 1000)
    recipes = {
        "regularised LightGBM, all rows": all_rows,
        'rarecast, learner="lightgbm"': partial(ours, learner="lightgbm"),
        "rarecast, default": partial(ours, learner="auto"),
    }
    runs = {name: [] for name in recipes}
    for name in [*recipes] * options.repeats:
        runs[name].append(recipes[name](table, options.threads))
    results = {name: min(each, key=lambda run: run[0]) for name, each in runs.items()}
    peer_seconds = next(iter(results.values()))[0]
    print("| recipe | seconds | times as fast | log loss above the truth's | mean / true |")
    print("|---|---|---|---|---|")
    for name, (seconds, predict) in results.items():
        probability = predict(fresh)
        excess = expected_loss(truth, probability) / expected_loss(truth, truth) - 1
        level = probability.mean() / truth.mean()
        speed = peer_seconds / seconds
        print(f"| {name} | {seconds:.1f} | {speed:.1f} | {excess:.2%} | {level:.3f} |")


if __name__ == "__main__":
    main()
