"""Time `read_table` beside plain `polars.read_csv` on a clean synthetic CSV.

Run as `python benchmarks/reading.py [--rows N]`. Both use every core. The other rows show what
training pays: one pass to decide the kinds, then one pass each time it reads the batches.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

import rarecast


def synthetic_table(rows):
    random = np.random.default_rng(0)
    words = pl.Series(["retail", "travel", "home and garden", "fuel", "restaurants"])
    return pl.DataFrame(
        {
            **{f"x{i}": random.normal(size=rows).round(4) for i in range(10)},
            "sparse": pl.Series(random.normal(size=rows).round(2)).set(
                pl.Series(random.random(rows) < 0.1), None
            ),
            **{f"count{i}": random.integers(0, 1000, rows) for i in range(3)},
            **{f"kind{i}": words.gather(random.integers(0, len(words), rows)) for i in range(3)},
            "event": (random.random(rows) < 0.01).astype(np.int64),
        }
    )


def best_seconds(jobs, repeats):
    """Take turns, so that a busy moment does not fall on one job alone."""
    seconds = {name: [] for name in jobs}
    for _ in range(repeats):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            seconds[name].append(time.perf_counter() - start)
    return {name: min(times) for name, times in seconds.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "clean.csv"
        synthetic_table(arguments.rows).write_csv(path)
        assert_frame_equal(rarecast.read_table(path), pl.read_csv(path), check_exact=True)
        table = rarecast.scan_table(path)
        columns, _ = table.infer(table.columns)
        jobs = {
            "polars.read_csv": lambda: pl.read_csv(path),
            "rarecast.read_table": lambda: rarecast.read_table(path),
            "deciding the kinds": lambda: table.infer(table.columns),
            "one streamed pass": lambda: sum(b.rows for b in table.parts[0].batches(columns)),
        }
        seconds = best_seconds(jobs, arguments.repeats)
        megabytes = path.stat().st_size / 1e6
    print(f"{arguments.rows:,} rows, {len(columns)} columns, {megabytes:.0f} MB\n")
    print("| Job | Seconds | Times plain Polars |\n|---|---|---|")
    for name, taken in seconds.items():
        print(f"| {name} | {taken:.3f} | {taken / seconds['polars.read_csv']:.2f} |")


if __name__ == "__main__":
    main()
