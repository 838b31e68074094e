"""The whole of `rarecast predict` on a short file, beside a script with LightGBM and pandas.

    python benchmarks/startup.py [--rows 1000] [--repeats 5]

Both score the same synthetic CSV with the same trees, in a new process each time, with warm caches.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import lightgbm
import pandas as pd
from scoring import LEVELS, synthetic

import rarecast

SCRIPT = """
import lightgbm, pandas
rows = pandas.read_csv("rows.csv")
rows = rows.astype({name: "category" for name in rows if name.startswith("c")})
scores = lightgbm.Booster(model_file="model.txt").predict(rows)
pandas.DataFrame({"probability": scores, "prediction": scores >= 0.5}).to_csv("theirs.csv")
"""


def seconds(command, folder):
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    del os.environ["POLARS_MAX_THREADS"]  # which importing the other benchmark set

    frame, _, event = synthetic(20_000, LEVELS, seed=0)
    params = {"objective": "binary", "num_leaves": 31, "verbose": -1}
    booster = lightgbm.train(params, lightgbm.Dataset(frame, event), 500)
    program = Path(sys.executable).with_name("rarecast")
    commands = {
        "LightGBM and pandas": [sys.executable, "-c", SCRIPT],
        "`rarecast predict`": [program, "predict", "m.rarecast", "rows.csv", "-o", "ours.csv"],
        "`rarecast --help`": [program, "--help"],
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        booster.save_model(folder / "model.txt")
        rarecast.from_lightgbm(booster).save(folder / "m.rarecast")
        synthetic(arguments.rows, LEVELS, seed=1)[0].to_csv(folder / "rows.csv", index=False)
        _, *rounds = (
            [seconds(command, folder) for command in commands.values()]
            for _ in range(arguments.repeats + 1)
        )
        ours, theirs = (pd.read_csv(folder / f"{s}.csv").probability for s in ("ours", "theirs"))
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    print(f"| {arguments.rows:,} rows | seconds | times the script's speed |\n|---|---|---|")
    for title, median in zip(commands, medians, strict=True):
        print(f"| {title} | {median:.2f} | {medians[0] / median:.2f} |")
    print(f"\nThe probabilities differ by at most {(ours - theirs).abs().max():.0e}.")


if __name__ == "__main__":
    main()
