"""The synthetic table of the training benchmarks: 30 standard normals, 0.13% events."""

import numpy as np
import polars as pl

PART_ROWS = 250_000


def draw(rows, seed):
    """Return a table with the target `y`, and each row's true probability."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((30, rows))
    log_odds = (
        -9
        + x[0]
        + 0.8 * np.abs(x[1])
        + 0.8 * x[2] * x[3]
        + 1.5 * ((x[4] > 1) & (x[5] < 0))
        + np.sin(2 * x[6])
        + 0.25 * x[7:15].sum(axis=0)
    )
    truth = 1 / (1 + np.exp(-log_odds))
    columns = {f"x{j}": column for j, column in enumerate(x)}
    return pl.DataFrame({**columns, "y": rng.random(rows) < truth}), truth


def write_parts(folder, rows):
    """Fill a new folder with Parquet parts."""
    folder.mkdir()
    for part, start in enumerate(range(0, rows, PART_ROWS)):
        table, _ = draw(min(PART_ROWS, rows - start), seed=part)
        table.write_parquet(folder / f"part-{part:05}.parquet", compression="uncompressed")
    return folder
