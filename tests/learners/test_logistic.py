import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from rarecast._learners.base import TrainingSet
from rarecast._learners.linear import newton
from rarecast._learners.linear.learners import GamLearner, LogisticLearner
from rarecast._model.ensemble import Ensemble


def log_odds(learner, matrix, event, levels=None, weight=None, offset=0.0):
    levels = np.zeros(matrix.shape[1], int) if levels is None else np.array(levels)
    ones = np.ones(len(event))
    examples = TrainingSet(matrix, levels, event, ones if weight is None else weight, offset * ones)
    return Ensemble((learner.fit(examples, 1, 0).model(1),)).log_odds(matrix)


def test_logistic_equals_scikit_learn_on_standardised_and_one_hot_columns():
    rng = np.random.default_rng(0)
    x, code, weight = rng.normal(size=4000), rng.integers(0, 3, 4000), rng.uniform(0.5, 2, 4000)
    unix_time = 1.7e9 + 1e6 * rng.normal(size=4000)
    event = rng.random(4000) < expit(x + code - 4 + (unix_time - 1.7e9) / 1e6)
    x[::9] = np.nan
    standard = [np.nan_to_num((c - np.nanmean(c)) / np.nanstd(c)) for c in (x, unix_time)]
    design = np.column_stack([*standard, np.isnan(x), np.eye(3)[code]])
    theirs = LogisticRegression(C=0.5, solver="newton-cholesky", tol=1e-12).fit(
        design, event, weight
    )
    ours = log_odds(
        LogisticLearner(0.5), np.column_stack([x, unix_time, code]), event, [0, 0, 3], weight
    )
    assert ours == pytest.approx(theirs.decision_function(design), abs=1e-6)


def test_logistic_converges_with_a_few_dozen_events_in_100_000():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100_000, 2))
    event = rng.random(100_000) < expit(x @ [1.3, 0.6] - 9.2)
    fitted = log_odds(LogisticLearner(1e8), x, event)
    assert event.sum() < 50
    assert (event - expit(fitted)) @ x == pytest.approx([0, 0], abs=1e-5)


def test_logistic_stops_where_rounding_hides_the_rest_of_the_fall(monkeypatch):
    """Heavy rows make the loss as large as that of a very long table."""
    searches, search = [], newton.line_search
    monkeypatch.setattr(newton, "line_search", lambda *given: searches.append(1) or search(*given))
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(400, 3))
        event = rng.random(400) < expit(x[:, 1] - 1)
        searches.clear()
        fitted = log_odds(LogisticLearner(), x, event, weight=np.full(400, 1e9))
        assert len(searches) < 15
        assert (event - expit(fitted)) @ x == pytest.approx([0, 0, 0], abs=1e-4)


def test_a_line_runs_one_range_beyond_its_rows_and_then_levels_off():
    x = np.linspace(0, 1, 500)[:, None]
    event = np.random.default_rng(0).random(500) < x[:, 0]
    examples = TrainingSet(x, np.zeros(1, int), event, np.ones(500), np.zeros(500))
    scorer = Ensemble((LogisticLearner().fit(examples, 1, 0).model(1),))
    steps = np.diff(scorer.log_odds(np.array([[-np.inf, -1, 0, 1, 2, 3]]).T))
    assert steps[2] > 3
    assert steps / steps[2] == pytest.approx([0, 1, 1, 1, 0])


@pytest.mark.parametrize("values", [[0, 1], [0] * 50 + [1], range(1, 6), range(18, 90)])
def test_codes_for_missing_do_not_set_the_slope(values):
    rng = np.random.default_rng(0)
    x = rng.choice(values, (8000, 1)).astype(float)
    event = rng.random(8000) < expit(3 * (x[:, 0] - x.min()) / np.ptp(x) - 3)
    clean = log_odds(LogisticLearner(), x, event)
    x[:2, 0] = 999_999_998, 999_999_999
    assert log_odds(LogisticLearner(), x, event)[2:] == pytest.approx(clean[2:], abs=0.25)


