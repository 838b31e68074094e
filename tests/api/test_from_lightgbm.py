"""Models from LightGBM score as they do there."""

import lightgbm
import numpy as np
import pandas as pd
import pytest

import rarecast
from rarecast import DataError, UsageError

pytestmark = [
    pytest.mark.filterwarnings("error::rarecast.DataWarning"),
    pytest.mark.usefixtures("few_resamples"),
]
PARAMS = {"objective": "binary", "verbose": -1, "num_threads": 1, "min_data_per_group": 5}


def numbers(seed=0, rows=1500):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 4))
    x[:, 3] = rng.integers(0, 9, rows) * 10
    y = x[:, 0] + np.sin(x[:, 3]) + rng.logistic(size=rows) > 2
    x[rng.random(x.shape) < 0.05] = np.nan
    return x, y


def frame(levels, seed=0, ordered=False):
    rng = np.random.default_rng(seed)
    codes, size = rng.integers(-1, len(levels), 1500), rng.normal(size=1500)
    kind = pd.Categorical.from_codes(codes, levels, ordered=ordered)
    y = size + 2 * np.sin(2 * codes) + rng.logistic(size=1500) > 2
    return pd.DataFrame({"loan size": size, "kind": kind}), y


def fit(x, y, categorical="auto", **params):
    data = lightgbm.Dataset(x, y, categorical_feature=categorical)
    return lightgbm.train(PARAMS | params, data, 20)


def assert_scores(model, x, expected):
    np.testing.assert_allclose(model.predict_proba(x)[:, 1], expected, rtol=1e-12)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"sigmoid": 0.4},
        {"objective": "cross_entropy"},
        {"boosting": "rf", "bagging_fraction": 0.5, "bagging_freq": 1},
    ],
)
def test_a_booster_scores_as_it_does_in_lightgbm(params, tmp_path):
    x, y = numbers()
    booster = fit(x, y, [3], **params)
    rarecast.from_lightgbm(booster).save(tmp_path / "m.rarecast")
    model = rarecast.load(tmp_path / "m.rarecast")
    for data in (x, x[:1], np.tile(x, (25, 1)), x.astype(np.float32)):
        assert_scores(model, data, booster.predict(data))
    assert_scores(model, dict(zip(model.features, x.T, strict=True)), booster.predict(x))
    assert model.classes == (0, 1)
    assert not hasattr(model, "report")
    assert "Column_3" in repr(model)


@pytest.mark.parametrize("rate", [0.1, [0.1, 0.5, 1.0], np.array([0.2, 0.3, 0.4])])
def test_each_bag_is_corrected_before_the_average(rate):
    bags, (x, _) = [fit(*numbers(seed)) for seed in range(3)], numbers(9)
    q, beta = np.column_stack([bag.predict(x) for bag in bags]), np.asarray(rate)
    expected = np.mean(beta * q / (beta * q + 1 - q), axis=1)
    assert_scores(rarecast.from_lightgbm(bags, negative_keep_rate=rate), x, expected)


def test_a_cv_booster_stops_at_its_best_iteration():
    x, y = numbers()
    stop = [lightgbm.early_stopping(5, verbose=False)]
    data = lightgbm.Dataset(x, y)
    cv = lightgbm.cv(PARAMS, data, 200, nfold=3, callbacks=stop, return_cvbooster=True)["cvbooster"]
    assert cv.best_iteration < cv.boosters[0].num_trees()
    expected = np.mean(cv.predict(x, num_iteration=cv.best_iteration), axis=0)
    assert_scores(rarecast.from_lightgbm(cv), x, expected)


def test_a_classifier_keeps_its_labels():
    x, y = frame(["a", "b", "c"])
    classifier = lightgbm.LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1)
    model = rarecast.from_lightgbm(classifier.fit(x, np.where(y, "yes", "no")))
    assert_scores(model, x, classifier.predict_proba(x)[:, 1])
    np.testing.assert_array_equal(model.predict(x), classifier.predict(x))


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(
    "levels",
    [
        [30, 10, 20],
        [0.5, 1.0, 2.25],
        [False, True],
        ["us", "US", "Us", "De"],
        ["NA", "ZA", "null"],
        ["1", "1.0", "01"],
    ],
)
def test_pandas_categories_are_matched_by_value(levels, ordered):
    x, y = frame(levels, ordered=ordered)
    booster = fit(x, y)
    model, expected = rarecast.from_lightgbm(booster), booster.predict(x)
    assert booster.feature_importance()[1] > 0
    assert_scores(model, x, expected)
    assert_scores(model, x.astype({"kind": object})[["kind", "loan size"]], expected)
    for row, record in enumerate(x.head(20).to_dict("records")):
        assert_scores(model, {"loan_size": record["loan size"], **record}, expected[row])


