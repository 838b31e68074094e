"""Synthetic loans whose true probabilities are known, and faults to plant in them."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.optimize import brentq
from scipy.special import expit

import rarecast
from benchmarks.monitored_tables import MONTHS

ROWS, RATE = 5000, 0.03  # a month's rows, and the share of them that default
LISTED = 0.015  # the share of the rows on the watch list


@dataclass(frozen=True)
class Fault:
    """A fault from one month to another, counted from 0. What its ``size`` is depends on its kind.

    unit: a factor on ``column``. empty, stuck: nothing. rate: a factor on the odds. slope: a factor
    on the log-odds. decay: the same, on the part that ``column`` gives if one is named. floor: a
    shift towards riskier cases, in standard deviations, which leaves the probabilities true.
    """

    kind: str
    first: int
    last: int = 11
    size: float = 1.0
    column: str | None = None


def loans(seed, faults=(), months=12, rows=ROWS, start=12):
    """Return some months of loans. The column "truth" has each row's probability of default."""
    random = np.random.default_rng([seed, start])
    return pl.concat(
        _month(random, start + month, rows, [f for f in faults if f.first <= month <= f.last])
        for month in range(months)
    )


def trained(seed, threshold="min_precision=0.3", learner="lightgbm"):
    """Train on the last six months of the year before."""
    table = loans(seed, months=6, start=6).drop("truth")
    options = {"learner": learner, "threshold": threshold, "random_state": seed, "n_jobs": 1}
    return rarecast.train(table, "default", time="day", progress=False, **options)


def _month(random, index, rows, faults):
    debt, arrears, income, weather = random.normal(size=(4, rows))
    listed = random.random(rows) < LISTED
    effects = {"debt": 1.45 * debt, "arrears": 0.7 * arrears, "income": -0.2 * income}
    effects["watch_list"] = 3.5 * listed
    odds, shift = 1.0, 0.0
    for fault in faults:
        if fault.kind in ("slope", "decay"):
            for name in [fault.column] if fault.column else effects:
                effects[name] = effects[name] * fault.size
        odds *= fault.size if fault.kind == "rate" else 1
        shift += fault.size if fault.kind == "floor" else 0
    # A change of slope or a decay leaves the event rate as it was.
    risk = sum(effects.values())
    intercept = brentq(lambda a: expit(a + risk).mean() - RATE, -30, 0) + np.log(odds)
    per_shift = effects["debt"] @ debt / (debt @ debt) + effects["arrears"].std()
    truth = expit(intercept + risk + shift * per_shift)
    days = (MONTHS[index + 1] - MONTHS[index]).astype(int)
    table = pl.DataFrame(
        {
            "day": MONTHS[index] + random.integers(days, size=rows),
            "debt": debt + shift,
            "arrears": arrears + shift,
            "income": np.exp(10 + 0.5 * income),
            "weather": weather,
            "watch_list": listed,
            "default": random.random(rows) < truth,
            "truth": truth,
        }
    )
    for fault in faults:
        table = table.with_columns(_broken(fault))
    return table


def _broken(fault):
    """Return the column as a broken feed gives it."""
    if fault.kind == "unit":
        return [pl.col(fault.column) * fault.size]
    if fault.kind == "empty":
        return [pl.lit(None, pl.Float64).alias(fault.column)]
    return [pl.lit(False).alias(fault.column)] if fault.kind == "stuck" else []
