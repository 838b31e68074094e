"""``by`` in train, compare, backtest and retune."""

import numpy as np
import polars as pl
import pytest

import rarecast
from rarecast._storage.pickles import model_digest
from tests.seams import set_limits
from tests.synthetic import claims, codes, estimate, in_parts

pytestmark = [
    pytest.mark.usefixtures("few_resamples", "one_thread"),
    pytest.mark.filterwarnings("ignore::rarecast.DataWarning"),
]
ROW = np.arange(4000)
TABLE = claims(4000, intercept=-2.5)[0].with_columns(day=ROW // 100, who=ROW % 997, w=1 + ROW % 3)
QUICK = {"learner": "logistic", "n_bags": 1, "ignore": ["region", "who", "w", "day"]}


def by_segment(report, metric, model="model"):
    return {
        segment["segment"]: each["estimate"]
        for segment in report.to_dict()["segments"]
        for each in segment["metrics"]
        if (each["model"], each["metric"]) == (model, metric)
    }


def assert_segments_add_up(report, model="model"):
    for count in ("tp", "fp", "fn"):
        counts = by_segment(report, count, model)
        assert list(counts) == ["east", "north", "south"]
        assert sum(counts.values()) == pytest.approx(estimate(report, count, model))
    recall = by_segment(report, "recall", model)
    [gap] = pl.DataFrame(report.to_dict()["disparities"]).filter(
        model=model, metric="recall", measure="difference", scope="extremes"
    )["estimate"]
    assert gap == pytest.approx(max(recall.values()) - min(recall.values()))


@pytest.mark.parametrize(
    "options",
    [
        {"sample_weight": "w", "groups": "who"},
        {"sample_weight": "w", "groups": "who", "test_size": 0.2, "refit": False},
        {"time": "day", "threshold": "top=10,per=2", "test_size": 0.2},
        {"time": "day", "threshold": "top=10,per=2,one_per=who", "test_size": 0},
    ],
    ids=str,
)
def test_segments_divide_the_report_and_leave_the_model_alone(options):
    model = rarecast.train(TABLE, "y", by="region", **QUICK, **options)
    plain = rarecast.train(TABLE, "y", **QUICK, **options)
    assert "region" not in model.features
    assert model_digest(model._model) == model_digest(plain._model)
    assert model.report.metrics.equals(plain.report.metrics)
    assert_segments_add_up(model.report)


def test_a_segment_that_the_model_cannot_see_is_found_and_saved(tmp_path):
    folder = in_parts(TABLE, tmp_path / "parts", 3)
    model = rarecast.train(folder, "y", by="Region", test_size=0, **QUICK)
    assert 'in "south" they average' in codes(model)["segment-miscalibrated"].message
    model.save(tmp_path / "model")
    assert rarecast.load(tmp_path / "model").report.to_dict() == model.report.to_dict()
    seeing = rarecast.train(folder, "y", by="region", test_size=0, learner="logistic", n_bags=1)
    assert "region" in seeing.features
    assert "segment-miscalibrated" not in codes(seeing)


def test_pooled_rows_keep_their_weights_for_the_latest_level(monkeypatch):
    set_limits(monkeypatch, exact_rows=100)
    late = (ROW >= 2800) & (np.random.default_rng(0).random(4000) < 0.2)
    table, options = TABLE.with_columns(pl.col("y") | late), {"time": "day", "test_size": 0}
    model = rarecast.train(table, "y", by="region", **QUICK, **options)
    plain = rarecast.train(table, "y", **QUICK, **options)
    assert "level-moved" in codes(model)
    for metric in ("event_rate", "precision", "recall"):
        wanted = pytest.approx(estimate(plain.report, metric), rel=2e-3)  # pooling rounds scores
        assert estimate(model.report, metric) == wanted


def test_retune_measures_the_segments_again_only_on_rows_that_have_them():
    model = rarecast.train(TABLE[:2000], "y", by="region", **QUICK)
    for retuned in (model.retune(threshold=0.1), model.retune(TABLE[2000:].drop("region"))):
        assert retuned.report.to_dict()["segments"] == []
        assert 'segments by "region" are left out' in codes(retuned)["retuned"].message
    again = model.retune(TABLE[2000:], threshold=0.1)
    assert_segments_add_up(again.report)
    evaluated = again.evaluate(TABLE[2000:], by="region", allow="seen-rows")
    assert again.report.to_dict()["disparities"] == evaluated.to_dict()["disparities"]


@pytest.mark.parametrize("threshold", ["f1", "top=20"])
def test_a_backtest_has_segments(threshold):
    options = {"time": "day", "every": 10, "periods": 2, "threshold": threshold}
    assert_segments_add_up(rarecast.backtest(TABLE, "y", by="region", **options, **QUICK))


@pytest.mark.parametrize(
    ("by", "message"),
    [
        ("y", "by names the target"),
        ("a", 'column "a": by found over 1,000 distinct values'),
        ("regoin", "region"),
        (["region"], "by takes the name of a column"),
    ],
)
def test_an_unsuitable_column_is_refused(by, message):
    with pytest.raises(ValueError, match=message):
        rarecast.train(TABLE, "y", by=by)