def test_bags_may_number_their_categories_differently():
    bags = [fit(*frame(levels)) for levels in (["a", "b", "c"], ["d", "c", "A", "b"])]
    x, _ = frame(["A", "a", "b", "c", "d"], seed=1)
    expected = np.mean([bag.predict(x) for bag in bags], axis=0)
    assert_scores(rarecast.from_lightgbm(bags), x, expected)


def test_a_whole_number_may_be_a_category_beside_a_pandas_one():
    x, y = frame(["a", "b", "c"])
    x.insert(0, "shop", np.where(y, 70, 0) + np.arange(1500) % 90)
    booster = fit(x, y, ["shop", "kind"])
    assert_scores(rarecast.from_lightgbm(booster), x, booster.predict(x))


def test_an_imported_model_is_retuned_and_evaluated_on_labelled_rows():
    model = rarecast.from_lightgbm(fit(*frame(["a", "b", "c"])), threshold="cost_fp=1,cost_fn=3")
    assert model.threshold == 0.25
    x, y = frame(["a", "b", "c"], seed=1)
    rows = x.assign(default=y)
    assert model.evaluate(rows).to_dict()["events"] == y.sum()
    tuned = model.retune(rows, threshold="max_flag_rate=0.1")
    assert 130 <= tuned.predict(x).sum() <= 150


def refused(code, function, *arguments, match=None):
    with pytest.raises(DataError, match=match) as caught:
        function(*arguments)
    assert caught.value.code == code


@pytest.mark.parametrize("ordered", [False, True])
def test_a_blank_category_that_is_scored_unlike_a_missing_value_is_refused(ordered):
    x, y = frame(["b", " ", "a"], ordered=ordered)
    booster = fit(x, y)
    refused("category-codes-unknown", rarecast.from_lightgbm, booster, match='blank.*"kind"')
    model, filled = rarecast.from_lightgbm(booster, allow="category-codes-unknown"), x.dropna()
    assert_scores(model, filled, booster.predict(filled))


def test_a_blank_category_that_the_trees_never_single_out_is_accepted():
    x, y = frame(["b", "a"])
    x["kind"] = x["kind"].cat.add_categories([""])
    booster = fit(x, y)
    x.loc[:50, "kind"] = ""
    assert_scores(rarecast.from_lightgbm(booster), x, booster.predict(x))


def ambiguous():
    x, y = frame(["a", "b", "c"], ordered=True)
    return fit(x.assign(visits=np.arange(1500) % 3), y)


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: fit(*numbers(), linear_tree=True), {}, "linear trees"),
        (lambda: fit(*numbers(), objective="multiclass", num_class=2), {}, "multiclass"),
        (lambda: fit(*numbers(), objective="l2"), {}, "regression"),
        (lambda: fit(*numbers(), objective=lambda p, d: (p - d.label, p * 0 + 1)), {}, "custom"),
        (lambda: [fit(*numbers()), fit(*frame(["a"]))], {}, "different columns"),
        (lambda: fit(*frame(["a", "a "])), {}, "padding"),
        (ambiguous, {}, "more than one choice.*categorical_feature"),
        (ambiguous, {"categorical_feature": ["kinds"]}, 'Did you mean "kind"'),
        (ambiguous, {"categorical_feature": [1, 2]}, "names 2 of the columns"),
        (ambiguous, {"categorical_feature": "loan size"}, "not the codes of 3"),
        (lambda: fit(*numbers()), {"negative_keep_rate": 0}, "above 0"),
        (lambda: fit(*numbers()), {"negative_keep_rate": [0.1, 0.2]}, "2 values for 1"),
        (lambda: fit(*numbers()), {"threshold": "f1"}, "needs labelled rows"),
        (lightgbm.LGBMClassifier, {}, "not fitted"),
        (lambda: "model.txt", {}, "holds a str"),
        (list, {}, "empty"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(make, options, message):
    with pytest.raises(UsageError, match=message):
        rarecast.from_lightgbm(make(), **options)


def test_the_event_is_the_rare_label_even_where_it_sorts_first():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 2))
    fraud = x[:, 0] + rng.logistic(size=3000) > 2.5
    options = {"n_estimators": 10, "verbose": -1}
    worded = lightgbm.LGBMClassifier(**options).fit(x, np.where(fraud, "fraud", "ok"))
    model = rarecast.from_lightgbm(worded, negative_keep_rate=0.3)
    expected = rarecast.correct_undersampling(worded.predict_proba(x)[:, 0], negative_keep_rate=0.3)
    assert model.classes == ("ok", "fraud")
    assert model.predict_proba(x)[:, 1] == pytest.approx(expected)
    rows = {"Column_0": x[:, 0], "Column_1": x[:, 1], "id": range(3000)}
    rows["truth"] = np.where(fraud, "fraud", "ok")
    assert model.evaluate(rows, target="truth").to_dict()["events"] == fraud.sum()
    tuned = model.retune(rows, target="truth")
    assert tuned.evaluate(rows, allow="seen-rows").to_dict()["events"] == fraud.sum()

    balanced = lightgbm.LGBMClassifier(**options).fit(x, np.where(x[:, 0] > 0, "fraud", "ok"))
    with pytest.raises(ValueError, match="pos_label"):
        rarecast.from_lightgbm(balanced)
    assert rarecast.from_lightgbm(balanced, pos_label="fraud").classes == ("ok", "fraud")


