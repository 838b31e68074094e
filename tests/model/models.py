"""A small model with every kind of piece, built without training, and synthetic rows for it."""

from datetime import datetime, time, timedelta
from functools import cache

import lightgbm
import numpy as np
import polars as pl
from msgspec import structs
from sklearn.tree import DecisionTreeClassifier

from rarecast import RareEventClassifier
from rarecast._api.model import Model
from rarecast._calibration.calibration_map import CalibrationMap
from rarecast._core.column import Column, Roles
from rarecast._core.hashing import hash_rows
from rarecast._core.label import Classes
from rarecast._drift.reference import build_reference
from rarecast._evaluation.classification import evaluate_scored
from rarecast._evaluation.overlap import RowSketch
from rarecast._evaluation.results import Decisions
from rarecast._features.derivation import Derived, Deriver
from rarecast._features.inputs import Encoder, Input, Schema
from rarecast._learners.lightgbm.parser import forest_from_booster
from rarecast._metrics.scores import Scored
from rarecast._model.additive import AdditiveTerms, Curve, Levels
from rarecast._model.artifact import Artifact, TrainingRecord
from rarecast._model.ensemble import BagModel, Ensemble
from rarecast._model.model import FrozenModel
from rarecast._model.trees.component import Trees
from rarecast._thresholds.decisions import Decision

SCHEMA = Schema(
    (
        Input(Column("amount", "number")),
        Input(Column("age", "number"), had_missing=True),
        Input(Column("city", "category"), ("bergen", "oslo", "tromsø")),
        Input(Column("day", "date")),
        Input(Column("at", "time")),
    )
)
DERIVED = (
    Derived("deviation", (2, 0), np.array([40.0, 50.0, 60.0, 50.0])),
    Derived("weekday", (3,)),
)


def rows(count, seed=0):
    rng = np.random.default_rng(seed)
    amount = np.round(rng.gamma(2, 25, count), 2)
    city = rng.choice(["Oslo", "Bergen", "Tromsø"], count)
    risk = -5 + amount / 30 + (city == "Oslo") + rng.logistic(size=count)
    age = np.where(rng.random(count) < 0.1, np.nan, rng.integers(18, 80, count))
    return pl.DataFrame(
        {
            "id": [f"{i:06}" for i in range(count)],
            "amount": amount,
            "age": pl.Series(age).fill_nan(None),
            "city": city,
            "day": [datetime(2024, 1, 1) + timedelta(int(d)) for d in rng.integers(0, 365, count)],
            "at": [time(int(h), 30) for h in rng.integers(0, 24, count)],
            "outcome": np.where(risk > 0, "fraud", "ok"),
        }
    )


@cache
def artifact():
    frame = rows(3000)
    inputs = Encoder(SCHEMA).matrix(frame)
    matrix, event = Deriver.pack(DERIVED).extend(inputs), (frame["outcome"] == "fraud").to_numpy()
    params = {"objective": "binary", "verbose": -1, "num_threads": 1, "num_leaves": 5}
    terms = (
        Curve(0, np.array([10.0, 50.0, 200.0]), np.array([-0.2, -0.1, 0.3]), 0.0),
        Levels(2, np.array([-0.1, 0.2, -0.1]), 0.0),
    )
    halves = (lightgbm.Dataset(matrix[i::2], event[i::2], categorical_feature=[2]) for i in (0, 1))
    ensemble = Ensemble(
        tuple(
            BagModel(
                0.1,
                (
                    Trees(forest_from_booster(lightgbm.train(params, half, 15))),
                    AdditiveTerms(terms),
                ),
            )
            for half in halves
        )
    )
    calibration, classes = CalibrationMap("sigmoid", 0.2, 1.1), Classes("ok", "fraud")
    held_out = Scored(ensemble.log_odds(matrix), event)
    scored = held_out.with_score(calibration.apply(held_out.score))
    return Artifact(
        FrozenModel(
            SCHEMA,
            DERIVED,
            ensemble,
            calibration,
            Decision("0.3", 0.3),
            classes,
            build_reference(SCHEMA, inputs, scored.score, scored.score >= 0.3, scored.event),
        ),
        evaluate_scored(
            {"model": scored},
            decisions=Decisions(thresholds={"model": 0.3}),
            classes=classes,
            n_resamples=100,
            subject="own report",
        ),
        held_out.pooled(),
        Roles(Column("outcome", "category")),
        TrainingRecord(events=RowSketch.of(hash_rows(inputs[event]), None)),
    )


def changed(**fields):
    """Return the model with other values in some fields of its frozen part."""
    return structs.replace(artifact(), model=structs.replace(artifact().model, **fields))


def model(**fields):
    return Model(changed(**fields))


@cache
def with_foreign_learner():
    """Return a fitted classifier whose learner is scikit-learn's."""
    frame = rows(600)
    classifier = RareEventClassifier(learner=DecisionTreeClassifier(max_depth=2), n_jobs=1)
    return classifier.fit(frame.select("amount"), frame["outcome"] == "fraud")
