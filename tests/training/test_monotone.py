"""No step the wrong way, from a constrained number to the final probability."""

import pickle
from functools import cache

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeClassifier

import rarecast
from rarecast._training import bagging
from tests.export.engines import Engine

pytestmark = [
    pytest.mark.usefixtures("few_resamples", "one_thread"),
    pytest.mark.filterwarnings("ignore::rarecast.DataWarning"),
]
MONOTONE = {"late": 1, "income": -1}
LEARNERS = ("auto", "lightgbm", "additive", "logistic")
CALIBRATIONS = ("auto", "sigmoid", "beta", "isotonic", "none")
FAR = [-np.inf, -1e308, -1e30, -1e6, -1, -1e-300, 0, 1e-300, 1e6, 1e30, 1e308, np.inf]
ROUNDING = 1e-12


@cache
def loans(rows=3000):
    """Return a table whose waves and codes break both directions, with a ratio that tempts."""
    random = np.random.default_rng(0)
    income, debt, limit = random.lognormal(3, 0.7, (3, rows))
    late = np.where(random.random(rows) < 0.02, 98, random.poisson(1.5, rows)).astype(float)
    shop = random.integers(0, 60, rows)
    risk = (
        np.sin(2 * late)
        + np.where(late < 90, 0.4 * late, -3)
        + np.sin(income / 5)
        + (shop % 3 == 0)
    )
    risk += 1.5 * np.log(debt / income) + 2 * (debt * limit > 600)
    income[random.random(rows) < 0.05] = np.nan
    columns = {"late": late, "income": income, "debt": debt, "limit": limit}
    event = random.logistic(size=rows) < risk - 4
    return pl.DataFrame(columns | {"shop": [f"s{i}" for i in shop], "y": event}, nan_to_null=True)


@cache
def trained(learner, is_constrained=True):
    trees = {"learner_params": {"num_iterations": 25}} if learner in LEARNERS[:2] else {}
    monotone = MONOTONE if is_constrained else None
    return rarecast.train(loans(), "y", learner=learner, monotone=monotone, test_size=0, **trees)


def worst_step(probability, rows, column, values=()):
    """Return the largest step the wrong way, in log-odds, as each row's column grows."""
    inside = np.unique(np.nanquantile(loans()[column].to_numpy(), np.linspace(0, 1, 40)))
    grid = np.unique([*FAR, *values, *inside, *np.nextafter(inside, np.inf), 50, 97, 98.001])
    varied = rows.drop("y", column).join(
        pl.DataFrame({column: grid}), how="cross", maintain_order="left_right"
    )
    p = probability(varied).reshape(rows.height, -1)
    return (-MONOTONE[column] * np.diff(p) / p[:, 1:]).max()


def of_library(model):
    return lambda rows: model.predict_proba(rows, allow="out-of-range")[:, 1]


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("calibration", CALIBRATIONS)
def test_no_step_goes_the_wrong_way(learner, calibration):
    model = trained(learner).retune(calibration=calibration, prevalence=0.02)

    @settings(max_examples=5)
    @given(st.integers(0, 2990), st.lists(st.floats(allow_nan=False), max_size=20))
    def check(first, values):
        for column in MONOTONE:
            assert (
                worst_step(of_library(model), loans()[first : first + 10], column, values)
                < ROUNDING
            )

    check()


@pytest.mark.parametrize("learner", LEARNERS)
def test_the_table_does_tempt_the_learner_and_the_constrained_columns_still_count(learner):
    free, rows = of_library(trained(learner, is_constrained=False)), loans()[:20]
    assert max(worst_step(free, rows, column) for column in MONOTONE) > 0.05
    assert np.ptp(trained(learner).effects("income")["effect"].to_numpy()) > 1


def test_a_constrained_number_feeds_no_derived_feature(monkeypatch):
    def sources(model):
        frozen = model._artifact.model
        derived = frozen.features[len(frozen.columns) :]
        return {frozen.columns[j].name for feature in derived for j in feature.sources}

    monkeypatch.setattr(bagging._LearnerSelection, "_is_better", lambda *_: True)
    free, held = (sources(trained.__wrapped__("auto", each)) for each in (False, True))
    assert (free - held, held) == ({"income"}, {"debt", "limit", "shop"})


@pytest.mark.parametrize(
    ("learner", "engine"), [("auto", "onnx"), ("additive", "onnx"), ("additive", "duckdb")]
)
def test_nor_after_saving_retuning_on_new_rows_and_export(learner, engine, tmp_path):
    model = pickle.loads(pickle.dumps(trained(learner))).retune(loans(1500), calibration="beta")

    def exported(rows):
        return Engine(engine, tmp_path).scores(model, rows)["probability"].to_numpy()

    assert max(worst_step(exported, loans()[:10], column) for column in MONOTONE) < ROUNDING


def test_history_is_not_taken_from_a_constrained_number():
    table = loans().with_columns(day=pl.int_range(3000) // 30)
    usual = pl.col("debt").shift().over("shop")
    table = table.with_columns(y=(pl.col("debt") > 2 * usual).fill_null(False))
    options = {"time": "day", "entities": "shop", "learner": "logistic", "test_size": 0}
    free, held = (
        rarecast.train(table, "y", monotone=each, **options).report.to_dict()["origin"]["history"]
        for each in (None, {"debt": 1})
    )
    assert ("debt" in free, "debt" in held) == (True, False)


def test_the_classifier_takes_names_or_positions_and_refuses_a_foreign_learner():
    x, y = loans()["late", "income"].to_numpy(), loans()["y"].to_numpy()
    classifier = rarecast.RareEventClassifier(learner="logistic", monotone={1: 1}).fit(x, y)
    low, high = classifier.predict_proba(np.array([[1, 1], [1, 90]]))[:, 1]
    assert high == pytest.approx(low)  # the constraint is against the data, so it binds
    with pytest.raises(ValueError, match="DecisionTreeClassifier cannot be held"):
        classifier.set_params(learner=DecisionTreeClassifier()).fit(x, y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotone": {"lates": 1}}, 'monotone: .*"lates"'),
        ({"monotone": {"shop": 1}}, "holds categories"),
        ({"monotone": {"y": 1}}, "another role"),
        ({"monotone": {"late": 1}, "ignore": "late"}, "it is ignored"),
        ({"monotone": {"late": 2}}, "Give 1 if"),
        ({"monotone": {"late": 1, " Late": -1}}, "both directions"),
        ({"monotone": ["late"]}, "Give a dict"),
        ({"monotone": MONOTONE, "learner_params": {"zero_as_missing": True}}, "can break"),
    ],
)
def test_what_cannot_be_honoured_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        rarecast.train(loans(), "y", **options)
