"""Synthetic tables for monitoring: a year to train on, and a later year in which things change."""

from dataclasses import dataclass
from datetime import date
from statistics import NormalDist

import numpy as np
import polars as pl

ROWS, EVENTS = 5000, 100  # in a month
SIGNAL = 5  # columns at most; the others are noise
MONTHS = pl.date_range(date(2024, 1, 1), date(2026, 1, 1), "1mo", eager=True).to_numpy()


@dataclass(frozen=True)
class Month:
    """How one month's rows are drawn. Each class is normal, so the true model is logistic."""

    auc: float = 0.9
    events: float = EVENTS
    shift: float = 0.0  # of the columns with signal, in standard deviations; the relation stays
    unit: float = 1.0  # of the column "amount"


def month_table(random, month, index, columns, bursts, rows=ROWS):
    """Return one month. With bursts, a card's rows resemble each other and share one outcome."""
    signal = min(columns, SIGNAL)
    distance = np.sqrt(2) * NormalDist().inv_cdf(month.auc)
    direction = np.full(signal, distance / np.sqrt(signal))
    sizes = random.geometric(1 / 4, rows // 4) if bursts else np.ones(rows, np.int64)
    rate, cases = month.events / ROWS, len(sizes)
    x = random.normal(size=(cases, columns))
    x[:, :signal] += np.outer(random.random(cases) < rate, direction)
    x[:, 0] += month.shift
    x[:, 1] -= month.shift / 2
    log_odds = np.log(rate / (1 - rate)) + x[:, :signal] @ direction - distance**2 / 2
    event = random.random(cases) < 1 / (1 + np.exp(-log_odds))
    days = (MONTHS[index + 1] - MONTHS[index]).astype(int)
    day, card = (
        MONTHS[index] + random.integers(days, size=cases),
        np.repeat(np.arange(cases), sizes),
    )
    x = x[card] + bursts * random.normal(0, 0.2, (len(card), columns))
    table = {"day": day[card], "card": card + index * 10**7, "fraud": event[card]}
    table["amount"] = month.unit * 50 * np.exp(0.8 * x[:, 0])
    return pl.DataFrame(table | {f"x{j}": x[:, j] for j in range(1, columns)})


def training_table(seed, columns, bursts=False, months=6):
    """Return steady months of the first year."""
    random = np.random.default_rng([seed, 0])
    return pl.concat(month_table(random, Month(), i, columns, bursts) for i in range(months))


def later_year(seed, columns, months, bursts=False):
    """Return the second year, drawn month by month as given."""
    random = np.random.default_rng([seed, 1])
    return pl.concat(month_table(random, m, 12 + i, columns, bursts) for i, m in enumerate(months))
