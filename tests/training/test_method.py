"""The central steps of training, each of which fails a test here if it is broken."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit

import rarecast
from rarecast._learners.base import Learner, SingleStepFit
from rarecast._learners.lightgbm.learner import LightGbmLearner
from rarecast._learners.linear.learners import LogisticLearner
from rarecast._model.additive import AdditiveTerms, Curve
from rarecast._model.artifact import Artifact
from rarecast._model.ensemble import BagModel
from rarecast._options import TrainOptions
from rarecast._thresholds.rules import parse_rule
from rarecast._training.bagging import fit_bags
from rarecast._training.features.fold_data import FoldData
from rarecast._training.features.selection import base_spec
from rarecast._training.fitting import calibrate_and_choose_threshold, fit
from rarecast._training.out_of_fold import QuantileMap
from rarecast._training.pilot import fit_pilot
from rarecast._training.sampling import Sampler, draw_sample, guided_sampler
from tests.preparing import prepared_with
from tests.seams import set_limits
from tests.synthetic import claims, estimate

pytestmark = [
    pytest.mark.filterwarnings("ignore::rarecast.DataWarning"),
    pytest.mark.usefixtures("few_resamples", "one_thread"),
]
F1 = parse_rule("f1")


def prepared(table):
    return prepared_with(table, test_size=0)


def flipped(data, rows):
    """Return the data with some labels turned round, and the split as it was."""
    targets = replace(data.uniform_sample.targets, event=data.uniform_sample.targets.event ^ rows)
    return replace(data, uniform_sample=replace(data.uniform_sample, targets=targets))


def crowded_noise(seed, rows=8000):
    random = np.random.default_rng(seed)
    columns = {name: [f"k{k}" for k in random.integers(0, 2500, rows)] for name in ("card", "shop")}
    return pl.DataFrame({**columns, "y": random.random(rows) < 0.07})


@pytest.mark.parametrize("is_long", [False, True])
@pytest.mark.parametrize("learner", ["lightgbm", "logistic"])
def test_guided_sampling_finds_nothing_in_categories_of_noise(monkeypatch, learner, is_long):
    set_limits(monkeypatch, profiled_non_events=3000 if is_long else 60_000)
    options = {"negatives_per_positive": 1, "test_size": 0, "threshold": "min_recall=0.8"}
    models = [
        rarecast.train(crowded_noise(seed), "y", learner=learner, **options) for seed in (0, 1)
    ]
    assert np.mean([estimate(m.report, "roc_auc") for m in models]) == pytest.approx(0.5, abs=0.025)
    assert np.mean([model.predict(crowded_noise(9)).mean() for model in models]) > 0.75


def test_guided_sampling_beats_uniform_at_the_same_budget():
    def steep(seed, rows):
        random = np.random.default_rng(seed)
        x = random.normal(size=(rows, 12))
        truth = expit(-10 + x @ np.append([3, -2], np.full(10, 0.3)))
        return pl.DataFrame(x).with_columns(y=pl.Series(random.random(rows) < truth)), truth

    def excess_loss(sampling, seed):
        options = {"negatives_per_positive": 1, "n_bags": 1, "test_size": 0}
        model = rarecast.train(
            steep(seed, 40_000)[0], "y", learner="logistic", sampling=sampling, **options
        )
        p = model.predict_proba(fresh)[:, 1]
        return np.mean(truth * np.log(truth / p) + (1 - truth) * np.log((1 - truth) / (1 - p)))

    fresh, truth = steep(99, 50_000)
    guided, uniform = (
        sum(excess_loss(s, seed) for seed in range(3)) for s in ("guided", "uniform")
    )
    assert guided < 0.7 * uniform


def test_a_guided_bag_keeps_its_budget():
    data = prepared(claims(20_000)[0])
    sampler = guided_sampler(data, fit_pilot(data, base_spec(data, 40)).model, 0.1)
    sample = draw_sample(data, sampler, 5, for_encodings=True)
    others = ~sample.targets.event
    assert sample.drawn_by(3)[others].mean() == pytest.approx(0.1, rel=0.05)


def test_no_rows_pilot_score_depends_on_its_own_label():
    data = prepared(crowded_noise(0, 5000))
    rows, spec = data.uniform_sample, base_spec(data, 40)

    def scores(data):
        return fit_pilot(data, spec).model.log_odds(rows.matrix, rows.fold_ids)

    # As many labels turn each way, so that the pilot's size stays the same.
    half = rows.fold_ids % 2 == 0
    chosen = np.zeros(len(half), bool)
    for side in (rows.targets.event, ~rows.targets.event):
        chosen[np.flatnonzero(half & side)[:100]] = True
    before, after = scores(data), scores(flipped(data, chosen))
    np.testing.assert_array_equal(before[chosen], after[chosen])
    assert not np.array_equal(before[~half], after[~half])


@pytest.mark.parametrize("fold_of_row", [0, 1])
def test_no_rows_encoding_depends_on_its_own_label(fold_of_row):
    data = prepared(crowded_noise(0, 5000))
    row = np.flatnonzero(
        (data.uniform_sample.fold_ids == fold_of_row) & ~data.uniform_sample.targets.event
    )[0]

    def features(data):
        spec = base_spec(data, 40)
        sampler = guided_sampler(data, fit_pilot(data, spec).model, 0.2)
        sample = draw_sample(data, sampler, 5, for_encodings=True)
        fold_data, own = (
            FoldData.of(sample, spec, sample.fold_ids != 0, 0),
            sample.targets.position == row,
        )
        return fold_data.training_set(sample, own).matrix

    # Only the overall event rate, which every level is shrunk towards, may feel one label.
    turned = flipped(data, np.arange(5000) == row)
    np.testing.assert_allclose(features(data), features(turned), atol=1e-3)


@dataclass(frozen=True)
class Misled(Learner):
    """Trees whose validation labels are shuffled in the bag with some seed."""

    seed: int | None
    name: str = "trees"

    def fit(self, train, until, seed):
        if seed == self.seed and not isinstance(until, int):
            until = replace(until, event=np.random.default_rng(0).permutation(until.event))
        return LightGbmLearner("", {"num_leaves": 4, "learning_rate": 0.05}).fit(train, until, seed)


def test_a_folds_labels_do_not_choose_the_rounds_of_the_model_that_scores_it():
    data = prepared(claims(5000)[0])
    sample = draw_sample(data, Sampler(1.0), 5, for_encodings=False)

    def rounds(learner):
        spec = base_spec(data, 40)
        bagged = fit_bags(data, sample, spec, [learner], None)
        return [bagged.by_fold[fold].model.components[0].size["tree"] for fold in range(5)]

    honest, misled = rounds(Misled(None)), rounds(Misled(seed=2))
    assert misled[2] == honest[2] > 60
    assert misled != honest


@dataclass(frozen=True)
class Guessing(Learner):
    """A learner whose log-odds follow the column of noise."""

    fits: list
    name: str = "guessing"

    def fit(self, train, until, seed):
        self.fits.append(seed)
        line = Curve(2, np.array([-5.0, 5.0]), np.array([-10.0, 10.0]), 0.0)
        return SingleStepFit(BagModel(train.base_log_odds(), (AdditiveTerms((line,)),)))


def blend_with_guessing(rows, seed):
    guessing, table = Guessing([]), claims(rows, seed, intercept=-2.5)[0]
    options = TrainOptions()
    vars(options)["learners"] = [guessing, LogisticLearner()]
    return fit(prepared(table), options).weights, guessing.fits


def test_a_learner_that_predicts_noise_is_dropped_from_the_blend():
    runs = [blend_with_guessing(60_000, seed) for seed in range(4)]
    assert max(weights["guessing"] for weights, _ in runs) < 0.005
    # Now and then it passes the trial folds by chance, and is fitted on the others too.
    assert sum(len(fits) == 1 and not weights["guessing"] for weights, fits in runs) >= 3


@pytest.mark.parametrize("seed", range(3))
def test_with_too_few_events_to_drop_it_noise_gets_almost_no_weight(seed):
    weights, fits = blend_with_guessing(4000, seed)
    assert len(fits) == 5
    assert weights == pytest.approx({"guessing": 0, "logistic regression": 1}, abs=0.08)


def test_a_bag_that_ties_most_rows_is_spread_over_the_ensembles_scores():
    inputs = np.random.default_rng(0).normal(size=(20_000, 2))
    single, final = (inputs[:, 0] > 1.5) * 1.0, inputs[:, 1]
    mapped = QuantileMap.of(single, final)(single, inputs)
    shares = [0.01, 0.3, 0.9, 0.99]
    np.testing.assert_allclose(np.quantile(mapped, shares), np.quantile(final, shares), atol=0.08)
    assert mapped[single == 1].min() >= mapped[single == 0].max()


@pytest.mark.parametrize("learner", ["logistic", "lightgbm"])
def test_weights_reach_the_fit_and_not_only_the_calibration(learner):
    table, (fresh, truth) = claims(30_000)[0], claims(5000, seed=1)
    thinned = ~pl.col("y") & (pl.col("noise") > 0)  # unweighted, this column would seem to matter
    table = table.filter(~thinned | (pl.int_range(30_000) % 8 == 0))
    table = table.with_columns(w=pl.when(thinned).then(8.0).otherwise(1.0))
    probability = rarecast.train(table, "y", learner=learner, sample_weight="w").predict_proba(
        fresh
    )
    high = fresh["noise"].to_numpy() > 0
    assert probability[high, 1].mean() == pytest.approx(truth[high].mean(), rel=0.15)


@pytest.mark.parametrize("calibration", ["auto", "sigmoid", "beta", "isotonic"])
def test_calibration_mends_bags_that_are_too_sure_and_too_high(calibration):
    data, (fresh, truth) = prepared(claims(15_000)[0]), claims(5000, seed=1)
    config = TrainOptions(learner="logistic", negatives_per_positive=2, calibration=calibration)
    calibrated = calibrate_and_choose_threshold(data, fit(data, config).rescaled(2.0, 4.0), config)
    probability = rarecast.Model(Artifact(calibrated.model)).predict_proba(fresh)[:, 1]
    assert probability.mean() == pytest.approx(truth.mean(), rel=0.07)
    assert np.polyfit(logit(probability), logit(truth), 1)[0] == pytest.approx(1, abs=0.12)


def test_the_threshold_flags_the_same_share_in_the_average_as_out_of_fold():
    table, fresh = claims(5000)[0], claims(40_000, seed=1)[0]
    noisy = {"num_leaves": 40, "learning_rate": 0.5, "early_stopping_round": 0, "n_estimators": 8}
    options = {"learner_params": noisy, "negatives_per_positive": 1, "sampling": "uniform"}
    model = rarecast.train(
        table, "y", learner="lightgbm", threshold="max_flag_rate=0.05", test_size=0, **options
    )
    assert model.predict(fresh).mean() == pytest.approx(0.05, abs=0.008)


def test_bags_of_few_trees_keep_a_false_positive_floor_under_time():
    def noise(seed, rows):
        table = claims(rows, seed)[0].with_columns(pl.col("y").shuffle(seed))
        return table.with_row_index("t")

    options = {"learner": "lightgbm", "time": "t", "test_size": 0, "threshold": "max_fpr=0.02"}
    models = [rarecast.train(noise(seed, 4000), "y", **options) for seed in range(10)]
    assert sum(model.predict(noise(99, 20_000)).mean() > 0.02 for model in models) <= 2
