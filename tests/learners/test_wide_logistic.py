"""The logistic learner on designs too wide for it to form the Hessian."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import rarecast
from rarecast._learners.base import TrainingSet
from rarecast._learners.linear import learners
from rarecast._model.ensemble import Ensemble

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def log_odds(matrix, event, *, strength=1.0, levels=0, weight=1.0, offset=0.0, monotone=None):
    ones, levels = np.ones(len(event)), levels * np.ones(matrix.shape[1], int)
    train = TrainingSet(matrix, levels, event, weight * ones, offset * ones, monotone or {})
    model = learners.LogisticLearner(strength).fit(train, 1, 0).model(1)
    return Ensemble((model,)).log_odds(matrix)


def correlated(rows, columns, intercept):
    """Return the generator, random walks along each row, and events that depend on a few steps."""
    rng = np.random.default_rng(0)
    x = np.cumsum(rng.normal(size=(rows, columns)), axis=1)
    risk = (x[:, 30] - x[:, 10] + x[:, 70] - x[:, 90]) / 5
    return rng, x, rng.logistic(size=rows) < risk + intercept


def standardised(x):
    return np.nan_to_num((x - np.nanmean(x, axis=0)) / np.nanstd(x, axis=0))


@pytest.mark.parametrize("strength", [0.01, 1, 100])
def test_equals_scikit_learn_with_a_few_dozen_events(strength):
    rng, x, event = correlated(20_000, 110, -7.2)
    code, weight = rng.integers(0, 30, len(x)), rng.uniform(0.5, 2, len(x))
    x[:, 0], x[:, 1] = 1.7e9 + 1e6 * x[:, 0], x[:, 2]
    x[::9, 3] = x[::2, 4] = np.nan
    design = np.column_stack([standardised(x), np.isnan(x[:, 3:5]), np.eye(30)[code]])
    theirs = LogisticRegression(C=strength, solver="newton-cholesky", tol=1e-14)
    theirs.fit(design, event, weight)
    levels = np.append(np.zeros(110, int), 30)
    ours = log_odds(
        np.column_stack([x, code]), event, strength=strength, levels=levels, weight=weight
    )
    assert event.sum() < 50
    assert ours == pytest.approx(theirs.decision_function(design), abs=1e-4)


def test_with_offsets_and_monotone_columns_it_equals_a_general_optimiser():
    rng, x, event = correlated(2000, 120, -3)
    signs, offset = rng.choice([-1, 0, 1], 120, p=[0.45, 0.1, 0.45]), rng.uniform(0, 2, len(x))
    design = np.column_stack([standardised(x), np.ones(len(x))])

    def loss_and_gradient(b):
        z, slopes = design @ b + offset, np.append(b[:-1], 0)
        loss = np.sum(np.logaddexp(0, z) - event * z) + slopes @ slopes / 2
        return loss, (expit(z) - event) @ design + slopes

    bounds = [(0 if sign > 0 else None, 0 if sign < 0 else None) for sign in [*signs, 0]]
    options = {"ftol": 0, "gtol": 1e-9, "maxcor": 50}
    best = minimize(loss_and_gradient, np.zeros(121), jac=True, bounds=bounds, options=options).x
    monotone = {column: sign for column, sign in enumerate(signs.tolist()) if sign}
    assert np.sum(best == 0) > 30
    ours = log_odds(x, event, offset=offset, monotone=monotone)
    assert ours == pytest.approx(design @ best, abs=1e-4)


@pytest.mark.parametrize("sign", [0, 1, -1])
def test_awkward_columns_get_the_same_model_from_both_solvers(sign, monkeypatch):
    rng, x, event = correlated(3000, 104, -2)
    x[::7, 30], x[1::9, 30], x[2::9, 30], x[3::50, 30] = -999, 998, 999, np.nan
    x[:, 0], x[:, 1], x[:, 2] = 5, np.nan, rng.choice([0, 1, -99], len(x))
    x[:, 3] = rng.choice([-1e-300, 1, -99], len(x))
    x[::10, 4], x[:, 5] = np.inf, rng.random(len(x)) < 0.01
    monotone = dict.fromkeys([0, 1, 2, 3, 4, 5, 10, 30], sign) if sign else {}
    wide = log_odds(x, event, monotone=monotone)
    monkeypatch.setattr(learners, "_MAX_NARROW_COLUMNS", 1000)
    assert wide == pytest.approx(log_odds(x, event, monotone=monotone), abs=1e-5)


def test_more_columns_than_rows_and_next_to_no_penalty_give_a_finite_model():
    _, x, event = correlated(100, 300, -2)
    fitted = log_odds(x, event, strength=1e8)
    assert np.isfinite(fitted).all()
    assert expit(fitted) == pytest.approx(event.astype(float), abs=1e-4)


def test_memory_stays_far_below_the_hessians():
    rng = np.random.default_rng(0)
    codes, event = rng.integers(0, 200, (2000, 30)).astype(float), rng.random(2000) < 0.1
    log_odds(codes[:, :1], event, levels=200)  # loads the kernels
    tracemalloc.start()
    try:
        log_odds(codes, event, levels=200)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * (30 * 200) ** 2 / 10


def test_the_model_does_not_depend_on_the_threads():
    _, x, event = correlated(1500, 110, -3)
    table = pl.DataFrame(x).with_columns(event=event)
    one, two = (
        rarecast.train(table, "event", learner="logistic", test_size=0, n_jobs=n) for n in (1, 2)
    )
    assert np.array_equal(one.predict_proba(table), two.predict_proba(table))
