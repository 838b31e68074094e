"""Random models with every kind of piece, built without training, and synthetic rows for them."""

from datetime import datetime, time, timedelta

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._api.model import Model
from rarecast._calibration.calibration_map import CalibrationMap
from rarecast._core.column import Column
from rarecast._core.label import Classes
from rarecast._features.derivation import Derived, Deriver, cross_keys
from rarecast._features.inputs import Encoder, Input, Schema
from rarecast._model.additive import AdditiveTerms, Curve, Levels
from rarecast._model.artifact import Artifact
from rarecast._model.ensemble import BagModel, Ensemble
from rarecast._model.model import FrozenModel
from rarecast._model.trees.arrays import CATEGORY, Forest
from rarecast._model.trees.component import Trees
from rarecast._thresholds.decisions import Decision

SHOPS = tuple(f"shop {n}" for n in range(50))  # enough that SQL joins a table
SCHEMA = Schema(
    (
        Input(Column("amount", "number")),
        Input(Column("count", "number", missing=("-999",))),
        Input(Column("city", "category"), ("", "bergen", "oslo", "tromsø"), spellings=()),
        Input(Column("shop", "category"), SHOPS),
        Input(Column("ordered", "date")),
        Input(Column("paid", "date")),
        Input(Column("at", "time")),
    )
)
CALIBRATIONS = {
    "none": CalibrationMap(),
    "sigmoid": CalibrationMap("sigmoid", 0.2, 1.1),
    "beta": CalibrationMap("beta", -0.3, 0.8, 0.6),
    "isotonic": CalibrationMap(
        "isotonic",
        0.1,
        knots=np.array([-3, -2, -1.9, -1, 0.3]),
        values=np.array([-4, -4, -2, -2, 1.0]),
    ),
}


def rows(count, seed=0):
    rng = np.random.default_rng(seed)
    # 64ths of a day, where rounding to the minute meets exact ties; and any microsecond.
    ordered = rng.integers(-(2 * 10**6), 2 * 10**6, count) * 1_350_000_000
    ordered += rng.integers(1_350_000_000, size=count) * (rng.random(count) < 0.5)
    moments = [datetime(1970, 1, 1) + timedelta(microseconds=int(each)) for each in ordered]
    return pl.DataFrame(
        {
            "amount": rng.normal(1, 2, count) * 10.0 ** rng.integers(-3, 4, count),
            "count": rng.choice([-999, -1, -0.5, 0, 1e-36, 1, 2, 2.5, 3, 40, 70], count),
            "city": rng.choice(["Oslo", "BERGEN", "Tromsø", ""], count),
            "shop": rng.choice(SHOPS, count),
            "ordered": moments,
            "paid": [(each + timedelta(int(rng.integers(40)))).date() for each in moments],
            "at": [time(*map(int, rng.integers([24, 60, 60, 10**6]))) for _ in moments],
        }
    )


def derived(seed=0):
    """Return a feature of every operation. The first is a cross, which the second looks up."""
    rng, inputs = np.random.default_rng(seed), Encoder(SCHEMA).matrix(rows(60, seed))
    keys = np.unique(
        np.append(cross_keys(inputs, (2, 3)), cross_keys(np.array([[1, np.nan]]), (0, 1)))
    )
    medians = np.where(rng.random(51) < 0.2, np.nan, rng.normal(size=51))
    return (
        Derived("cross", (2, 3), keys),
        Derived("lookup", (7,), rng.normal(size=len(keys) + 1)),
        Derived("cross", (2, 3, 2), np.unique(cross_keys(inputs[:20], (2, 3, 2)))),
        Derived("lookup", (2,), rng.normal(size=5)),
        Derived("lookup", (3,), np.append(medians[:-1], 0.5)),
        Derived("deviation", (3, 0), medians),
        Derived("difference", (5, 4)),
        Derived("ratio", (0, 1)),
        Derived("sum", (0, 1, 6), np.array([1, -0.37, 12.0])),
        Derived("product", (0, 1, 6), np.array([1, -1, 1.0])),
        Derived("product", (0, 1), np.array([-1, 1.0])),
        *(Derived(part, (4,)) for part in ("weekday", "day_of_year", "hour", "day")),
        Derived("log_ratio", (0, 1)),
    )


