"""Actions and their costs worked through row by row, as a reference, and a table to run them on."""

import numpy as np

from tests.queues import payments

ACTIONS = {
    "approve": [0, "15 + amount"],
    "step_up": ["0.9 + 0.008 * amount", "5.35 + 0.35 * amount"],
    "review": ["4.2 + 0.002 * amount", "4.75 + 0.05 * amount"],
    "block": ["10 + 0.1 * amount", 0],
}


def costs_of(amount):
    """Return each of `ACTIONS`' costs for a non-event and for an event."""
    return {
        "approve": (0, 15 + amount),
        "step_up": (0.9 + 0.008 * amount, 5.35 + 0.35 * amount),
        "review": (4.2 + 0.002 * amount, 4.75 + 0.05 * amount),
        "block": (10 + 0.1 * amount, 0),
    }


def cheapest(probability, amount, among=tuple(ACTIONS)):
    """Return each row's action of least expected cost."""
    chosen = []
    for p, costs in zip(probability, map(costs_of, amount), strict=True):
        expected = {name: (1 - p) * costs[name][0] + p * costs[name][1] for name in among}
        chosen.append(min(expected, key=expected.get))
    return chosen


def total_cost(actions, rows):
    """Add up what each row's action cost. One name stands for that action in every row."""
    actions = [actions] * rows.height if isinstance(actions, str) else actions
    return sum(
        row.get("weight", 1) * costs_of(row["amount"])[action][row["y"]]
        for action, row in zip(actions, rows.to_dicts(), strict=True)
    )


def priced_payments(seed=0, **options):
    """Return synthetic payments with amounts. One in fifty is a refund."""
    table, rng = payments(seed=seed, **options), np.random.default_rng(seed + 100)
    sign = np.where(rng.random(table.height) < 0.02, -1, 1)
    return table.with_columns(amount=sign * rng.lognormal(3.5, 1, table.height).round(2))
