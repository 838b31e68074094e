"""Training on a local Dask cluster: time, the driver's memory and the bytes that it moves.

    python benchmarks/cluster.py [--rows 2000000 20000000] [--folder DIR]

Each driver is a fresh process, apart from the scheduler and the workers. Bytes are those of the
pickled tasks and results. `learner="lightgbm"` keeps the passes, which are what scales, in view.
"""

import argparse
import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from unittest import mock

from distributed import Client
from population import draw, write_parts

import rarecast
from rarecast import _cluster as runner
from rarecast._cluster import connect


def peak_gib():
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 2**20


def drive(address, parts):
    moved = {"sent": 0, "received": 0}

    pickled, mapped = runner._pickled, runner.Cluster.map

    def counting_pickled(value):
        content, futures = pickled(value)
        moved["sent"] += len(content)
        return content, futures

    def counting_map(cluster, function, items):
        for result in mapped(cluster, function, items):
            moved["received"] += len(pickle.dumps(result))
            yield result

    with Client(address) as client:
        rarecast.train(draw(50_000, 0)[0], "y", learner="lightgbm", client=client)  # warms up
        with (
            mock.patch.object(runner, "_pickled", counting_pickled),
            mock.patch.object(runner.Cluster, "map", counting_map),
        ):
            start = perf_counter()
            rarecast.train(parts, "y", learner="lightgbm", client=client)
            return perf_counter() - start, peak_gib(), moved["sent"], moved["received"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[2_000_000, 20_000_000])
    parser.add_argument("--folder")
    options = parser.parse_args()
    print("| rows | data MB | workers | seconds | driver peak GiB | MB sent | MB received |")
    print("|---|---|---|---|---|---|---|")
    for rows in options.rows:
        with TemporaryDirectory(dir=options.folder) as folder:
            parts = write_parts(Path(folder) / "parts", rows)
            size = sum(part.stat().st_size for part in parts.iterdir())
            for workers in (1, 2):
                with (
                    connect(None, workers) as client,
                    ProcessPoolExecutor(1, get_context("spawn")) as pool,
                ):
                    seconds, peak, sent, received = pool.submit(
                        drive, client.scheduler.address, parts
                    ).result()
                print(
                    f"| {rows:,} | {size / 1e6:,.0f} | {workers} | {seconds:.1f} | {peak:.2f} | "
                    f"{sent / 1e6:.0f} | {received / 1e6:.0f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
