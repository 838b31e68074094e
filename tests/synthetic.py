"""Synthetic tables whose true probabilities are known."""

import numpy as np
import polars as pl
from scipy.special import expit


def claims(rows=6000, seed=0, intercept=-3.6):
    """Return a table with the target `y`, and each row's true probability."""
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, rows))
    region = rng.choice(["north", "south", "east"], rows)
    truth = expit(intercept + 1.2 * a - 0.6 * b + 0.8 * (region == "south"))
    columns = {"a": a, "b": b, "noise": noise, "region": region, "y": rng.random(rows) < truth}
    return pl.DataFrame(columns), truth


def in_parts(table, folder, parts):
    """Write a table as a folder of Parquet files."""
    folder.mkdir()
    for index, rows in enumerate(np.array_split(np.arange(table.height), parts)):
        table[rows].write_parquet(folder / f"part-{index:03}.parquet")
    return folder


def estimate(report, metric, model="model"):
    return report.metrics.filter(metric=metric, model=model)["estimate"].item()


def codes(model):
    return {finding.code: finding for finding in model.report.findings}


def messages(rows=3000, seed=0, signal=0.8):
    """Return notes of random words. With this chance, an event's has "refund" in it."""
    rng = np.random.default_rng(seed)
    words = ["".join(word) for word in np.random.default_rng(0).choice([*"abcdeghiklmo"], (400, 5))]
    event = rng.random(rows) < 0.1
    notes = rng.choice(words, (rows, 7)).astype(object)
    notes[rng.random(rows) < np.where(event, signal, signal / 40), 3] = "Refund"
    return pl.DataFrame(
        {"note": [" ".join(note) for note in notes], "x": rng.normal(size=rows), "y": event}
    )
