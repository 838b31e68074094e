"""Synthetic payments, risky in a burst, at a leaking terminal, on some cards and after a login."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

import rarecast

START, CUT = datetime(2025, 1, 1), datetime(2025, 4, 1)
DAY, _DAYS, _CARDS, _TERMINALS = 86_400, 94, 400, 40
_NEW_CARDS = 8  # are issued after CUT, so a service first learns of them from /events
LABELS = ["fraud", "reported"]


def _at(seconds):
    return pl.Series([START + timedelta(seconds=float(second)) for second in seconds])


def tables(rows=6000):
    """Return the payments, the cards and the logins."""
    rng = np.random.default_rng(0)
    paid, card = np.sort(rng.uniform(0, _DAYS * DAY, rows)), rng.integers(_CARDS, size=rows)
    is_too_early = (card >= _CARDS - _NEW_CARDS) & (paid < (CUT - START).total_seconds())
    card[is_too_early] = rng.integers(_CARDS - _NEW_CARDS, size=is_too_early.sum())
    in_burst = np.zeros(rows, bool)
    for first in rng.choice(rows - 4, rows // 60):
        card[first : first + 4], in_burst[first + 1 : first + 4] = card[first], True
    terminal = rng.integers(_TERMINALS, size=rows)
    leaks = (rng.random((_TERMINALS, 4)) < 0.1)[terminal, (paid // (24 * DAY)).astype(int)]
    is_prepaid, is_attack = rng.random(_CARDS) < 0.2, rng.random(rows) < 0.05
    risk = 0.005 + 0.6 * (in_burst | leaks | is_attack) + 0.15 * is_prepaid[card]
    fraud = rng.random(rows) < risk
    payments = pl.DataFrame(
        {
            "payment": [f"p{row}" for row in range(rows)],
            "at": _at(paid),
            "card": [f"c{k}" for k in card],
            "terminal": [f"t{k}" for k in terminal],
            "amount": rng.lognormal(3, 1, rows).round(2),
            "fraud": fraud.astype(int),
            "reported": _at(paid + rng.uniform(600, DAY, rows)).scatter(np.where(~fraud)[0], None),
        }
    )
    cards = pl.DataFrame(
        {"card": [f"c{k}" for k in range(_CARDS)], "plan": np.where(is_prepaid, "prepaid", "debit")}
    )
    usual = rng.uniform(-5 * DAY, _DAYS * DAY, rows)
    failed = paid[is_attack] - rng.uniform(60, 3000, is_attack.sum())
    logins = {
        "card": [f"c{k}" for k in (*rng.integers(_CARDS, size=rows), *card[is_attack])],
        "at": _at([*usual, *failed]),
        "event": ["ok"] * rows + ["failed"] * len(failed),
    }
    return payments, cards, pl.DataFrame(logins).sort("at")


def sent(frame):
    """Return a table's rows as a client sends them."""
    return frame.with_columns(pl.col(pl.Datetime).dt.to_string()).to_dicts()


class Shop:
    """A model of the payments before `CUT`, and the files that a service starts from."""

    def __init__(self, folder):
        self.folder, self.path = folder, folder / "model.rarecast"
        self.payments, self.cards, self.logins = tables()
        self.earlier = self.payments.filter(pl.col("at") < CUT)
        self.later = self.payments.filter(pl.col("at") >= CUT)
        logins = self.logins.filter(pl.col("at") < CUT)
        self.new_cards = self.cards.tail(_NEW_CARDS)
        self.model = self.train(30)
        self.model.save(self.path)
        self.earlier.write_parquet(folder / "history.parquet")
        self.cards.head(-_NEW_CARDS).write_parquet(folder / "cards.parquet")
        logins.write_parquet(folder / "logins.parquet")

    def train(self, trees):
        related = {
            "cards": {"data": self.cards, "on": "card"},
            "logins": {"data": self.logins, "on": "card", "time": "at"},
        }
        return rarecast.train(
            self.earlier,
            "fraud",
            ignore="payment",
            time="at",
            entities=["card", "terminal"],
            label_time="reported",
            related=related,
            learner="lightgbm",
            learner_params={"num_iterations": trees, "learning_rate": 0.2},
            n_jobs=1,
        )

    def arguments(self, store, model=None):
        """Return the arguments of `rarecast` that serve the model."""
        return [
            *("serve", model or self.path, "--store", store, "--id", "payment"),
            *("--history", self.folder / "history.parquet"),
            *(f"--related={name}={self.folder / name}.parquet" for name in ("cards", "logins")),
        ]
