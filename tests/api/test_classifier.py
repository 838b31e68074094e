import pickle

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import rarecast
from rarecast import RareEventClassifier
from tests.training.tables import claims

TABLE, TRUTH = claims(8000)
X, Y = TABLE.drop("y").to_pandas(), TABLE["y"].to_numpy()
DECLARED = {
    "check_classifiers_train": "predict cuts at the chosen threshold, not at 0.5",
    "check_sample_weight_equivalence_on_dense_data": "a weight is no count of repeated rows",
}


@pytest.mark.filterwarnings("ignore::rarecast.DataWarning")
@parametrize_with_checks(
    [RareEventClassifier(n_jobs=1), RareEventClassifier(learner=LogisticRegression(), n_jobs=1)],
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
