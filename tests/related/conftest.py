"""A synthetic shop: a payment is risky just after a failed login, and on a prepaid card."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import rarecast
from tests.seams import short_bootstrap

START, CUT = datetime(2025, 1, 1), datetime(2025, 3, 22)
QUICK = {
    "learner": "lightgbm",
    "learner_params": {"num_iterations": 30, "learning_rate": 0.2},
    "n_jobs": 1,
}


def shop(seed=0, payments=6000, customers=300, days=100):
    """Return the payments, the cards and the logins."""
    rng = np.random.default_rng(seed)

    def at(seconds):
        return pl.Series([START + timedelta(seconds=int(second)) for second in seconds])

    card, paid = (
        rng.integers(2 * customers, size=payments),
        np.sort(rng.uniform(0, days * 86400, payments)),
    )
    is_prepaid, is_attack = rng.random(2 * customers) < 0.2, rng.random(payments) < 0.08
    risk = np.where(is_attack, 0.5, 0.01) + 0.08 * is_prepaid[card]
    usual = rng.uniform(-5 * 86400, days * 86400, 2 * payments)
    failed = paid[is_attack] - rng.uniform(60, 3000, is_attack.sum())
    who = np.append(rng.integers(customers, size=len(usual)), card[is_attack] // 2)
    logins = pl.DataFrame(
        {
            "customer": [f"u{k}" for k in who],
            "at": at(np.append(usual, failed)),
            "event": ["ok"] * len(usual) + ["failed"] * len(failed),
            "seconds": np.append(rng.lognormal(3, 1, len(usual)), rng.lognormal(1, 1, len(failed))),
        }
    ).sort("at")
    cards = pl.DataFrame(
        {
            "card": [f"c{k}" for k in range(2 * customers)],
            "customer": [f"u{k // 2}" for k in range(2 * customers)],
            "plan": np.where(is_prepaid, "prepaid", "credit"),
        }
    )
    rows = {
        "at": at(paid),
        "card": [f"c{k}" for k in card],
        "amount": rng.lognormal(3, 1, payments),
    }
    return pl.DataFrame(rows | {"fraud": rng.random(payments) < risk}), cards, logins


def renamed_from(moment):
    customer = pl.when(pl.col("at") < moment).then("customer").otherwise("x" + pl.col("customer"))
    return lambda logins: logins.with_columns(customer)


def relations(cards, logins):
    return {
        "cards": {"data": cards, "on": "card"},
        "logins": {"data": logins, "on": "customer", "time": "at"},
    }


@pytest.fixture(scope="session")
def tables():
    return shop()


@pytest.fixture(scope="session")
def earlier(tables):
    return tables[0].filter(pl.col("at") < CUT)


@pytest.fixture(scope="session")
def later(tables):
    return tables[0].filter(pl.col("at") >= CUT)


@pytest.fixture(scope="session")
def related(tables):
    return {"cards": tables[1], "logins": tables[2]}


@pytest.fixture(scope="session")
def model(earlier, related):
    with short_bootstrap():
        return rarecast.train(earlier, "fraud", time="at", related=relations(**related), **QUICK)


@pytest.fixture(scope="session")
def scores(model, later, related):
    return model.predict_proba(later, related=related)[:, 1]