def worded(rare, common, sample_weight=None, **options):
    rng = np.random.default_rng(3)
    x = rng.normal(size=(4000, 2))
    event = x[:, 0] + rng.logistic(size=4000) > 5.5
    classifier = lightgbm.LGBMClassifier(n_estimators=30, n_jobs=1, verbose=-1, **options)
    weights = None if sample_weight is None else np.where(event, sample_weight, 1)
    return classifier.fit(x, np.where(event, rare, common), sample_weight=weights), x


@pytest.mark.parametrize("rare", ["churned", "trouble"])
@pytest.mark.parametrize("how", ["class_weight", "is_unbalance"])
def test_rebalancing_does_not_swap_the_labels(rare, how):
    options = {"class_weight": {rare: 900}} if how == "class_weight" else {"is_unbalance": True}
    classifier, x = worded(rare, "stayed", **options)
    with pytest.raises(UsageError, match="pos_label"):
        rarecast.from_lightgbm(classifier, allow="rebalanced-model")
    model = rarecast.from_lightgbm(classifier, pos_label=rare, allow="rebalanced-model")
    assert model.classes == ("stayed", rare)
    expected = classifier.predict_proba(x)[:, list(classifier.classes_).index(rare)]
    assert model.predict_proba(x)[:, 1] == pytest.approx(expected)


def test_the_event_of_a_model_with_row_weights_is_in_doubt_until_it_is_named():
    classifier, _ = worded("churned", "stayed", sample_weight=900)
    with pytest.raises(UsageError, match=r"weights.*pos_label"):
        rarecast.from_lightgbm(classifier, allow="rebalanced-model")
    classifier, _ = worded("yes", "no", sample_weight=900)
    assert rarecast.from_lightgbm(classifier, allow="rebalanced-model").classes[1] == "yes"


def test_the_event_of_a_random_forest_is_its_rare_label():
    options = {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1}
    classifier, _ = worded("churned", "stayed", **options)
    assert rarecast.from_lightgbm(classifier).classes[1] == "churned"


