"""Scoring, judging and retuning a model that has entities."""

import pickle
import warnings
import zipfile
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import rarecast
from rarecast import DataError, DataWarning, UsageError
from rarecast._scoring import checks
from tests.seams import main, scorer_of
from tests.synthetic import claims, estimate, in_parts

TIME = pl.col("timestamp")
pytestmark = [
    pytest.mark.filterwarnings("error::rarecast.DataWarning"),
    pytest.mark.usefixtures("few_resamples"),
]


def scores(model, data, history, allow=()):
    return model.predict_proba(data, history=history, allow=allow)[:, 1]


@pytest.fixture(scope="module")
def expected(model, earlier, later):
    return scores(model, later, earlier)


def test_history_finds_what_a_row_alone_cannot(expected, earlier, later, options):
    alone = rarecast.train(
        earlier, "fraud", **options | {"entities": (), "ignore": options["entities"]}
    )
    without = average_precision_score(later["fraud"], alone.predict_proba(later)[:, 1])
    assert average_precision_score(later["fraud"], expected) > 3 * without


def test_a_few_rows_get_the_scores_that_they_get_within_the_table(model, payments, later, expected):
    np.testing.assert_array_equal(scores(model, payments, payments)[-later.height :], expected)
    np.testing.assert_array_equal(
        scores(model, later[::97].drop("fraud"), payments), expected[::97]
    )
    assert scores(model, later.row(500, named=True), payments) == expected[500]
    array = later[:3].select(model.features).rows()
    np.testing.assert_array_equal(scores(model, array, payments), expected[:3])


def test_later_rows_and_young_labels_never_change_a_score(model, payments, later, expected):
    now = later["timestamp"][2000]
    is_young = now - timedelta(days=3) < TIME
    changed = payments.with_columns(
        fraud=pl.when(is_young).then(1).otherwise("fraud"),
        amount=pl.when(now < TIME).then(250.0).otherwise("amount"),
    )
    found = scores(model, changed[-later.height :], changed)
    np.testing.assert_array_equal(found[:2001], expected[:2001])
    old = payments.with_columns(fraud=pl.when(~is_young).then(1).otherwise("fraud"))
    assert scores(model, later[2000], old, "history-short") != expected[2000]


def test_order_parts_and_file_formats_do_not_matter(model, earlier, later, expected, tmp_path):
    order = np.random.default_rng(0).permutation(later.height)
    earlier.sample(fraction=1, shuffle=True, seed=0).write_csv(tmp_path / "history.csv")
    parts = in_parts(later[order], tmp_path / "parts", 5)
    np.testing.assert_array_equal(scores(model, parts, tmp_path / "history.csv"), expected[order])
    np.testing.assert_array_equal(scores(model, later.to_pandas(), earlier.to_dicts()), expected)


