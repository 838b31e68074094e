"""The demo's tables: synthetic card payments, of which about one in seventy is fraud."""

from datetime import datetime

import numpy as np
import polars as pl

from rarecast._core.odds import sigmoid

# For each kind of merchant: share of payments, typical amount, share online, added log-odds.
_MERCHANTS = {
    "groceries": (0.30, 32, 0.08, -0.9),
    "restaurants": (0.19, 24, 0.15, -0.5),
    "fuel": (0.12, 48, 0.00, 0.1),
    "clothing": (0.11, 58, 0.50, 0.0),
    "pharmacy": (0.07, 17, 0.12, -0.7),
    "digital goods": (0.08, 11, 1.00, 0.7),
    "electronics": (0.06, 170, 0.60, 1.1),
    "travel": (0.05, 240, 0.80, 0.5),
    "gift cards": (0.02, 60, 0.70, 2.0),
}
_DEVICES = {"known phone": 0.55, "known computer": 0.30, "new device": 0.15}
_DAYS = 30


def synthetic_transactions(rows: int, *, start: datetime, first_id: int, seed: int) -> pl.DataFrame:
    """Draw a month of payments in time order."""
    random = np.random.default_rng(seed)
    share, typical, online_share, merchant_risk = np.array(list(_MERCHANTS.values())).T
    merchant = random.choice(len(share), rows, p=share)
    online = random.random(rows) < online_share[merchant]
    abroad = random.random(rows) < np.where(online, 0.12, 0.04)
    device = random.choice(list(_DEVICES), rows, p=list(_DEVICES.values()))
    hour = np.where(
        random.random(rows) < 0.1, random.uniform(0, 24, rows), random.normal(14, 4, rows)
    )
    seconds = np.sort(random.integers(_DAYS, size=rows) * 86_400 + (hour % 24 * 3600).astype(int))
    size = random.normal(0, 0.75, rows)
    distance = np.exp(random.normal(np.where(abroad, 6.8, 1.6), np.where(abroad, 0.7, 1.1)))
    card_age = np.ceil(random.gamma(1.6, 420, rows))
    recent = random.negative_binomial(2, 0.55, rows)
    declined = random.binomial(3, np.where(random.random(rows) < 0.05, 0.4, 0.005))

    log_odds = (
        -8.0
        + merchant_risk[merchant]
        + 0.8 * online
        + 1.7 * abroad
        + 2.8 * (online & (device == "new device"))
        + 1.8 * (seconds % 86_400 < 5 * 3600)
        + 1.9 * np.maximum(size - 0.3, 0)
        + 0.35 * ~online * np.log1p(distance / 20)
        + 1.6 * np.exp(-card_age / 90)
        + 0.45 * recent
        + 1.5 * declined
    )
    table = pl.DataFrame(
        {
            "transaction_id": [f"T{number:07d}" for number in range(first_id, first_id + rows)],
            "timestamp": np.datetime64(start, "ms") + seconds.astype("timedelta64[s]"),
            "amount": np.round(typical[merchant] * np.exp(size), 2),
            "merchant": np.array(list(_MERCHANTS))[merchant],
            "channel": np.where(online, "online", "in person"),
            "country": np.where(abroad, "abroad", "home"),
            "device": device,
            "distance_km": np.round(distance, 1),
            "card_age_days": card_age.astype(int),
            "payments_last_day": recent,
            "declines_last_hour": declined,
            "fraud": (random.random(rows) < sigmoid(log_odds)).astype(int),
        }
    )
    # A shop has no device to recognise, and a website has no place to measure to.
    return table.with_columns(
        pl.col("timestamp").dt.to_string("%Y-%m-%d %H:%M:%S"),
        device=pl.when(pl.Series(online)).then("device"),
        distance_km=pl.when(pl.Series(~online)).then("distance_km"),
    )


def synthetic_payments(
    cards: int, days: int, *, start: datetime, seed: int, terminals: int | None = None
) -> pl.DataFrame:
    """Draw raw payments in time order, whose fraud shows only in a card's or a terminal's past.

    A stolen card makes a burst of payments that are large for that card. A tampered terminal has
    fraud in most of its payments, for four weeks.
    """
    random = np.random.default_rng(seed)
    terminals, usual = terminals or cards // 3, np.exp(random.normal(3.5, 0.9, cards))
    genuine = np.repeat(np.arange(cards), random.poisson(days * random.gamma(4, 0.2, cards)))
    stolen = random.integers(cards, size=cards * days // 500)
    theft = np.repeat(np.arange(len(stolen)), 1 + random.poisson(3, len(stolen)))
    stolen_on = random.uniform(0, days, len(stolen))[theft] + random.exponential(0.2, len(theft))
    card = np.append(genuine, stolen[theft])
    day = np.append(random.uniform(0, days, len(genuine)), stolen_on)
    is_theft = np.arange(len(card)) >= len(genuine)
    terminal = random.integers(terminals, size=len(card))
    tampered_on = random.uniform(-28, 100 * 28, terminals)[terminal]
    is_tampered = (tampered_on < day) & (day < tampered_on + 28)
    table = pl.DataFrame(
        {
            "timestamp": np.datetime64(start, "ms") + (day * 86_400).astype("timedelta64[s]"),
            "card": [f"C{number:05d}" for number in card],
            "terminal": [f"T{number:04d}" for number in terminal],
            "amount": np.round(usual[card] * np.exp(random.normal(1.5 * is_theft, 0.4)), 2),
            "fraud": (is_theft | (is_tampered & (random.random(len(card)) < 0.6))).astype(int),
        }
    )
    return table.filter(day < days).sort("timestamp", maintain_order=True)


def synthetic_chargebacks(payments: pl.DataFrame, *, seed: int) -> pl.DataFrame:
    """Draw the time at which each fraud is reported: as a rule in three days, at most in seven."""
    frauds = payments.filter(fraud=1).select("timestamp", "card").unique(maintain_order=True)
    days = np.random.default_rng(seed).lognormal(np.log(3), 0.45, frauds.height).clip(max=7)
    seconds = pl.lit(pl.Series((days * 86_400).astype(np.int64)))
    return frauds.with_columns(reported=pl.col("timestamp") + pl.duration(seconds=seconds))