def test_ordered_and_unordered_categories_are_found_among_flags():
    x, y = frame(["low", "fair", "good", "top"], ordered=True)
    row = np.arange(1500)
    x = x.assign(new=row % 2, side=pd.Categorical(np.where(y ^ (row % 5 == 0), "l", "r")))
    x = x.assign(late=row // 2 % 2)
    booster = fit(x, y)
    assert_scores(rarecast.from_lightgbm(booster), x, booster.predict(x))


@pytest.mark.parametrize("stated", [["kind"], "kind", [1], pd.Index(["kind"])])
def test_categories_that_could_be_on_the_wrong_column_are_placed_by_name(stated):
    x, y = frame([10, 20, 30, 40, 50], ordered=True)
    x["store"] = np.arange(1500) % 3
    booster = fit(x, y, ["store"])
    with pytest.raises(UsageError, match=r'"store" or to "kind".*categorical_feature'):
        rarecast.from_lightgbm(booster)
    model = rarecast.from_lightgbm([booster, booster], categorical_feature=stated)
    assert_scores(model, x, booster.predict(x))


def test_numbered_categories_that_fit_another_column_as_well_must_be_named():
    x, y = frame([1, 2, 3])
    x["visits"] = np.arange(1500) % 3
    booster = fit(x, y)
    with pytest.raises(UsageError, match='"kind" or to "visits"'):
        rarecast.from_lightgbm(booster)
    model = rarecast.from_lightgbm(booster, categorical_feature="kind")
    assert_scores(model, x, booster.predict(x))


def test_unordered_text_with_an_unused_category_keeps_its_column():
    x, y = frame(["a", "b"])
    x = x.assign(kind=x["kind"].cat.add_categories(["c"]), visits=np.arange(1500) % 3)
    booster = fit(x, y)
    assert_scores(rarecast.from_lightgbm(booster), x, booster.predict(x))


@pytest.mark.parametrize("start", [20_240_101, -1_700_000_000])
def test_an_array_of_large_integers_is_read_as_it_was_in_training(start, tmp_path):
    rng = np.random.default_rng(0)
    steps = rng.integers(0, 3000, 1500)
    x = np.column_stack([steps % 7, start + steps])
    y = np.sin(steps / 100) + rng.logistic(size=1500) > 1.5
    booster, floats = fit(x, y), x.astype(float)
    assert (booster.predict(x) != booster.predict(floats)).any()
    rarecast.from_lightgbm(booster).save(tmp_path / "m.rarecast")
    model = rarecast.load(tmp_path / "m.rarecast")
    for data in (x, floats, pd.DataFrame(x, columns=model.features)):
        assert_scores(model, data, booster.predict(data))
        np.testing.assert_allclose(model.predict_table(data)["probability"], booster.predict(data))
    for unrounded in (floats, pd.DataFrame(x)):
        exact = fit(unrounded, y)
        assert_scores(rarecast.from_lightgbm(exact), x, exact.predict(floats))


def test_the_event_must_be_named_where_sampling_could_have_made_either_label_the_rarer():
    x = np.random.default_rng(0).normal(size=(600, 2))
    sampled = lightgbm.LGBMClassifier(**QUICK).fit(x, np.where(x[:, 0] > -0.5, "fraud", "ok"))
    with pytest.raises(UsageError, match=r"on a sample.*pos_label"):
        rarecast.from_lightgbm(sampled, negative_keep_rate=0.03)


QUICK = {"n_estimators": 3, "n_jobs": 1, "verbose": -1}
REBALANCING = [
    {"class_weight": "balanced"},
    {"class_weight": {True: 4}},
    {"class_weight": {True: 200}},
    {"class_weight": {False: 0.2, True: 1}, "reg_lambda": 10, "learning_rate": 0.3},
    {"class_weight": "balanced", "sigmoid": 0.5, "num_leaves": 4},
    {"class_weight": "balanced", "objective": "cross_entropy"},
    {"is_unbalance": True},
    {"unbalanced_sets": True},
    {"scale_pos_weight": 6},
    {"pos_bagging_fraction": 0.5, "subsample_freq": 1},
    {"neg_subsample": 0.2, "subsample_freq": 2},
]


@pytest.mark.parametrize("options", REBALANCING, ids=str)
def test_rebalancing_is_refused_in_a_classifier_and_in_its_saved_booster(options):
    classifier = lightgbm.LGBMClassifier(**QUICK, **options).fit(*numbers())
    saved = lightgbm.Booster(model_str=classifier.booster_.model_to_string())
    for model in (classifier, classifier.booster_, saved):
        refused("rebalanced-model", rarecast.from_lightgbm, model, match="retune")


def test_the_remedy_for_rebalancing_gives_true_probabilities():
    booster = fit(*numbers(), is_unbalance=True, num_leaves=4)
    (x, y), (later, outcomes) = numbers(1), numbers(2)
    imported = rarecast.from_lightgbm(booster, allow="rebalanced-model")
    assert_scores(imported, later, booster.predict(later))
    assert booster.predict(later).mean() > 1.8 * outcomes.mean()
    model = imported.retune(pd.DataFrame(x, columns=imported.features).assign(late=y))
    assert model.predict_proba(later)[:, 1].mean() == pytest.approx(outcomes.mean(), rel=0.15)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("num_leaves", [4, 31])
def test_weights_that_do_not_rebalance_are_not_refused(seed, num_leaves):
    x, y = numbers(seed)
    rng = np.random.default_rng(seed)
    restoring, by_column = np.where(y, 1, 20), 1 + 3 * (x[:, 0] > 0)
    noise = rng.random(len(y)) < 0.1
    for labels in (y, noise):
        for weight in (None, restoring, by_column, rng.lognormal(size=len(y))):
            data = lightgbm.Dataset(x, labels, weight=weight)
            rarecast.from_lightgbm(lightgbm.train(PARAMS | {"num_leaves": num_leaves}, data, 2))
    idle = {"class_weight": {False: 2, True: 2}, "neg_bagging_fraction": 0.5}
    rarecast.from_lightgbm(lightgbm.LGBMClassifier(**QUICK, **idle).fit(x, y))


@pytest.mark.parametrize("by_row", [0, 1])
def test_a_model_that_began_from_an_init_score_is_refused(by_row):
    x, y = numbers()
    data = lightgbm.Dataset(x, y, init_score=-2 + by_row * np.linspace(-1, 1, len(y)))
    booster = lightgbm.train(PARAMS, data, 5)
    refused("rebalanced-model", rarecast.from_lightgbm, booster, match="init_score")


def test_a_model_that_began_from_even_odds_had_no_init_score():
    x, y = numbers()
    booster = fit(x, y, boost_from_average=False)
    assert_scores(rarecast.from_lightgbm(booster), x, booster.predict(x))


def without_category_map(levels):
    """Return a booster that was given a frame's codes in an array, with the frame and the codes."""
    x, y = frame(levels)
    codes = x.assign(kind=x["kind"].cat.codes)
    names = ["loan_size", "kind"]
    data = lightgbm.Dataset(codes.to_numpy(), y, feature_name=names, categorical_feature=[1])
    return lightgbm.train(PARAMS, data, 20), x.assign(default=y), codes


@pytest.mark.parametrize("levels", [[1, 2, 3, 4], ["car", "home", "boat"]])
@pytest.mark.parametrize("form", ["category", "text", "parquet"])
def test_values_in_place_of_unrecorded_codes_are_refused(levels, form, tmp_path):
    booster, rows, _ = without_category_map(levels)
    rarecast.from_lightgbm(booster).save(tmp_path / "m.rarecast")
    model = rarecast.load(tmp_path / "m.rarecast")
    if form == "text":
        rows["kind"] = rows["kind"].cat.rename_categories(str).astype(object)
    elif form == "parquet":
        rarecast.read_table(rows, types={"kind": "category"}).write_parquet(tmp_path / "r.parquet")
        rows = tmp_path / "r.parquet"
    for use in (model.predict_proba, model.predict_table, model.contributions, model.evaluate):
        refused("category-codes-unknown", use, rows, match='in "kind"')
    out = tmp_path / "out.csv"
    refused("category-codes-unknown", model.predict_file, rows, out)
    assert not out.exists()


def test_values_in_place_of_the_codes_of_an_ordered_category_are_refused():
    x, y = frame([12, 24, 36], ordered=True)
    codes = x.assign(kind=x["kind"].cat.codes).to_numpy()
    data = lightgbm.Dataset(codes, y, feature_name=["loan_size", "kind"])
    model = rarecast.from_lightgbm(lightgbm.train(PARAMS, data, 5))
    refused("category-codes-unknown", model.predict_proba, x, match='in "kind"')


def test_ordered_text_that_was_given_to_the_wrong_column_is_never_scored():
    x, y = frame(["low", "fair", "good"], ordered=True)
    x["store"] = np.arange(1500) % 3
    booster = fit(x, y, ["store"])
    model = rarecast.from_lightgbm(booster)
    refused("category-codes-unknown", model.predict_proba, x, match="categorical_feature")
    with pytest.raises(DataError):
        model.predict_proba(x.astype({"kind": object}))
    assert_scores(
        rarecast.from_lightgbm(booster, categorical_feature="kind"), x, booster.predict(x)
    )


def test_categories_whose_values_are_the_codes_can_be_allowed():
    booster, rows, codes = without_category_map([0, 1, 2])
    model, allow = rarecast.from_lightgbm(booster), "category-codes-unknown"
    scores = model.predict_proba(rows, allow=allow)[:, 1]
    np.testing.assert_allclose(scores, booster.predict(codes.to_numpy()), rtol=1e-12)
    assert [f.level for f in model.evaluate(rows, allow=allow).findings if f.code == allow] == [
        "info"
    ]


def test_the_codes_of_training_score_as_in_lightgbm_with_no_warning(tmp_path):
    booster, rows, codes = without_category_map(["car", "home", "boat"])
    model, column = rarecast.from_lightgbm(booster), rows["kind"].astype(object)
    mended = rows.assign(kind=column.astype(rows["kind"].dtype).cat.codes)
    mended.to_csv(tmp_path / "codes.csv", index=False)
    for data in (mended, tmp_path / "codes.csv", codes.to_numpy()):
        assert_scores(model, data, booster.predict(codes.to_numpy()))
    refused("category-codes-unknown", model.predict_proba, {"loan size": 0.0, "kind": "car"})
    rows.to_csv(tmp_path / "words.csv", index=False)
    with pytest.raises(DataError, match='"kind"'):
        model.predict_proba(tmp_path / "words.csv")
    with pytest.raises(DataError, match="category-codes-unknown"):
        model.monitor(rows.assign(week=np.arange(1500) // 500), time="week", every=1)
