"""Time and peak memory of `rarecast monitor` on a synthetic year in Parquet parts.

python -m benchmarks.monitoring_scale [--rows 20000000] [--folder DIR]
"""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

COLUMNS, PARTS_A_MONTH = 20, 4


def prepare(folder, rows):
    """Write the parts, a plain model, and one with groups and a cost for each row."""
    import numpy as np

    import rarecast
    from benchmarks.monitored_tables import Month, month_table, training_table

    random, parts = np.random.default_rng(0), 12 * PARTS_A_MONTH
    (folder / "parts").mkdir()
    for part in range(parts):
        month, index = Month(events=100 if part < parts / 2 else 200), 12 + part // PARTS_A_MONTH
        table = month_table(random, month, index, COLUMNS, True, rows // parts)
        table.write_parquet(folder / "parts" / f"{part:03}.parquet")
    table, options = training_table(0, COLUMNS, bursts=True), {"time": "day", "refit": False}
    rarecast.train(table, "fraud", ignore="card", **options).save(folder / "plain")
    rule = "cost_fp=20,cost_fn=amount"
    rarecast.train(table, "fraud", groups="card", threshold=rule, **options).save(folder / "groups")


def measure(*arguments):
    """Return a command's seconds, and its peak resident memory in GiB."""
    start, command = perf_counter(), [sys.executable, "-m", "rarecast", *arguments]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"rarecast {arguments[0]} failed")
    return perf_counter() - start, usage.ru_maxrss / 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--folder")
    options = parser.parse_args()
    with TemporaryDirectory(dir=options.folder) as name:
        folder = Path(name)
        # In a process of its own, as a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(prepare, folder, options.rows).result()
        parts = folder / "parts"
        scoring, _ = measure("predict", folder / "plain", parts, "-o", folder / "scored.parquet")
        print("| model | every | times predict | peak GiB |\n|---|---|---|---|")
        for model in ("plain", "groups"):
            for every in ("1mo", "1d"):
                seconds, peak = measure("monitor", folder / model, parts, "--every", every)
                print(f"| {model} | {every} | {seconds / scoring:.1f} | {peak:.2f} |", flush=True)


if __name__ == "__main__":
    main()
