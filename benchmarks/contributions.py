"""`Model.contributions` beside LightGBM's `pred_contrib`, on imported synthetic models.

    python benchmarks/contributions.py [--rows 2000] [--threads 1]

Both get the same pandas frame, and are timed after a first call. It takes about a minute.
"""

import argparse
from functools import partial

import lightgbm
import numpy as np
from scoring import LEVELS, best_of, synthetic

import rarecast

SHAPES = ((500, 4), (500, 31), (50, 255))  # trees, leaves


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    frame, _, event = synthetic(20_000, LEVELS, 0)
    new = synthetic(options.rows, LEVELS, 1)[0]
    print(
        "| trees | leaves | rows | LightGBM ms | rarecast ms | times as fast | largest difference |"
    )
    print("|---|---|---|---|---|---|---|")
    for trees, leaves in SHAPES:
        params = {"objective": "binary", "num_leaves": leaves, "verbose": -1, "num_threads": 1}
        booster = lightgbm.train(params, lightgbm.Dataset(frame, event), trees)
        ours = partial(rarecast.from_lightgbm(booster).contributions, n_jobs=options.threads)
        theirs = partial(booster.predict, pred_contrib=True, num_threads=options.threads)
        ours(new[:1]), theirs(new[:1])
        for rows, repeats in ((new[:1], 20), (new[:100], 3), (new, 1)):
            their_time, expected = best_of(repeats, partial(theirs, rows))
            our_time, found = best_of(repeats, partial(ours, rows))
            print(
                f"| {trees} | {leaves} | {len(rows):,} | {1000 * their_time:,.1f} "
                f"| {1000 * our_time:,.1f} | {their_time / our_time:.1f} "
                f"| {np.abs(found.to_numpy() - expected).max():.0e} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
