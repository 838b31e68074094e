"""Synthetic predictions, and names that some format would take for markup."""

import numpy as np
import polars as pl
from msgspec import structs

from rarecast import Report

AWKWARD = [
    "</script><script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    r"$\frac{a$ and $b$",
    "[red]x[/] *a* `b` | [c](d)",
    "\x1b[2Jwipe\r\nnext\u202e",
    "_北海道の金額",
]

LONG = [f"churn_model_release_{n}_with_isotonic_calibration_score" for n in (1, 2, 3)]
LONG_JAPANESE = [
    f"解約予測モデルの第{n}版による較正済みの予測確率と本番環境の記録" for n in "一二三"
]


def true_probabilities(rows, centre=-5.0, seed=0):
    random = np.random.default_rng(seed)
    probability = 1 / (1 + np.exp(-random.normal(centre, 1.8, rows)))
    return random.random(rows) < probability, probability


def scaled_odds(probability, factor):
    return factor * probability / (1 - probability + factor * probability)


def altered(report, **fields):
    """Return the report with other values of some fields, each in whichever section has it."""
    evidence = report._evidence
    for name, value in fields.items():
        if name not in evidence.__struct_fields__:
            sections = structs.asdict(evidence)
            [section] = (s for s, of in sections.items() if hasattr(of, name))
            name, value = section, structs.replace(sections[section], **{name: value})
        evidence = structs.replace(evidence, **{name: value})
    return Report(evidence)


def table(rows=3000):
    amount, noise = np.random.default_rng(0).logistic(size=(2, rows))
    return pl.DataFrame({"amount": amount, "price": np.exp(amount / 2), "y": amount + noise > 4})