def forest(parents, feature, threshold, split_type=0, missing_stays=False, codes=None, seed=0):
    """Return trees with random leaves. ``parents`` has a list for each tree."""
    counts = np.array([len(each) for each in parents], np.int32)
    splits, leaves = counts.sum(), counts.sum() + len(counts)
    codes = codes or [[]] * splits
    return Forest(
        counts,
        np.array([parent for each in parents for parent in each], np.int32),
        np.full(splits, feature, np.int32),
        np.full(splits, split_type, np.uint8),
        np.full(splits, threshold, np.float64),
        np.full(splits, missing_stays, np.bool_),
        np.array([len(each) for each in codes], np.int32),
        np.array([code for each in codes for code in each], np.int32),
        np.random.default_rng(seed).normal(0, 0.3, leaves),
        np.ones(leaves, np.float32),
    )


def _random_forest(rng, matrix, trees):
    """Split on values that rows have, in each of the ways that LightGBM can."""
    parents = [rng.integers(np.arange(count) + 1) for count in [0, *rng.integers(1, 9, trees)]]
    splits = sum(map(len, parents))
    feature = rng.integers(matrix.shape[1], size=splits)
    threshold = np.nan_to_num(matrix[rng.integers(len(matrix), size=splits), feature])
    threshold[:2] = np.inf, -np.inf
    split_type = np.where(np.isin(feature, (1, 2, 3, 7)), rng.integers(3, size=splits), 0)
    codes = [
        np.flatnonzero(rng.random(rng.choice([0, 4, 4, 80])) < 0.5) if each == CATEGORY else []
        for each in split_type
    ]
    missing_stays = rng.random(splits) < 0.5
    return forest(parents, feature, threshold, split_type, missing_stays, codes, rng)


def random_model(seed=0, bags=2, calibration="sigmoid"):
    rng, features = np.random.default_rng(seed), derived(seed)
    matrix = Deriver.pack(features).extend(Encoder(SCHEMA).matrix(rows(200)))

    def bag():
        terms = (
            Curve(0, np.sort(rng.normal(size=5)), rng.normal(0, 0.3, 5), rng.normal()),
            Curve(6, np.array([12.0]), np.array([0.1]), -0.1),
            Curve(8, np.array([-1.0, 0, 1]), np.array([0.2, 0.2, -0.3]), 0.0),
            Levels(2, rng.normal(0, 0.3, 3), 0.4),
            Levels(3, rng.normal(0, 0.3, 50), -0.2),
        )
        return BagModel(-1.5, (Trees(_random_forest(rng, matrix, 16)), AdditiveTerms(terms)))

    return model_of(SCHEMA, [bag() for _ in range(bags)], features, CALIBRATIONS[calibration])


def model_of(schema, bags, features=(), calibration=CALIBRATIONS["none"]):
    parts = schema, features, Ensemble(tuple(bags)), calibration
    return Model(Artifact(FrozenModel(*parts, Decision("0.2", 0.2), Classes("ok", "fraud"))))


def with_threshold(model, threshold):
    decision = Decision(str(threshold), threshold)
    return Model(Artifact(structs.replace(model._model, decision=decision)))


def of_levels(levels, name="x", missing=None, spellings=()):
    """Return a model that gives each level of one category its own probability."""
    column = Column(name, "category", missing=missing)
    schema = Schema((Input(column, tuple(levels), had_missing=True, spellings=spellings),))
    term = Levels(0, np.linspace(-2, 2, len(levels)), -5.0)
    return model_of(schema, [BagModel(0.0, (AdditiveTerms((term,)),))])


def of_numbers(*components, names=("x",)):
    schema = Schema(tuple(Input(Column(name, "number"), had_missing=True) for name in names))
    return model_of(schema, [BagModel(0.0, components)])
