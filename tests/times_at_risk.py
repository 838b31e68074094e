"""Synthetic tables whose rows were not watched equally long, with their true rates and risks."""

import numpy as np
import polars as pl

HORIZON = 365.0
FOLLOW_UP = {"pos_label": "failed", "duration": "days", "horizon": HORIZON, "competing": ["sold"]}


def _columns(random, rows):
    columns = dict(zip("abc", random.normal(size=(3, rows)), strict=True))
    return columns | {"kind": random.choice(["p", "q", "r"], rows)}


def claims(rows, seed=0, *, base=0.05, signal=1.0, power=1.0, spread=0.0):
    """Return policies and their true rates. Risky ones are cancelled sooner.

    Claims grow with a ``power`` of the exposure, and ``spread`` overdisperses them.
    """
    random = np.random.default_rng(seed)
    columns = _columns(random, rows)
    effect = signal * (
        0.7 * columns["a"] + 0.4 * (columns["b"] > 0) + 0.3 * (columns["kind"] == "p")
    )
    years = (0.02 + random.exponential(1.5 * np.exp(-0.6 * effect))).clip(max=2)
    rate = base * np.exp(effect) * years ** (power - 1)
    frailty = random.gamma(1 / spread, spread, rows) if spread else 1
    counts = random.poisson(rate * years * frailty)
    return pl.DataFrame(columns | {"years": years, "claims": counts}), rate


def machines(rows, seed=0, *, base=0.05, signal=1.0, follows=0.8, sold=0.3, shape=1.5):
    """Return machines and their true risks of failing within the horizon.

    Failures have a Weibull ``shape``, except that those of one kind come early. Sales compete, and
    the hazard of censoring ``follows`` the risk.
    """
    random = np.random.default_rng(seed)
    columns = _columns(random, rows)
    effect = signal * (0.7 * columns["a"] + 0.4 * (columns["b"] > 0))
    shapes = np.where((columns["kind"] == "p") & (signal > 0), 0.7, shape)
    hazard = base * np.exp(effect)
    sales = sold * np.exp(signal * (0.5 * columns["a"] + 0.5 * columns["c"])) + 1e-12
    draws = random.exponential(size=(3, rows))
    ends = np.array(
        [
            (draws[0] / hazard) ** (1 / shapes),
            draws[1] / sales,
            (draws[2] / (0.6 * np.exp(follows * columns["a"]))).clip(max=1.5),
        ]
    )
    passed = (np.arange(100)[:, None] + 0.5) / 100  # of the hazard up to the horizon
    risk = (hazard * np.exp(-hazard * passed - sales * passed ** (1 / shapes))).mean(axis=0)
    status = np.array(["failed", "sold", "running"])[ends.argmin(axis=0)]
    return pl.DataFrame(columns | {"days": HORIZON * ends.min(axis=0), "status": status}), risk
