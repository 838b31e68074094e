"""The additive learner, its constrained solver, and the effects of any model."""

from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logit

import rarecast
from rarecast._features.special_values import special_values
from rarecast._learners.base import TrainingSet
from rarecast._learners.linear.learners import LogisticLearner
from rarecast._model.ensemble import Ensemble
from tests.synthetic import claims

pytestmark = [
    pytest.mark.usefixtures("few_resamples", "one_thread"),
    pytest.mark.filterwarnings("ignore::rarecast.DataWarning"),
]


def applications(rows=20_000):
    random = np.random.default_rng(0)
    age, late = random.uniform(20, 80, rows), random.poisson(0.7, rows).astype(float)
    home, draw = random.choice(["own", "rent", "other"], rows), random.random(rows)
    risk = ((age - 50) / 25) ** 2 + np.where(draw < 0.03, -1, 0.7 * late) + 0.5 * (home == "rent")
    late[draw < 0.03], age[draw > 0.9] = 98, np.nan
    event = (
        random.logistic(size=rows)
        < np.where(draw > 0.9, 2 + 0.7 * late + 0.5 * (home == "rent"), risk) - 3
    )
    columns = {"age": age, "late": late, "home": home, "y": event}
    return pl.DataFrame(columns, nan_to_null=True)


@pytest.fixture(scope="module")
def model():
    return rarecast.train(applications(), "y", learner="additive", test_size=0)


def effect(model, column):
    return dict(model.effects(column)["value", "effect"].rows())


def test_the_shapes_are_the_true_ones_with_codes_and_gaps_apart(model):
    late, age, home = (effect(model, name) for name in ("late", "age", "home"))
    assert [late[n] - late[0] for n in (1, 2, 3)] == pytest.approx([0.7, 1.4, 2.1], abs=0.2)
    assert late[98] - late[0] == pytest.approx(-1, abs=0.5)
    missing, years = age.pop(None), np.array(list(age))
    gaps = np.array(list(age.values())) - ((years - 50) / 25) ** 2
    assert np.abs(gaps - gaps.mean()).max() < 0.3
    assert missing - gaps.mean() == pytest.approx(2, abs=0.25)
    assert home["rent"] - home["own"] == pytest.approx(0.5, abs=0.15)
    beside = [{"age": 50, "home": "own", "late": n} for n in (20, 97, 98, 99)]
    large, below, code, above = model.predict_proba(beside)[:, 1]
    assert large == below == above > 5 * code


@pytest.mark.parametrize(
    "retuning", [{"calibration": "sigmoid"}, {"calibration": "none", "prevalence": 0.01}]
)
def test_the_effects_add_up_to_the_log_odds_of_the_probability(model, retuning):
    model, random = model.retune(**retuning), np.random.default_rng(0)
    drawn = {
        name: model.effects(name).sample(200, with_replacement=True, seed=random.integers(99))
        for name in model.features
    }
    log_odds = logit(
        model.predict_proba(pl.DataFrame({n: each["value"] for n, each in drawn.items()}))[:, 1]
    )
    assert np.ptp(log_odds - sum(each["effect"].to_numpy() for each in drawn.values())) < 1e-9


def test_under_a_bent_calibration_the_probability_rises_with_their_sum(model):
    model = model.retune(calibration="beta")
    grid = model.effects("late").join(model.effects("age"), how="cross", suffix="_age")
    rows = grid.sort(pl.col("effect") + pl.col("effect_age"))
    p = model.predict_proba(rows.select(late="value", age="value_age", home=pl.lit("own")))[:, 1]
    assert np.diff(p).min() > -1e-12


def test_contributions_are_the_effects_and_adverse_reasons_are_above_the_average(model):
    model, row = model.retune(calibration="sigmoid"), {"age": None, "late": 0, "home": "rent"}
    [found] = model.contributions(row).to_dicts()
    assert found["home"] == pytest.approx(effect(model, "home")["rent"], abs=1e-9)
    assert found["late"] == pytest.approx(effect(model, "late")[0], abs=0.01)
    reasons = model.predict_table(row, reasons=3, adverse=True)
    assert reasons.select("reason_1", "reason_2", "reason_3").row(0) == ("age", "home", None)


def test_the_shares_are_those_of_the_training_rows(model):
    late, table = model.effects("late"), applications()
    assert late["share"].sum() == pytest.approx(1)
    assert late.select(pl.col("share").dot("effect")).item() == pytest.approx(0, abs=1e-9)
    for value in (0, 98):
        share = late.filter(value=value)["share"].item()
        assert share == pytest.approx((table["late"] == value).mean(), abs=0.005)


def test_on_pure_noise_the_shapes_are_flat():
    table = applications(8000).with_columns(pl.col("y").shuffle(0))
    model = rarecast.train(table, "y", learner="additive")
    for name in model.features:
        assert model.effects(name).select(pl.col("share").dot(pl.col("effect").abs())).item() < 0.05
    auc = model.report.metrics.filter(metric="roc_auc")
    assert auc["lower"].item() < 0.5 < auc["upper"].item()


