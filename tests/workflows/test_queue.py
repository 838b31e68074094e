"""A queue rule from training to scoring, against a row-by-row reference."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import rarecast
from benchmarks.acting import cases
from rarecast._core.runner import Threads
from rarecast._scoring.job import table_job
from rarecast._scoring.partitioned import score_into_folder
from tests.queues import counts_by_period, payments, ranks_of, reported_counts
from tests.seams import main, set_limits
from tests.synthetic import estimate, in_parts

RULE = "top=10,per=1d,one_per=card"
QUICK = {"ignore": "card", "learner": "logistic", "n_jobs": 1}
PAST, NEW = payments(), payments(days=5, seed=1).sample(fraction=1, shuffle=True, seed=0)
pytestmark = pytest.mark.usefixtures("few_resamples", "rough_charts")


def day_of(rows):
    return rows["at"].dt.truncate("1d")


def counted(model, rows, period=None, entity="card", size=10):
    probability = model.predict_proba(rows)[:, 1]
    period = day_of(rows) if period is None else period
    entities = rows[entity] if entity else [None] * rows.height
    return counts_by_period(probability, rows["y"], period, entities, size)


def totals(report, model="model"):
    return [estimate(report, metric, model) for metric in ("tp", "fp", "fn")]


@pytest.fixture(scope="module")
def model():
    return rarecast.train(PAST, "y", time="at", threshold=RULE, test_size=0.2, refit=False, **QUICK)


@pytest.fixture(scope="module")
def plain():
    return rarecast.train(PAST, "y", time="at", test_size=0.2, refit=False, **QUICK)


def test_the_output_ranks_each_card_once_a_day(model):
    output = model.predict_table(NEW, keep="card", reasons=1)
    ranks = ranks_of(output["probability"], day_of(NEW), NEW["card"])
    assert (model.threshold, model.threshold_rule) == (None, RULE)
    assert output.columns[:5] == ["card", "probability", "prediction", "rank", "reason_1"]
    assert output["rank"].to_list() == ranks
    assert output["prediction"].to_list() == [(rank or 99) <= 10 for rank in ranks]
    assert model.predict(NEW).tolist() == output["prediction"].to_list()
    assert model.predict_table(NEW.clear()).columns == ["probability", "prediction", "rank"]


def test_files_and_folders_of_parts_get_the_same_ranks(model, tmp_path):
    expected, parts = model.predict_table(NEW), in_parts(NEW, tmp_path / "in", 3)
    model.predict_file(parts, tmp_path / "out.parquet", n_jobs=2)
    assert pl.read_parquet(tmp_path / "out.parquet").equals(expected)

    def into_folder():
        table = rarecast.scan_table(parts)
        job = pickle.loads(pickle.dumps(table_job(model._model, table, (), 0, None)))
        score_into_folder(job, table, tmp_path / "out", Threads(), model_digest="")

    into_folder()
    assert pl.read_parquet(tmp_path / "out/part-*").equals(expected)
    # A part's ranks depend on the other parts, so its output is stale when one of those changes.
    for file in (tmp_path / "out").glob("part-00002-*"):
        file.unlink()
    NEW.head(300).write_parquet(parts / "part-002.parquet")
    with pytest.raises(ValueError, match="did not come from"):
        into_folder()


def test_top_replaces_the_queue_and_probabilities_need_none_of_its_columns():
    options = QUICK | {"time": "at", "ignore": ["card", "at"]}  # or the hour would be an input
    model, plain = (rarecast.train(PAST, "y", threshold=rule, **options) for rule in (RULE, "f1"))
    bare = NEW.drop("at", "card")
    assert model.predict_table(bare, top=7).equals(plain.predict_table(bare, top=7))
    assert np.array_equal(model.predict_proba(bare), plain.predict_proba(bare))
    with pytest.raises(rarecast.DataError, match=r"needs each row's entity.*card"):
        model.predict(NEW.drop("card"))
    with pytest.raises(ValueError, match='keep names "rank"'):
        model.predict_table(NEW.with_columns(rank=1), keep="rank")


def test_a_card_takes_one_place_however_its_number_is_written(model):
    rows = NEW.with_columns(card=pl.col("card").rank("dense").cast(pl.String))
    as_floats = pl.when(pl.int_range(pl.len()) % 2 == 0).then(pl.col("card") + ".0")
    mixed = rows.with_columns(card=as_floats.otherwise("card"))
    assert model.predict_table(mixed).equals(model.predict_table(rows))


@pytest.mark.filterwarnings("ignore:.*newly-missing")
def test_a_row_with_no_card_competes_and_one_with_no_time_does_not(model):
    row = pl.int_range(pl.len())
    rows = NEW.with_columns(pl.when(row % 7 > 0).then("at"), pl.when(row % 5 > 0).then("card"))
    with pytest.warns(rarecast.DataWarning, match='"at" in 143 of.*no-decision'):
        output = model.predict_table(rows, allow="newly-missing")
    assert output["prediction"].is_null().equals(rows["at"].is_null())
    output, timed = output.drop_nulls("prediction"), rows.drop_nulls("at")
    assert output["rank"].to_list() == ranks_of(output["probability"], day_of(timed), timed["card"])
    assert sum(totals(model.evaluate(rows))[:2]) == 50


def test_the_training_report_gives_part_of_a_day_its_share_of_the_queue(model):
    test = PAST.tail(model.report.to_dict()["rows"])
    day = day_of(test)[0]
    places = round(10 * (day_of(test) == day).sum() / (day_of(PAST) == day).sum())
    expected = counted(model, test) | {day: counted(model, test, size=places)[day]}
    assert 0 < places < 10
    assert reported_counts(model.report) == expected
    assert f"{day:%Y-%m-%d} (partial)" in str(model.report)


def test_a_day_that_the_table_cuts_short_gets_its_share_and_a_quiet_one_its_whole_queue(model):
    week = payments(days=7, seed=2)
    is_earlier = pl.col("at").dt.day() < 7
    for kept, places in ((pl.col("at").dt.hour() < 7, (2, 3, 4)), (pl.col("other") > 0.5, (10,))):
        counts = reported_counts(model.evaluate(week.filter(is_earlier | kept)))
        *whole, last = (tp + fp for tp, fp, _ in counts.values())
        assert whole == [10] * 6
        assert last in places


@pytest.mark.parametrize("pooled", [False, True])
def test_evaluation_counts_cards_in_each_day(model, pooled, tmp_path, monkeypatch):
    set_limits(monkeypatch, exact_rows=10 if pooled else 10**6)
    report, expected = model.evaluate(in_parts(NEW, tmp_path / "in", 3)), counted(model, NEW)
    tp, fp, fn = np.sum(list(expected.values()), axis=0)
    assert reported_counts(report) == expected
    assert estimate(report, "precision") == pytest.approx(tp / (tp + fp))
    assert estimate(report, "recall") == pytest.approx(tp / (tp + fn))


def test_a_column_may_name_the_periods_and_a_random_test_gets_its_share(tmp_path):
    rows = PAST.with_columns(shift=pl.format("<b>{}</b>", pl.col("at").dt.hour() // 8)).drop("at")
    tested = rarecast.train(rows, "y", threshold="top=50,per=shift", test_size=0.2, **QUICK)
    whole = rarecast.train(rows, "y", threshold="top=50,per=shift", test_size=0, **QUICK)
    assert sum(totals(tested.report)[:2]) == pytest.approx(30, abs=2)
    assert sum(totals(whole.report)[:2]) == 150
    report = whole.evaluate(rows, allow="seen-rows")
    assert reported_counts(report) == counted(whole, rows, rows["shift"], None, 50)
    assert estimate(report, "tn") == rows.height - sum(totals(report))
    report.save(tmp_path / "page.html")
    for page in (report._repr_html_(), (tmp_path / "page.html").read_text()):
        assert "&lt;b&gt;1" in page
        assert "<b>1" not in page


def test_retuning_sets_and_removes_a_queue(model, plain):
    unmeasured, measured = plain.retune(threshold=RULE), plain.retune(NEW, threshold=RULE)
    assert unmeasured.predict_table(NEW).equals(model.predict_table(NEW))
    assert estimate(unmeasured.report, "precision") is None
    assert "not been measured" in str(unmeasured.report)
    assert reported_counts(measured.report) == counted(measured, NEW)
    assert model.retune(threshold="f1").threshold == plain.retune(threshold="f1").threshold


def test_a_queue_survives_saving(model, plain, tmp_path):
    for each in (model, plain, model.retune(threshold=0.2)):
        each.save(tmp_path / "m")
        loaded = rarecast.load(tmp_path / "m")
        assert loaded.predict_table(NEW).equals(each.predict_table(NEW))
        assert loaded.report.to_dict() == each.report.to_dict()


def test_each_recipe_of_compare_fills_its_own_queue():
    report = rarecast.compare(PAST, "y", test=NEW, time="at", threshold=RULE, **QUICK)
    by_order = counts_by_period(np.zeros(NEW.height), NEW["y"], day_of(NEW), NEW["card"], 10)
    assert totals(report, "constant") == np.sum(list(by_order.values()), axis=0).tolist()
    assert totals(report, "default")[0] > 2 * totals(report, "constant")[0]
    assert report.periods["model"].n_unique() == 7


def test_any_scores_can_be_queued(model, tmp_path, capsys):
    rows = NEW.with_columns(p=model.predict_proba(NEW)[:, 1], day=day_of(NEW), side=NEW["x"] > 1.8)
    report = rarecast.evaluate(rows["y"], rows["p"], threshold="top=40", by=rows["side"])
    top = rows.top_k(40, by="p")
    assert totals(report)[:2] == [top["y"].sum(), 40 - top["y"].sum()]
    caught = [
        next(each["estimate"] for each in segment["metrics"] if each["metric"] == "tp")
        for segment in report.to_dict()["segments"]
    ]
    assert caught == [top.filter(side=side)["y"].sum() for side in (False, True)]

    rows.write_csv(file := tmp_path / "t.csv")
    model.retune(threshold=0.5).save(tmp_path / "m")
    expected = sorted(tp for tp, _, _ in counted(model, NEW).values())
    for arguments in (
        "--target y --probability p --threshold top=10,per=day,one_per=card",
        f"--model {tmp_path / 'm'} --by side --threshold {RULE}",
    ):
        assert main(["evaluate", str(file), "--json", *arguments.split()]) == 0
        periods = json.loads(capsys.readouterr().out)["periods"]
        assert sorted(each["estimate"] for each in periods if each["metric"] == "tp") == expected


def test_a_sparse_matrix_is_one_queue(monkeypatch):
    set_limits(monkeypatch, cells_scored_at_once=1000)
    x = sparse.csr_matrix(NEW["x", "other"].to_numpy())
    classifier = rarecast.RareEventClassifier(learner="logistic", threshold="top=9", n_jobs=1)
    assert classifier.fit(x, NEW["y"]).predict(x).sum() == 9


@pytest.mark.parametrize(
    ("rule", "time", "cause"),
    [
        (RULE, None, "no time column"),
        ("top=5,per=7", "at", "holds dates"),
        ("top=5,per=1day", "at", "a duration such as 1d, or that column"),
        ("top=5,one_per=crad", "at", 'Did you mean "card"'),
        ("top=5,per=y", "at", "the target is not known"),
    ],
)
def test_a_rule_that_does_not_suit_the_table_is_refused(rule, time, cause):
    with pytest.raises(ValueError, match=cause):
        rarecast.train(NEW, "y", time=time, threshold=rule, **QUICK)


def test_arrays_have_no_periods_and_a_queue_has_no_threshold():
    with pytest.raises(ValueError, match="arrays have no columns"):
        rarecast.evaluate([0, 1], [0.1, 0.9], threshold="top=1,one_per=card")
    with pytest.raises(ValueError, match="has no threshold"):
        rarecast.choose_threshold([0, 1], [0.1, 0.9], "top=1")


def test_a_small_queue_on_sampled_rows_catches_as_many_events_as_on_all():
    options = {"time": "day", "learner": "logistic", "sample_weight": "weight", "n_jobs": 1}
    past, later = (
        cases(0, rows, 200, start, -4.0).drop("truth", "reported").with_columns(weight=1.0)
        for rows, start in ((8000, 0), (60_000, 200))
    )
    queued = rarecast.train(past, "fraud", threshold="top=4,per=1", refit=False, **options)
    sampled = later.filter((pl.col("fraud") == 1) | (pl.int_range(pl.len()) % 15 == 0))
    sampled = sampled.with_columns(weight=15.0 - 14 * pl.col("fraud"))
    caught = estimate(queued.evaluate(later), "tp")
    assert estimate(queued.evaluate(sampled), "tp") == pytest.approx(caught, rel=0.08)
    periods = queued.monitor(sampled, every=20).periods.filter(basis="observed")
    precision, alerts = (periods.filter(metric=m)["estimate"] for m in ("precision", "alerts"))
    assert (precision * alerts).sum() == pytest.approx(caught, rel=0.08)
