import inspect
import io
import json
from pathlib import Path

import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import rarecast
from rarecast._cli.main import cli

QUICK = "t.csv --target fraud --ignore transaction_id --learner logistic"
pytestmark = pytest.mark.usefixtures("few_resamples", "rough_charts")


def estimate(results, metric):
    return next(entry["estimate"] for entry in results["metrics"] if entry["metric"] == metric)


@pytest.mark.parametrize(
    ("command", "function"),
    [
        ("train", rarecast.train),
        ("compare", rarecast.compare),
        ("evaluate", rarecast.evaluate),
        ("predict", rarecast.Model.predict_file),
        ("retune", rarecast.Model.retune),
        ("inspect", rarecast.read_table),
    ],
)
def test_every_keyword_is_an_option(command, function):
    parameters = [*inspect.signature(function).parameters.values()]
    parameters += inspect.signature(rarecast.read_table).parameters.values()
    keywords = {p.name for p in parameters if p.kind is p.KEYWORD_ONLY} - {"client"}
    options = {name for option in cli.commands[command].params for name in option.opts}
    assert {f"--{name.replace('_', '-')}" for name in keywords} <= options


def test_train_gives_what_the_library_gives(run):
    options = "--threshold min_recall=0.7 --sampling uniform --negatives-per-positive 4 --n-bags 2"
    done = run(
        f"train {QUICK} {options} --test-size 0.3 --random-state 5 -o new --json --report r.json"
    )
    expected = rarecast.train(
        "t.csv",
        "fraud",
        ignore=["transaction_id"],
        learner="logistic",
        threshold="min_recall=0.7",
        sampling="uniform",
        negatives_per_positive=4,
        n_bags=2,
        test_size=0.3,
        random_state=5,
    )
    assert done.json == expected.report.to_dict() == json.loads(Path("r.json").read_text())
    assert rarecast.load("new").threshold == expected.threshold


def test_the_same_value_twice_is_harmless(run):
    twice = "--top 3 --top 03 --strict --strict --types amount=number --types amount=number"
    assert run(f"predict m t.csv {twice}") == run("predict m t.csv --top 3")


def test_a_stated_type_keeps_an_identifier(run, payments):
    payments.head(3000).with_row_index("serial").write_csv("t.csv")
    table = rarecast.scan_table("t.csv", types={"Serial": "number"})
    features = rarecast.train(table, "fraud", learner="logistic").features
    assert {"serial", "transaction_id"}.intersection(features) == {"serial"}


def test_a_report_knows_its_files_and_a_model_does_not(run, monkeypatch):
    def files(line):
        assert run(f"{line} --report r.html").status == 0
        return saved[-1].model_file, saved[-1].data_file

    saved = []
    monkeypatch.setattr(rarecast.Report, "save", lambda self, _: saved.append(self._evidence))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path("t.csv").read_bytes())))
    assert files(f"train {QUICK} -o ./a") == ("./a", "t.csv")
    assert files("retune a t.csv -o b --allow seen-rows") == ("b", "t.csv")
    assert files("retune b --threshold 0.2 -o c") == ("c", None)
    assert files("evaluate - --model c --allow seen-rows") == ("c", None)
    assert files("evaluate t.csv --target fraud --probability amount") == (None, "t.csv")
    for name in "abc":
        stored = rarecast.load(name).report._evidence
        assert (stored.model_file, stored.data_file) == (None, None)


def test_learner_params_keep_their_types():
    pairs = ["num_leaves=7", "learning_rate=0.5", "extra_trees=true", "boosting=gbdt"]
    line = ["t.csv", "--target=y", "-om", *(f"--learner-params={pair}" for pair in pairs)]
    parsed = cli.commands["train"].make_context("train", line).params["learner_params"]
    assert parsed == {
        "num_leaves": 7,
        "learning_rate": 0.5,
        "extra_trees": True,
        "boosting": "gbdt",
    }


def test_compare_tests_on_another_table(run, payments):
    payments.head(5000).write_parquet("other.parquet")
    results = run(f"compare {QUICK} --test other.parquet --allow seen-rows --json").json
    assert results["rows"] == 5000
    assert list(results["fit_seconds"])[:2] == ["all rows", "under-sampled"]


def test_predict_reads_and_writes_standard_streams(run, model, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path("t.csv").read_bytes())))
    done = run("predict m - --keep transaction_id --top 7")
    assert (done.status, done.err) == (0, "")
    assert pl.read_csv(done.out.encode()).equals(
        model.predict_table("t.csv", keep=["transaction_id"], top=7)
    )


