"""Synthetic payments whose truth is known, and stores that a service has made of them."""

import json

import numpy as np
import polars as pl

import rarecast
from tests.seams import main
from tests.server.in_process import Service

LAUNCH, TODAY = 100, 160
PLAIN = {"time": "day", "ignore": ["key", "card"], "learner": "logistic", "threshold": 0.3}


def payments(rows=16_000, seed=0):
    """Return rows with their final labels, which are reported after 8 days on average."""
    random = np.random.default_rng(seed)
    day, (x, z) = np.sort(random.uniform(0, TODAY, rows)), random.normal(size=(2, rows))
    card = random.integers(0, 300, rows)
    risk = 1 / (1 + np.exp(3.2 - 1.3 * x - 0.9 * z - 0.8 * (card % 2)))
    fraud = random.random(rows) < risk
    reported = np.where(fraud, day + random.exponential(8, rows).clip(max=30), np.nan)
    columns = {"key": np.arange(rows), "day": day, "card": [f"c{c}" for c in card], "x": x, "z": z}
    columns |= {"fraud": np.where(fraud, "fraud", "fine"), "reported": reported}
    return pl.DataFrame(columns, nan_to_null=True)


def cards():
    return pl.DataFrame({"card": [f"c{c}" for c in range(300)], "tier": np.arange(300) % 2})


def known_at(rows, day):
    """Return the rows before a day, with the labels that had come by then."""
    has_come = (pl.col("reported") < day).fill_null(False)
    return rows.filter(pl.col("day") < day).with_columns(
        fraud=pl.when(has_come).then("fraud").otherwise(pl.lit("fine")),
        reported=pl.when(has_come).then("reported"),
    )


def stream(service, rows, start, end, **more):
    """Send the records of some days, and then the reports of the events that were let through."""
    records = rows.filter(pl.col("day").is_between(start, end, "left")).drop("fraud", "reported")
    for some in records.with_columns(**more).iter_slices(1000):
        service.predict(some.to_dicts())
    seen = rarecast.read_table(service.store).filter(
        ~pl.col("blocked"), pl.col("model").is_not_null()
    )
    come = rows.filter(pl.col("reported") < end, pl.col("key").is_in(seen["key"].implode()))
    service.labels(come.select(id="key", label="fraud", time="reported").to_dicts())
    return service


def served(model, history, folder, **settings):
    return Service(model, history, **{"id": "key", "store": folder / "store"} | settings)


def figures(report, model="model"):
    return dict(report.metrics.filter(model=model).select("metric", "estimate").rows())


def command(capsys, *words):
    """Run a command that must succeed, and return its JSON."""
    status = main([*map(str, words), "--json"])
    out, err = capsys.readouterr()
    assert status == 0, err
    return json.loads(out)