def test_the_file_holds_no_rows_and_scores_alike(model, earlier, later, expected, tmp_path):
    model.save(tmp_path / "m")
    with zipfile.ZipFile(tmp_path / "m") as archive:
        assert b"c000" not in archive.read("model.json").lower()
    for copy in rarecast.load(tmp_path / "m"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(scores(copy, later, earlier), expected)
        assert copy.report.to_dict() == model.report.to_dict()


def test_a_delay_alone_needs_no_history(earlier, options, tmp_path):
    rarecast.train(earlier, "fraud", **options | {"entities": (), "refit": False}).save(
        tmp_path / "m"
    )
    report = rarecast.load(tmp_path / "m").evaluate(earlier, allow="seen-rows")
    assert "labels-immature" in {finding.code for finding in report.findings}


@pytest.mark.filterwarnings("ignore:.*drift")
def test_reasons_name_the_feature_in_plain_words(model, earlier, later):
    top = model.predict_table(later, history=earlier, reasons=1).top_k(30, by="probability")
    assert top["reason_1"].str.contains(r"^(card|terminal): .* the last ").mean() > 0.8
    assert top["reason_1_value"].str.len_chars().max() < 13


@pytest.mark.filterwarnings("ignore:.*drift")
def test_several_columns_that_look_like_formulas_are_written(model, earlier, later, tmp_path):
    rows = later[:5].with_columns(a=pl.lit("=1+1"), b=pl.lit("=2+2"))
    model.predict_file(rows, tmp_path / "out.csv", history=earlier, keep=["a", "b"])
    assert pl.read_csv(tmp_path / "out.csv").row(0)[:2] == ("'=1+1", "'=2+2")


def test_evaluation_leaves_out_immature_labels(model, earlier, later, expected):
    mature = (later["timestamp"] <= later["timestamp"].max() - timedelta(days=3)).to_numpy()
    report = model.evaluate(later, history=earlier)
    assert report.to_dict()["rows"] == mature.sum()
    auc = roc_auc_score(later["fraud"].filter(mature), expected[mature])
    assert estimate(report, "roc_auc") == pytest.approx(auc)
    assert "labels-immature" in {finding.code for finding in report.findings}


def test_a_later_history_makes_the_labels_mature(model, payments, later):
    week = later.filter(datetime(2025, 4, 27) > TIME)
    assert model.evaluate(week, history=payments).to_dict()["rows"] == week.height
    with pytest.raises(DataError, match="no label is old enough"):
        model.evaluate(week, history=payments.filter(datetime(2025, 4, 27) > TIME))


def test_retuning_calibrates_to_the_mature_rows(model, payments, earlier, later):
    with warnings.catch_warnings(action="ignore"):
        retuned = model.retune(later, history=earlier, calibration="sigmoid")
    mature = later.filter(TIME.max() - timedelta(days=3) >= TIME)
    assert scores(retuned, mature, payments).mean() == pytest.approx(mature["fraud"].mean())


@pytest.mark.parametrize(
    "method", ["predict_proba", "predict", "predict_table", "evaluate", "retune"]
)
def test_a_model_with_entities_refuses_to_score_without_history(model, later, method):
    with pytest.raises(UsageError, match=r"history \(--history\)"):
        getattr(model, method)(later)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.drop("card"), 'history: .*"card"'),
        (lambda rows: rows.drop("fraud"), 'history: .*"fraud".*label empty'),
        (
            lambda rows: rows.with_columns(TIME.dt.replace_time_zone("UTC")),
            "In the history: .*has a time zone",
        ),
        (
            lambda rows: [rows.row(0, named=True) | {"timestamp": datetime.now(UTC)}],
            "has a time zone",
        ),
    ],
)
def test_a_faulty_history_is_refused_with_nothing_written(
    model, earlier, later, change, message, tmp_path
):
    with pytest.raises(DataError, match=message):
        model.predict_file(later, tmp_path / "out.csv", history=change(earlier))
    assert not list(tmp_path.iterdir())


def test_the_history_is_never_overwritten(model, earlier, later, tmp_path):
    earlier.write_csv(tmp_path / "history.csv")
    with pytest.raises(UsageError, match=r"history\.csv"):
        model.predict_file(later, tmp_path / "history.csv", history=tmp_path / "history.csv")


def test_unreadable_cells_of_the_history_are_counted(model, earlier, later):
    amount = (
        pl.when(pl.int_range(pl.len()) < 7)
        .then(pl.lit("lots"))
        .otherwise(pl.col("amount").cast(str))
    )
    with pytest.warns(DataWarning, match='Of the history.* "amount" in 7[.]'):
        scores(model, later[:50], earlier.with_columns(amount=amount))


def test_a_row_with_no_entity_is_scored_and_one_with_no_time_is_not(model, earlier, later):
    rows = later[[0, 0]].with_columns(
        card=pl.Series([None, "C00001"]), timestamp=pl.Series([later["timestamp"][0], None])
    )
    with pytest.warns(DataWarning, match='"timestamp" in 1 of 2 rows.*time-missing'):
        scored = model.predict_table(rows, history=earlier)
    assert scored["probability"].to_list() == [scores(model, rows[0], earlier)[0], None]
    with pytest.raises(DataError) as refused:
        scores(model, rows, earlier)
    assert refused.value.code == "time-missing"
    assert np.isfinite(scores(model, rows, earlier, "time-missing")).all()


