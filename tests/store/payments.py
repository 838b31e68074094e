"""Synthetic payments with chargebacks, cards and logins, and a model that uses them all."""

from datetime import datetime, timedelta
from functools import cache

import numpy as np
import polars as pl

import rarecast
from rarecast._cli.transactions import synthetic_payments
from tests.seams import short_bootstrap

START, LAUNCH, END = datetime(2025, 1, 1), datetime(2025, 3, 2), datetime(2025, 3, 4)
ACTIONS = {"approve": [0, "15 + amount"], "review": [4, 4], "block": ["10 + 0.1 * amount", 0]}
TIME = pl.col("timestamp")


@cache
def tables():
    """Return the payments with their final labels, the cards, and the logins."""
    random = np.random.default_rng(0)
    rows = synthetic_payments(150, 62, start=START, seed=0, terminals=150)
    names = rows["card"].unique().sort()
    cards = pl.DataFrame({"card": names, "age": random.integers(18, 80, len(names))})
    is_old = rows.join(cards, on="card", how="left", maintain_order="left")["age"] > 70
    takeover = random.random(rows.height) < 0.02
    of_age = is_old.to_numpy() & (random.random(rows.height) < 0.1)
    fraud = pl.Series((rows["fraud"].to_numpy() == 1) | takeover | of_age)
    delay = pl.Series(random.uniform(0.05, 4, rows.height) * 86_400_000).cast(pl.Duration("ms"))
    rows = rows.with_row_index("id").with_columns(
        fraud=fraud.cast(pl.Int64), reported=pl.when(fraud).then(TIME + delay)
    )
    before = rows.select("card", at=TIME - timedelta(minutes=7), kind=pl.lit("ok"))
    logins = pl.concat(
        [
            before.filter(random.random(rows.height) < 0.4),
            before.filter(takeover).with_columns(kind=pl.lit("reset")),
        ]
    )
    return rows, cards, logins.sort("at")


def as_of(today):
    """Return the payments before a time, with the chargebacks that had come by then."""
    has_come = (pl.col("reported") < today).fill_null(False)
    rows = tables()[0].filter(today > TIME)
    return rows.with_columns(pl.when(has_come).then("reported"), fraud=has_come.cast(pl.Int64))


def related_as_of(today):
    _, cards, logins = tables()
    return {"cards": cards, "logins": logins.filter(pl.col("at") < today)}


def new_records():
    return tables()[0].filter(TIME >= LAUNCH).drop("fraud", "reported").to_dicts()


@cache
def model(threshold=None):
    related = related_as_of(LAUNCH)
    with short_bootstrap():
        return rarecast.train(
            as_of(LAUNCH),
            "fraud",
            time="timestamp",
            label_time="reported",
            entities=["card", "terminal"],
            related={
                "cards": {"data": related["cards"], "on": "card"},
                "logins": {"data": related["logins"], "on": "card", "time": "at"},
            },
            ignore="id",
            learner="logistic",
            threshold=threshold or ACTIONS,
            test_size=0,
        )


def offline(records, history=None):
    """Return the probabilities that the library gives, knowing every row and label."""
    history = tables()[0] if history is None else history
    scored = model().predict_table(records, history=history, related=related_as_of(END))
    return scored["probability"].to_list()