def test_a_trees_effect_is_its_partial_dependence_and_dates_keep_their_type():
    table = claims(5000)[0].with_columns(
        day=pl.date(2024, 1, 1) + pl.duration(days=pl.int_range(5000) % 90)
    )
    model = rarecast.train(table, "y", learner="lightgbm", test_size=0)
    found, rows = model.effects(" A"), table.sample(500, seed=0)
    means = [
        logit(model.predict_proba(rows.with_columns(a=value), allow="out-of-range")[:, 1]).mean()
        for value in found["value"]
    ]
    assert np.ptp(found["effect"].to_numpy() - means) < 0.15 * np.ptp(means)
    assert model.effects("day")["value"].dt.date().min() >= date(2024, 1, 1)


def test_a_date_has_a_trend_and_a_shape_for_each_cycle_and_tiny_numbers_keep_theirs():
    random = np.random.default_rng(0)
    hours, size = random.integers(0, 24 * 50, 4000), random.random(4000).clip(0.3) - 0.3
    event = random.logistic(size=4000) < 2 * (hours % 24 < 6) + 4 * size - 4
    opened = np.datetime64("2024-01-01", "us") + hours.astype("timedelta64[h]")
    table = pl.DataFrame({"opened": opened, "size": size * 1e-9, "y": event})
    model = rarecast.train(table, "y", learner="additive", test_size=0)
    hour = effect(model, "hour of opened")
    assert hour[2] - hour[14] == pytest.approx(2, abs=0.5)
    assert model.effects("opened")["effect"].abs().max() < 0.2
    assert np.ptp(model.effects("size")["effect"].to_numpy()) > 2


def test_a_model_without_a_shape_says_why(model):
    with pytest.raises(ValueError, match=r'no feature "lates".*late'):
        model.effects("lates")
    old = rarecast.load(next((Path(__file__).parents[1] / "promises/release_1").glob("*.rarecast")))
    with pytest.raises(ValueError, match="keeps no effects"):
        old.effects(old.features[0])


@pytest.mark.parametrize(
    ("values", "special"),
    [
        (np.append(np.arange(1, 500), [9_999_999] * 6), [9_999_999]),
        (np.repeat([-999, 0, 1, 2, 3, 96, 98], 30), [-999, 96, 98]),
        (np.append([-1.7e308] * 9 + [1.7e308] * 9, np.arange(60)), [-1.7e308, 1.7e308]),
        (np.append([-999] * 9, np.arange(100)), [-999]),
        (np.append(np.zeros(300), np.linspace(1, 2, 900)), [0]),
        (np.random.default_rng(0).lognormal(0, 3, 5000), []),
        (np.random.default_rng(0).poisson(0.2, 5000), []),
        (np.repeat([0, 1], [900, 100]), []),
    ],
)
def test_special_values_are_codes_and_heaps_but_not_tails(values, special):
    assert special_values(np.sort(values).astype(float)).tolist() == special


def test_the_constrained_solver_finds_the_optimum_of_a_general_one():
    random = np.random.default_rng(0)
    x = random.normal(size=(600, 3)) @ np.array([[1, 0.7, 0], [0, 0.7, 0], [0, 0, 1]])
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    y = random.logistic(size=600) < x @ [-0.8, 1.5, -0.5] - 1
    rows = TrainingSet(x, np.zeros(3, int), y, np.ones(600), np.zeros(600), {0: 1, 2: -1})
    found = Ensemble((LogisticLearner().fit(rows, 1, 0).model(1),)).log_odds(x)

    def loss(b):
        return np.logaddexp(0, np.where(y, -1, 1) * (b[0] + x @ b[1:])).sum() + b[1:] @ b[1:] / 2

    best = minimize(loss, np.zeros(4), bounds=[(None, None), (0, None), (None, None), (None, 0)]).x
    assert best[1] == 0 > best[3]
    np.testing.assert_allclose(expit(found), expit(best[0] + x @ best[1:]), atol=1e-4)


@pytest.mark.parametrize("monotone", [None, {"dose": 1}])
@pytest.mark.parametrize("trained_on", [pl.Float64, pl.Float32])
def test_a_float32_copy_of_a_special_value_has_its_effect(trained_on, monotone):
    random = np.random.default_rng(0)
    doses = np.arange(1, 13) / 10
    dose = random.choice([*doses, 99.9], 6000, p=[0.6, *[0.01] * 5, 0.25, *[0.01] * 5, 0.05])
    event = random.random(6000) < np.select(
        [dose == 0.1, dose == 0.7, dose > 9], [0.02, 0.3, 0.5], 0.1
    )
    table = pl.DataFrame({"dose": dose, "y": event}).cast({"dose": trained_on})
    model = rarecast.train(table, "y", learner="additive", monotone=monotone)
    rows = pl.DataFrame({"dose": [*doses, 99.9]})
    double, single = (model.predict_proba(each) for each in (rows, rows.cast(pl.Float32)))
    np.testing.assert_allclose(single, double, atol=1e-6)