def coded(values, codes, rows=8000, seed=0):
    """Return a number whose codes, in a fifth of the rows, have risks unrelated to their size."""
    rng = np.random.default_rng(seed)
    x = rng.choice(values, rows).astype(float)
    truth = 3 * (x - x.min()) / np.ptp(x) - 3.5
    for index, code in enumerate(codes):
        own = np.arange(rows) % (5 * len(codes)) == index
        x[own], truth[own] = code, (-3, -0.5)[index]
    x[11::50], truth[11::50] = np.nan, -1
    return x[:, None], rng.random(rows) < expit(truth), truth


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (np.linspace(300, 850, 999), [99_999]),
        (np.linspace(0, 1, 999), [-999, -1e6]),
        (range(13), [96, 98]),
        (range(18, 90), [-9999, 9999]),
        ([0, 1], [-99]),
        ([1, 2], [7, 9]),
        (np.linspace(0, 400, 999), [999]),
    ],
)
def test_frequent_codes_get_their_own_effects_and_leave_the_line_alone(values, codes):
    x, event, truth = coded(values, codes)
    assert log_odds(LogisticLearner(), x, event) == pytest.approx(truth, abs=0.45)


def test_codes_get_no_effect_on_pure_noise():
    x, _, _ = coded(range(13), [96, 98], rows=20_000)
    event = np.random.default_rng(1).random(len(x)) < 0.2
    fitted = expit(log_odds(LogisticLearner(), x, event))
    assert fitted == pytest.approx(0.2, abs=0.04)


@pytest.mark.parametrize("code", [-999, 999])
def test_a_monotone_line_stays_monotone_through_a_code(code):
    x, event, _ = coded(range(13), [code])
    rows = TrainingSet(x, np.zeros(1, int), event, np.ones(len(x)), np.zeros(len(x)), {0: 1})
    scorer = Ensemble((LogisticLearner().fit(rows, 1, 0).model(1),))
    fitted = scorer.log_odds(np.arange(-1200.0, 1200)[:, None])
    assert (np.diff(fitted) >= 0).all()
    assert fitted[1212] - fitted[1200] > (2 if code < 0 else 0.3)


def test_the_offset_is_left_out_of_the_model():
    rng = np.random.default_rng(0)
    x, event = rng.normal(size=(500, 1)), rng.random(500) < 0.4
    shifted = log_odds(LogisticLearner(), x, event, offset=3.0)
    assert shifted == pytest.approx(log_odds(LogisticLearner(), x, event) - 3, abs=1e-6)


@pytest.mark.parametrize("useless_columns", [3, 110])
def test_curves_follow_a_bend_and_flatten_noise(useless_columns):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 1 + useless_columns))
    truth = 1.5 * np.abs(x[:, 0]) - 3
    fitted = log_odds(GamLearner(), x, rng.random(6000) < expit(truth))
    assert np.std(fitted - truth) < np.std(truth) / 3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("learner", [LogisticLearner(), GamLearner()])
@pytest.mark.parametrize("mark", [np.finfo(float).max, np.finfo(float).min, np.inf, -np.inf])
def test_the_largest_floats_hide_neither_the_other_values_nor_themselves(learner, mark):
    rng = np.random.default_rng(0)
    x, marked = rng.normal(size=3000), rng.random(3000) < 0.1
    event = rng.random(3000) < np.where(marked, expit(4 * np.sign(mark)), expit(x - 2))
    fitted = log_odds(learner, np.where(marked, mark, x)[:, None], event)
    assert np.corrcoef(fitted[~marked], x[~marked])[0, 1] > 0.9

    for other in (0.0, -mark):
        fitted = expit(log_odds(learner, np.where(marked, mark, other)[:, None], event))
        assert fitted[marked].mean() == pytest.approx(event[marked].mean(), abs=0.05)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("learner", [LogisticLearner(), GamLearner()])
def test_values_that_have_underflowed_count_as_zero(learner):
    rng = np.random.default_rng(0)
    x, event = rng.normal(size=2000), rng.random(2000) < 0.1
    tiny = np.column_stack([x, rng.integers(0, 50, 2000) * 5e-324])
    assert log_odds(learner, tiny, event) == pytest.approx(log_odds(learner, tiny * [1, 0], event))
