"""`train` on one long Parquet file, beside the same rows as a folder of parts.

    python benchmarks/training_parquet.py [--rows 2000000] [--threads 2] [--repeats 3]

The file has Polars' default row groups. Each time is the best of the repeats, which alternate.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import polars as pl
from population import draw, write_parts

import rarecast


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    fresh, _ = draw(50_000, seed=1000)
    rarecast.train(fresh, "y")  # imports and kernels
    print("| learner | parts, s | one file, s | times as long | same scores |\n" + "|---" * 5 + "|")
    with TemporaryDirectory() as name:
        parts, file = write_parts(Path(name) / "parts", options.rows), Path(name) / "all.parquet"
        pl.read_parquet(sorted(parts.iterdir())).write_parquet(file, compression="uncompressed")
        for learner in ("lightgbm", "auto"):
            best, scores = {parts: np.inf, file: np.inf}, {}
            for path in [parts, file] * options.repeats:
                start = perf_counter()
                model = rarecast.train(path, "y", learner=learner, n_jobs=options.threads)
                best[path] = min(best[path], perf_counter() - start)
                scores[path] = model.predict_proba(fresh)
            times = f"{best[parts]:.1f} | {best[file]:.1f} | {best[file] / best[parts]:.2f}"
            print(f"| {learner} | {times} | {np.array_equal(*scores.values())} |", flush=True)


if __name__ == "__main__":
    main()
