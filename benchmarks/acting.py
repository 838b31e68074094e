"""Synthetic cases whose labels come late, and a model's blocks, which hide some of them."""

import numpy as np
import polars as pl
from scipy.special import expit

ROLES = {"label_time": "reported", "blocked": "blocked", "logged": "logged", "audited": "audited"}


def cases(seed, rows, days, start=0, intercept=-4.6):
    """Return cases with their final labels. A report takes 5 to 90 days, and 25 as a rule."""
    random = np.random.default_rng([seed, start])
    a, b, c = random.normal(size=(3, rows))
    truth = expit(intercept + 1.5 * a + 0.8 * b)
    day, event = np.sort(random.uniform(start, start + days, rows)), random.random(rows) < truth
    delay = random.lognormal(np.log(25), 0.65, rows).clip(5, 90)
    reported = pl.Series(np.where(event, day + delay, np.nan), nan_to_null=True)
    amount = random.lognormal(3, 1, rows).round(2)
    columns = {"day": day, "a": a, "b": b, "c": c, "amount": amount, "reported": reported}
    return pl.DataFrame({**columns, "fraud": event.astype(int), "truth": truth})


def as_of(table, today, time="day"):
    """Return the rows before a time, with only the reports that had come by then."""
    has_come = (pl.col("reported") < today).fill_null(False)
    return table.filter(pl.col(time) < today).with_columns(
        pl.when(has_come).then("reported"), fraud=pl.col("fraud") * has_come
    )


def with_blocks(table, probability, cut, audit=0.0, seed=0):
    """Block the rows that reach a probability, but for a random share, and hide their outcomes."""
    is_risky = probability >= cut
    audited = is_risky & (np.random.default_rng(seed).random(len(table)) < audit)
    marked = table.with_columns(blocked=is_risky & ~audited, logged=probability, audited=audited)
    return marked.with_columns(
        pl.when(~pl.col("blocked")).then(name) for name in ("fraud", "reported")
    )
