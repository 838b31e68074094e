import pytest
from sklearn.metrics import log_loss

import rarecast
from tests.synthetic import claims, estimate

TRAIN, TEST = claims(12_000)[0], claims(8000, seed=1)[0]


def test_each_recipe_shows_what_it_is_there_to_show():
    report = rarecast.compare(TRAIN, "y", test=TEST, learner="logistic", threshold=0.5)
    names = report.metrics["model"].unique(maintain_order=True).to_list()
    biased, rate = ["under-sampled", "under-bagged"], TRAIN["y"].mean()
    assert names == ["all rows", *biased, "corrected", "calibrated", "default", "constant"]
    for name in names:
        level = estimate(report, "mean_probability", name) / rate
        assert level > 4 if name in biased else level == pytest.approx(1, abs=0.08)
    assert estimate(report, "log_loss", "constant") == pytest.approx(
        log_loss(TEST["y"], [rate] * 8000)
    )
    assert estimate(report, "roc_auc", "corrected") == pytest.approx(
        estimate(report, "roc_auc", "under-bagged"), abs=1e-3
    )


def test_the_default_is_the_model_that_train_returns():
    table = TRAIN.head(4000).with_columns(shop=(TRAIN["noise"].head(4000) * 15).round().cast(str))
    options = {"learner": "lightgbm", "types": {"shop": "category"}}
    compared = rarecast.compare(table, "y", **options)
    model = rarecast.train(table, "y", test_size=0.2, refit=False, **options)
    for metric in ("log_loss", "tp"):
        assert estimate(compared, metric, "default") == estimate(model.report, metric)


def test_there_must_be_rows_to_test_on():
    with pytest.raises(ValueError, match="rows to test on"):
        rarecast.compare(TRAIN, "y", test_size=0)