def test_the_formula_escape_can_be_turned_off(run, payments):
    payments.head(1).with_columns(note=pl.lit("=1+1")).write_csv("one.csv")
    assert "\n'=1+1," in run("predict m one.csv --keep note").out
    assert "\n=1+1," in run("predict m one.csv --keep note --no-escape-formulas").out


def test_strict_fails_on_drift_but_still_writes(run, payments):
    payments.with_columns(pl.col("amount") * 2).write_csv("dearer.csv")
    assert run("predict m t.csv -o s.csv --strict").status == 0
    assert run("predict m dearer.csv -o s.csv").status == 0
    done = run("predict m dearer.csv -o strict.csv --strict")
    assert (done.status, done.out) == (1, "")
    assert done.err.count("[column-drift]") == 1
    assert pl.read_csv("strict.csv").height == payments.height


def test_evaluate_agrees_for_a_model_and_for_its_scores(run, model, payments):
    run("predict m t.csv --keep fraud -o s.csv")
    expected = roc_auc_score(payments["fraud"], model.predict_proba(payments)[:, 1])
    of_model = run("evaluate t.csv --model m --by channel --allow seen-rows --json").json
    of_scores = run("evaluate s.csv --target fraud --probability probability --json").json
    of_labels = run("evaluate s.csv --target fraud --prediction prediction --json").json
    assert estimate(of_model, "roc_auc") == pytest.approx(expected)
    assert estimate(of_scores, "roc_auc") == pytest.approx(expected)
    assert estimate(of_labels, "tp") == estimate(of_model, "tp") > 0
    assert len(of_model["segments"]) == 2


def test_a_regression_is_read_with_the_options_given(run):
    Path("r.csv").write_text("1,5|2,0\n3,0|2,0\n")
    reading = "--header none --separator | --decimal ,"
    names = [column["name"] for column in run(f"inspect r.csv {reading} --json").json["columns"]]
    done = run(
        f"evaluate r.csv {reading} --regression --json --target {names[0]} --prediction {names[1]}"
    )
    assert estimate(done.json, "mae") == 0.75


def test_warnings_go_to_stderr_and_only_there(run):
    Path("few.csv").write_text("y,p\n0,0.1\n1,0.9\n0,0.3\n")
    done = run("evaluate few.csv --target y --probability p")
    assert done.status == 0
    assert "[few-events]" in done.err
    assert "[few-events]" not in done.out


def test_retune_gives_what_the_library_gives(run, model):
    assert run("retune m --threshold 0.25 -o a --json").json["threshold"] == 0.25
    assert run("retune m t.csv --calibration beta -o b --allow seen-rows").status == 0
    retuned = model.retune("t.csv", calibration="beta", allow="seen-rows")
    assert rarecast.load("b").threshold == retuned.threshold


def test_inspect_tells_a_model_from_a_workbook(run, model, payments):
    payments.head(50).write_excel("book.xlsx")
    assert run("inspect book.xlsx --json").json["rows"] == 50
    held = run("inspect m --json").json
    assert [column["name"] for column in held["columns"]] == model.features
    assert (held["recipe"], held["report"]) == (model.recipe, model.report.to_dict())


def test_inspect_shows_units_and_the_numbers_that_are_dates(run):
    lines = [f"202403{day:02},{day}.5 kg" for day in range(1, 31)]
    Path("loads.csv").write_text("\n".join(["day,load", *lines]))
    shown = run("inspect loads.csv").out
    assert "2024-03-01 to 2024-03-30" in shown
    assert "number in kg" in shown
    assert "20240301 to 20240330" in run("inspect loads.csv --types day=number").out


def test_inspect_shows_every_column_though_one_is_ambiguous(run):
    Path("odd.csv").write_text(
        "zip;due;sum;[b]\x1b[2J\n007;01/02/2024;1,5;\x1b[1m\n010;03/04/2024;;y\n"
    )
    done = run("inspect odd.csv")
    assert done.status == 1
    assert "--date-order" in done.err
    assert r"[b]\x1b[2J" in done.out
    assert "\x1b" not in done.out + done.err
    columns = run("inspect odd.csv --date-order dmy --json").json["columns"]
    assert [column["kind"] for column in columns] == ["category", "date", "number", "category"]
    assert (columns[2]["decimal"], columns[2]["missing"]) == (",", 1)