@pytest.mark.parametrize("coarsen", ["truncate", "round"])
@pytest.mark.parametrize("unit", ["1s", "1m"])
def test_a_row_whose_copy_has_a_coarser_time_counts_once(model, payments, coarsen, unit):
    fractions = np.random.default_rng(0).integers(1, 1000, payments.height)
    exact = payments.with_columns(TIME + pl.duration(milliseconds=pl.Series(fractions)))
    coarse = exact.with_columns(getattr(TIME.dt, coarsen)(unit))
    rows = exact[-300:]
    right = scores(model, rows, coarse[:-300])
    np.testing.assert_array_equal(scores(model, rows, coarse), right)
    scorer = scorer_of(model, coarse)
    records = rows.with_columns(TIME.cast(str)).to_dicts()
    assert [each.probability for each in scorer.score(records, 0, None)] == right.tolist()
    assert scorer.score(records[:1], 0, None)[0].probability == right[0]


def test_a_file_that_is_read_in_two_ways_is_two_tables(model, earlier, later, tmp_path):
    earlier = earlier.filter(TIME.dt.ordinal_day() > 85, TIME.dt.second() < 20)
    with pd.ExcelWriter(tmp_path / "both.xlsx") as book:
        for name, rows in {"new": later[:9], "old": earlier}.items():
            rows.to_pandas().to_excel(book, sheet_name=name, index=False)
    new, old = (rarecast.scan_table(tmp_path / "both.xlsx", sheet=n) for n in ("new", "old"))
    np.testing.assert_array_equal(scores(model, new, old), scores(model, later[:9], earlier))


def test_history_for_a_model_without_entities_is_ignored_with_a_warning():
    table = claims(1500)[0]
    plain = rarecast.train(table, "y", learner="logistic")
    with pytest.warns(DataWarning, match="history .* is ignored"):
        plain.predict_proba(table.row(0, named=True), history=table)


def test_the_command_line_gives_the_same_scores(earlier, later, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    earlier.write_csv("old.csv")
    later.write_csv("new.csv")
    commands = [
        "train old.csv --target fraud --time timestamp --entities card --entities terminal "
        "--label-delay 3d --learner lightgbm --learner-params num_iterations=30 "
        "--learner-params learning_rate=0.2 -o m.rarecast",
        "predict m.rarecast new.csv --history old.csv -o out.parquet",
        "evaluate new.csv --model m.rarecast --history old.csv",
        "retune m.rarecast new.csv --history old.csv -o n.rarecast",
        "inspect n.rarecast",
    ]
    assert [main(command.split()) for command in commands] == [0] * len(commands)
    np.testing.assert_array_equal(pl.read_parquet("out.parquet")["probability"], expected)
    assert main(["predict", "m.rarecast", "new.csv", "-o", "none.csv"]) == 2
    assert not (tmp_path / "none.csv").exists()


def test_monitoring_scores_with_history_and_judges_only_mature_labels(model, earlier, later):
    report = model.monitor(later, history=earlier, every="1w")
    counted = report.periods.filter(metric="tp", basis="observed")["estimate"].sum()
    evaluated = model.evaluate(later, history=earlier).metrics.filter(metric="tp")["estimate"]
    assert counted == evaluated.item() > 0
    alerts = report.periods.filter(metric="alerts", basis="expected")["estimate"].sum()
    assert alerts == model.predict(later, history=earlier).sum()
    with pytest.raises(ValueError, match="needs their earlier rows"):
        model.monitor(later)


@pytest.mark.parametrize("time", [None, datetime(1970, 1, 1)])
def test_monitoring_reports_a_row_with_no_time_once(model, earlier, later, time):
    rows = later.with_columns(later["timestamp"].scatter(5, time))
    report = model.monitor(rows, history=earlier, every="1w")
    assert [finding.code for finding in report.findings].count("time-missing") == 1
    assert report.to_dict()["rows"] == later.height - 1


@pytest.mark.filterwarnings("error::rarecast.DataWarning")
def test_a_challenger_without_entities_is_judged_on_the_same_rows(model, earlier, later):
    plain = rarecast.train(earlier["amount", "fraud"], "fraud", learner="logistic", test_size=0)
    report = model.evaluate(later, history=earlier, against=plain)
    assert report.to_dict()["rows"] == model.evaluate(later, history=earlier).to_dict()["rows"]


def test_how_far_a_model_relies_on_a_column_does_not_depend_on_stale_memory(model, monkeypatch):
    """The trial rows have no history features, which must be missing and not left as found."""
    expected = checks._error_without(model._model, 0)
    empty = np.empty
    monkeypatch.setattr(checks.np, "empty", lambda *a, **k: np.full_like(empty(*a, **k), 3))
    assert checks._error_without(model._model, 0) == expected
