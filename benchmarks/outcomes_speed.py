"""The whole of `train` with an exposure beside Poisson LightGBM on all rows, on a synthetic table.

    python benchmarks/outcomes_speed.py [--rows 2000000] [--threads 1] [--seed 0] [--repeats 3]

About 0.2% of the rows have an event, and risky rows are watched for less time. The deviance is that
of a million fresh rows: the true rates' own, plus what a recipe's rates are expected to add, which
takes the luck of the counts out of the comparison. The same rows are also trained on as times to
the first event. Each time is the best of the repeats, which alternate.
"""

import argparse
from time import perf_counter

import lightgbm
import numpy as np
import polars as pl
from population import draw
from scipy.special import kl_div
from sklearn.metrics import mean_poisson_deviance
from training import REGULARISED

import rarecast

LEVEL, HORIZON = 2.0, 1.0


def watched(rows, seed):
    """Return the columns, the two ways of stating each row's outcome, and the true rates."""
    table, risk = draw(rows, seed)
    random, rate = np.random.default_rng([seed, 1]), -LEVEL * np.log1p(-risk)
    years = (0.02 + random.exponential(1.2 * np.exp(-0.3 * table["x0"].to_numpy()))).clip(max=2)
    first = random.exponential(1 / rate)
    counts = (first < years) + random.poisson(rate * (years - first).clip(0))
    counted = pl.DataFrame({"years": years, "claims": counts})
    ended = pl.DataFrame({"years": np.minimum(first, years), "failed": first < years})
    return table.drop("y"), counted, ended, rate


def all_rows(columns, counted, _, threads):
    x = columns.to_numpy(order="c")
    years, counts = (counted[name].to_numpy() for name in ("years", "claims"))
    start, cut = perf_counter(), len(counts) * 4 // 5
    level = counts[:cut].sum() / years[:cut].sum()
    offset = np.log(level * years)
    fit = lightgbm.Dataset(x[:cut], counts[:cut], init_score=offset[:cut])
    stop = [fit.create_valid(x[cut:], counts[cut:], init_score=offset[cut:])]
    settings = {**REGULARISED, "objective": "poisson", "num_threads": threads}
    booster = lightgbm.train(settings, fit, 2000, stop)
    seconds = perf_counter() - start
    return seconds, lambda rows: level * booster.predict(rows.drop("years").to_numpy())


def with_exposure(columns, counted, _, threads):
    table, start = columns.hstack(counted), perf_counter()
    model = rarecast.train(table, "claims", exposure="years", n_jobs=threads)
    return perf_counter() - start, lambda rows: model.predict_table(rows)["rate"].to_numpy()


def with_duration(columns, _, ended, threads):
    """Turn the risk within the horizon into a rate, as the true hazard is constant."""
    table, start = columns.hstack(ended), perf_counter()
    model = rarecast.train(table, "failed", duration="years", horizon=HORIZON, n_jobs=threads)
    seconds = perf_counter() - start
    return seconds, lambda rows: -np.log1p(-model.predict_proba(rows)[:, 1]) / HORIZON


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    *tables, _ = watched(options.rows, options.seed)
    print(f"{options.rows:,} rows, {(tables[1]['claims'] > 0).mean():.3%} with an event\n")
    recipes = {
        "Poisson LightGBM, all rows": all_rows,
        "rarecast, `exposure`": with_exposure,
        "rarecast, `duration`": with_duration,
    }
    runs = {name: [] for name in recipes}
    for name in [*recipes] * options.repeats:
        runs[name].append(recipes[name](*tables, options.threads))
    results = {name: min(each, key=lambda run: run[0]) for name, each in runs.items()}

    fresh, counted, _, rate = watched(min(options.rows, 1_000_000), options.seed + 1000)
    fresh, years = fresh.with_columns(counted["years"]), counted["years"].to_numpy()
    least, peer = mean_poisson_deviance(counted["claims"], rate * years), None
    print("| recipe | seconds | times as fast | deviance | over the peer's | expected / true |")
    print("|---|---|---|---|---|---|")
    for name, (seconds, predict) in results.items():
        expected = predict(fresh) * years
        deviance = least + 2 * kl_div(rate * years, expected).mean()
        peer = peer or (seconds, deviance)
        print(
            f"| {name} | {seconds:.1f} | {peer[0] / seconds:.1f} | {deviance:.6f} "
            f"| {deviance / peer[1]:.4f} | {expected.sum() / (rate @ years):.3f} |"
        )


if __name__ == "__main__":
    main()
