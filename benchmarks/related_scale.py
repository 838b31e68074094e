"""Time and peak memory with a related table, on synthetic Parquet parts.

    python benchmarks/related_scale.py [--rows 500000 5000000] [--cluster] [--folder DIR]

There are four logins for each payment, and a customer for every 20 payments, over 100 days.
Training has the default options, so it tests and then refits. The whole table is then scored.
With `--cluster`, two local workers do the same, with an entity too, and the client's own peak is
shown beside the largest difference from the scores of one machine.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from scale import measure
from scipy.special import expit

PART_ROWS, DAYS, LOGINS = 250_000, 100, 4
START = np.datetime64("2025-01-01", "ms")
OPTIONS = ["--target=fraud", "--time=at", "--related-on=logins=customer"]
OPTIONS += ["--related-time=logins=at"]


def draw(random, size, customers, first_day, days):
    """Return payments and logins. Fraud is likelier soon after a failed login."""

    def times(count):
        return np.sort(random.uniform(first_day, first_day + days, count)) * 86_400

    def moments(seconds):
        return START + (1000 * seconds).astype("timedelta64[ms]")

    customer, paid, amount = (
        random.integers(customers, size=size),
        times(size),
        random.normal(size=size),
    )
    attacked = random.random(size) < 0.01
    count = LOGINS * size - attacked.sum()
    logins = {
        "customer": np.append(random.integers(customers, size=count), customer[attacked]),
        "at": moments(np.append(times(count), paid[attacked] - 600)),
        "failed": np.append(random.random(count) < 0.05, np.ones(attacked.sum(), bool)),
        "channel": random.choice(["web", "app", "phone"], LOGINS * size),
        "seconds": random.lognormal(3, 1, LOGINS * size).round(1),
    }
    payments = {
        "at": moments(paid),
        "customer": customer,
        "amount": np.exp(3 + amount).round(2),
        "fraud": random.random(size) < expit(-7.5 + amount + 5 * attacked),
    }
    return pl.DataFrame(payments), pl.DataFrame(logins)


def write_parts(folder, rows):
    random, parts = np.random.default_rng(0), max(rows // PART_ROWS, 1)
    for part in range(parts):
        tables = draw(random, rows // parts, rows // 20, part * DAYS / parts, DAYS / parts)
        for name, table in zip(("payments", "logins"), tables, strict=True):
            (folder / name).mkdir(exist_ok=True)
            table.write_parquet(folder / name / f"part-{part:03}.parquet", row_group_size=PART_ROWS)


def run(folder, name, options, workers=()):
    """Return the seconds and the peak GiB of training and of scoring, and the scores."""
    table, model, out = folder / "payments", folder / name, folder / f"{name}.parquet"
    related = ["--related", f"logins={folder / 'logins'}", *workers]
    history = ["--history", table] if options else []
    train = measure("train", table, *OPTIONS, *options, *related, "-o", model)
    predict = measure("predict", model, table, *history, *related, "-o", out)
    return *train, *predict, pl.read_parquet(out / "part-*" if workers else out)["probability"]


def on_a_cluster(folder):
    from rarecast._cluster import connect

    options = ["--entities", "customer", "--label-delay", "0", "--learner", "lightgbm"]
    with connect(None, 2) as client:
        *figures, scores = run(
            folder, "cluster", options, ["--scheduler", client.scheduler.address]
        )
    return *figures, (scores - run(folder, "alone", options)[-1]).abs().max()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[500_000, 5_000_000])
    parser.add_argument("--cluster", action="store_true")
    parser.add_argument("--folder")
    parser.add_argument("--write", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write:
        return write_parts(Path(options.write[0]), int(options.write[1]))
    print(
        "| rows | logins | Parquet GiB | train s | peak GiB | predict s | peak GiB | difference |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for rows in options.rows:
        with TemporaryDirectory(dir=options.folder) as name:
            # In another process, as a child inherits its parent's peak memory.
            subprocess.run([sys.executable, __file__, "--write", name, str(rows)], check=True)
            folder = Path(name)
            size = sum(path.stat().st_size for path in folder.glob("*/*")) / 2**30
            *figures, last = on_a_cluster(folder) if options.cluster else run(folder, "alone", [])
        cells = (f"{figure:.2f}" for figure in (size, *figures))
        difference = f"{last:.1e}" if options.cluster else ""
        print(f"| {rows:,} | {LOGINS * rows:,}", *cells, f"{difference} |", sep=" | ", flush=True)
    return None


if __name__ == "__main__":
    main()
