"""Time and peak memory of the command line on synthetic Parquet parts, at two sizes.

    python benchmarks/scale.py [--rows 2000000 20000000] [--folder DIR]

The parts take 240 bytes a row on disk, and are deleted afterwards.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from population import write_parts


def measure(*arguments):
    """Return a command's seconds, and its peak resident memory in GiB."""
    start = perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "rarecast", *arguments], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"rarecast {arguments[0]} failed")
    return perf_counter() - start, usage.ru_maxrss / 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[2_000_000, 20_000_000])
    parser.add_argument("--folder")
    options = parser.parse_args()
    print(
        "| rows | train s | train peak GiB | predict s | predict peak GiB |\n|---|---|---|---|---|"
    )
    for rows in options.rows:
        with TemporaryDirectory(dir=options.folder) as name:
            folder = Path(name)
            parts, model = write_parts(folder / "parts", rows), folder / "model"
            train = measure("train", parts, "--target", "y", "-o", model)
            predict = measure("predict", model, parts, "-o", folder / "scored.parquet")
        print(
            f"| {rows:,} |",
            *(f"{s:.0f} | {peak:.2f} |" for s, peak in (train, predict)),
            flush=True,
        )


if __name__ == "__main__":
    main()
