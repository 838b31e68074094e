"""Time and peak memory of training and scoring with history, on synthetic Parquet parts.

    python benchmarks/history_scale.py [--rows 2000000 20000000] [--folder DIR]

A table has one card for every 20 rows, over 100 days. In the skewed one, a single card has a tenth
of the rows. Training has the default options, so it tests and then refits. The whole table is then
scored as its own history.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from scale import measure
from scipy.special import expit

PART_ROWS, DAYS = 500_000, 100
OPTIONS = ("--target", "fraud", "--time", "at", "--entities", "card", "--label-delay", "7d")


def write_parts(folder, rows, skewed):
    """Fraud is likelier on some cards, and where an amount is large for its card."""
    folder.mkdir()
    random, parts = np.random.default_rng(0), max(rows // PART_ROWS, 1)
    usual, risk = random.normal(size=(2, rows // 20))
    for part in range(parts):
        size = rows // parts
        card = random.integers(len(usual), size=size)
        card[random.random(size) < 0.1 * skewed] = 0
        excess, distance = random.normal(size=(2, size))
        seconds = np.sort(random.uniform(part, part + 1, size)) * DAYS * 86_400 / parts
        log_odds = -8.5 + 1.5 * excess + 1.5 * risk[card] + 0.5 * distance
        columns = {
            "at": np.datetime64("2025-01-01", "ms") + seconds.astype("timedelta64[s]"),
            "card": card,
            "amount": np.exp(3 + usual[card] + 0.5 * excess).round(2),
            "distance": np.exp(distance).round(1),
            "channel": random.choice(["shop", "web", "app"], size),
            "fraud": random.random(size) < expit(log_odds),
        }
        pl.DataFrame(columns).write_parquet(folder / f"part-{part:03}.parquet")
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[2_000_000, 20_000_000])
    parser.add_argument("--folder")
    options = parser.parse_args()
    print("| cards | rows | train s | train peak GiB | predict s | predict peak GiB |")
    print("|---|---|---|---|---|---|")
    for skewed in (False, True):
        for rows in options.rows:
            with TemporaryDirectory(dir=options.folder) as name:
                folder = Path(name)
                parts, model = write_parts(folder / "parts", rows, skewed), folder / "model"
                train = measure("train", parts, *OPTIONS, "-o", model)
                out = folder / "scored.parquet"
                predict = measure("predict", model, parts, "--history", parts, "-o", out)
            figures = (f"{seconds:.0f} | {peak:.2f} |" for seconds, peak in (train, predict))
            print(f"| {'skewed' if skewed else 'even'} | {rows:,} |", *figures, flush=True)


if __name__ == "__main__":
    main()
