import pickle

import numpy as np
import pytest
import sklearn
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import rarecast
from rarecast import RareEventClassifier
from tests.seams import set_limits
from tests.synthetic import claims

pytestmark = pytest.mark.usefixtures("few_resamples", "one_thread")
TABLE, TRUTH = claims(8000)
X, Y = TABLE.drop("y").to_pandas(), TABLE["y"].to_numpy()
DECLARED = {
    "check_classifiers_train": "predict cuts at the chosen threshold, not at 0.5",
    "check_sample_weight_equivalence_on_dense_data": "a weight is no count of repeated rows",
    "check_sample_weight_equivalence_on_sparse_data": "a weight is no count of repeated rows",
}


@pytest.mark.filterwarnings("ignore::rarecast.DataWarning")
@parametrize_with_checks(
    [
        RareEventClassifier(learner_params={"num_iterations": 5}, n_jobs=1),
        RareEventClassifier(learner=LogisticRegression(), n_jobs=1),
    ],
    expected_failed_checks=lambda estimator: DECLARED,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_columns_follow_the_sorted_classes_when_the_event_sorts_first():
    classifier = RareEventClassifier(learner="logistic").fit(X, np.where(Y, "fraud", "ok"))
    probability = classifier.predict_proba(X)
    assert classifier.classes_.tolist() == ["fraud", "ok"]
    assert roc_auc_score(Y, probability[:, 0]) > 0.8
    flagged = classifier.predict(X) == "fraud"
    assert np.array_equal(flagged, probability[:, 0] >= classifier.model_.threshold)


def test_it_is_train_with_no_test_rows_and_survives_pickle_and_save(tmp_path):
    classifier = RareEventClassifier(learner="lightgbm").fit(X, Y)
    expected = rarecast.train(TABLE, "y", learner="lightgbm", test_size=0).predict_proba(TABLE)
    classifier.save(tmp_path / "model")
    for same in (pickle.loads(pickle.dumps(classifier)), rarecast.load(tmp_path / "model")):
        assert np.array_equal(same.predict_proba(X), expected)


def test_it_works_in_a_pipeline_a_search_and_cross_validation():
    scaler = make_column_transformer((StandardScaler(), ["a", "b"]))
    pipeline = make_pipeline(scaler, RareEventClassifier(learner="logistic", calibration="none"))
    grid = {"rareeventclassifier__learner_params": [{"C": 1e-6}, {"C": 1}]}
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=2, error_score="raise").fit(
        X, Y
    )
    assert search.best_index_ == 1
    held_out = cross_val_predict(pipeline, X, Y, cv=3, method="predict_proba")[:, 1]
    assert held_out.mean() == pytest.approx(Y.mean(), rel=0.03)


def test_a_foreign_learner_is_corrected_and_pickles_but_cannot_be_saved(tmp_path):
    forest = RandomForestClassifier(15, min_samples_leaf=20)
    options = {"negatives_per_positive": 1, "calibration": "none"}
    gappy = X.assign(b=X["b"].where(X["noise"] < 1))
    classifier = RareEventClassifier(learner=forest, **options).fit(gappy, Y)
    probability = pickle.loads(pickle.dumps(classifier)).predict_proba(gappy)[:, 1]
    assert probability.mean() == pytest.approx(TRUTH.mean(), rel=0.2)
    assert roc_auc_score(Y, probability) > 0.8
    with pytest.raises(ValueError, match="pickle"):
        classifier.save(tmp_path / "model")
    with pytest.raises(ValueError, match="takes an offset"):
        RareEventClassifier(learner=forest, sampling="guided").fit(X, Y)


def test_weights_and_groups_reach_the_model_whatever_the_features_are_called():
    named = X.rename(columns={"a": "y", "b": "Groups"})
    classifier = RareEventClassifier(learner="logistic")
    classifier.fit(named, Y, sample_weight=np.where(Y, 1, 3), groups=np.arange(8000) // 4)
    assert classifier.predict_proba(named)[:, 1].mean() < 0.5 * Y.mean()
    assert "kept on one side" in classifier.model_.report.to_dict()["origin"]["split"]


def test_a_learner_that_gives_exact_zeros_keeps_the_level_on_new_rows():
    classifier = RareEventClassifier(learner=RandomForestClassifier(5)).fit(X, Y)
    fresh = claims(20_000, seed=1)[0].drop("y").to_pandas()
    assert classifier.predict_proba(fresh)[:, 1].mean() == pytest.approx(Y.mean(), rel=0.06)


def quick(learner="logistic"):
    return RareEventClassifier(learner=learner, n_jobs=1)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "settings", [{"transform_output": "polars"}, {"enable_metadata_routing": True}]
)
def test_scikit_learns_settings_do_not_reach_a_foreign_learner(settings):
    x, y, weight = X[:1500], Y[:1500], 1 + np.arange(1500) % 2
    learner = BaggingClassifier(LogisticRegression(), n_estimators=2)
    outside = quick(learner).fit(x, y, sample_weight=weight)
    with sklearn.config_context(**settings):
        inside = quick(learner).fit(x, y, sample_weight=weight)
        scores = [outside.predict_proba(x), inside.predict_proba(x)]
    for each in (*scores, inside.predict_proba(x)):
        np.testing.assert_array_equal(each, outside.predict_proba(x))


@pytest.mark.parametrize("form", [sparse.csc_matrix, sparse.coo_array])
def test_a_sparse_matrix_scores_as_its_dense_form(form, monkeypatch):
    dense = X[["a", "b"]].to_numpy().clip(0)
    expected = quick().fit(dense, Y)
    set_limits(monkeypatch, cells_scored_at_once=6000)
    fitted = quick().fit(form(dense), Y)
    np.testing.assert_array_equal(fitted.predict_proba(form(dense)), expected.predict_proba(dense))
    np.testing.assert_array_equal(fitted.predict(form(dense)), expected.predict(dense))


@pytest.mark.parametrize(
    ("shape", "message"), [((10**6, 10**4), "74.5 GiB"), ((100, 2**18), "262,144 columns")]
)
def test_a_sparse_matrix_that_is_too_large_is_refused(shape, message):
    with pytest.raises(rarecast.DataError, match=message):
        quick().fit(sparse.csr_array(shape), np.arange(shape[0]) % 9 == 0)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_rows_of_mixed_types_are_read_as_the_frame_is():
    x = X[:2000].assign(
        b=X["b"].where(X["noise"] < 1),
        region=X["region"].where(X["noise"] > -1),
        branch=np.where(X["a"][:2000] > 0, "007", "07"),
        opened=np.datetime64("2024-01-01") + np.arange(2000) % 90,
    )
    on_frame = quick().fit(x, Y[:2000])
    expected = on_frame.predict_proba(x)
    for rows in (x.to_numpy(), x.to_numpy().tolist()):
        np.testing.assert_array_equal(on_frame.predict_proba(rows), expected)
        np.testing.assert_allclose(quick().fit(rows, Y[:2000]).predict_proba(rows), expected)


@pytest.mark.parametrize("learner", ["logistic", RandomForestClassifier(5, min_samples_leaf=20)])
def test_an_array_may_hold_extreme_values(learner):
    x = X[["a", "b"]].to_numpy().copy()
    x[:200, 1] = np.tile([np.inf, -np.inf, 1e308, -1e308], 50)
    assert roc_auc_score(Y, quick(learner).fit(x, Y).predict_proba(x)[:, 1]) > 0.7
