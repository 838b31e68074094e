import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from rarecast._metrics.logistic import fit_logistic


@pytest.fixture
def rare():
    random = np.random.default_rng(0)
    design = np.column_stack([np.ones(40_000), random.normal(size=(40_000, 2))])
    event = random.random(40_000) < expit(design @ [-8, 1.3, 0.7])
    return design, event, random.uniform(0, 2, 40_000)


@pytest.mark.parametrize("ridge", [0, 3])
def test_reaches_the_optimum_on_rare_events(rare, ridge):
    design, event, weight = rare
    reference = LogisticRegression(
        C=1 / ridge if ridge else np.inf, fit_intercept=False, solver="newton-cholesky", tol=1e-14
    ).fit(design, event, sample_weight=weight)
    assert fit_logistic(design, event, weight, ridge=ridge) == pytest.approx(reference.coef_[0])


def test_the_units_of_a_column_do_not_matter(rare):
    design, event, weight = rare
    units = np.array([1, 1e9, 1e-9])
    scaled = fit_logistic(design * units, event, weight) * units
    assert scaled == pytest.approx(fit_logistic(design, event, weight))


@pytest.mark.parametrize("offset", [-300, -5, 40, 300])
def test_undoes_an_offset_however_far_off(offset):
    event = np.arange(10) < 2
    [shift] = fit_logistic(np.ones((10, 1)), event, np.ones(10), np.full(10, offset))
    assert shift + offset == pytest.approx(np.log(2 / 8))


def test_separable_and_collinear_columns_give_finite_coefficients():
    x = np.array([-2.0, -1, 1, 2])
    coefficients = fit_logistic(np.column_stack([x, x, 0 * x]), x > 0, np.ones(4))
    assert coefficients[0] == pytest.approx(coefficients[1])
    assert 5 < coefficients[0] < 1e4
    assert coefficients[2] == 0
