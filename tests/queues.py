"""A queue worked through row by row, as a reference, and a table to run one on."""

from collections import defaultdict
from datetime import datetime

import numpy as np
import polars as pl
from scipy.special import expit

MONDAY = datetime(2024, 1, 1)


def ranks_of(probability, period, entity):
    """Return each row's rank in its period, or None if a riskier row stands for its entity."""
    probability, period, entity = map(list, (probability, period, entity))
    ranks, taken = [None] * len(probability), defaultdict(set)
    for row in sorted(range(len(probability)), key=lambda row: -probability[row]):
        case = ("row", row) if entity[row] is None else entity[row]
        if case not in taken[period[row]]:
            taken[period[row]].add(case)
            ranks[row] = len(taken[period[row]])
    return ranks


def counts_by_period(probability, event, period, entity, size):
    """Return each period's entities that were caught, flagged wrongly and missed."""
    flagged, events = defaultdict(set), defaultdict(set)
    rows = zip(ranks_of(probability, period, entity), event, period, entity, strict=True)
    for row, (rank, is_event, when, who) in enumerate(rows):
        case = ("row", row) if who is None else who
        if rank is not None and rank <= size:
            flagged[when].add(case)
        if is_event:
            events[when].add(case)
    return {
        when: (len(alerts & events[when]), len(alerts - events[when]), len(events[when] - alerts))
        for when, alerts in flagged.items()
    }


def reported_counts(report):
    """Return the same from a report."""
    counts = report.periods.pivot("metric", index="period", values="estimate")
    return {row[0]: row[1:] for row in counts.select("period", "tp", "fp", "fn").rows()}


def payments(days=28, a_day=200, cards=150, seed=0, signal=lambda day: 1.5):
    """Return payments in time order. ``signal`` gives the effect of `x` on each day."""
    rng, rows = np.random.default_rng(seed), days * a_day
    day = np.sort(rng.uniform(0, days, rows))
    x, other = rng.normal(size=(2, rows))
    share = signal(day) / 1.5  # the rest of the risk is hidden, so the event rate stays the same
    risk = 1.5 * (share * x + np.sqrt(1 - share**2) * rng.normal(size=rows))
    return pl.DataFrame(
        {
            "at": np.datetime64(MONDAY, "us") + (day * 86_400).astype("timedelta64[s]"),
            "card": [f"c{each}" for each in rng.integers(0, cards, rows)],
            "x": x,
            "other": other,
            "y": rng.random(rows) < expit(risk - 3.6),
        }
    )
