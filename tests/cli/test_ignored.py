"""An option that cannot apply is named in a warning, and one that agrees is not."""

import re
import warnings
from pathlib import Path

import pytest

import rarecast

QUICK = "--target fraud --ignore transaction_id --learner logistic"
FOR_FILES = "--encoding cp1252 --separator , --sheet 1 --header 1"
pytestmark = pytest.mark.usefixtures("few_resamples")


def ignored(text):
    return re.findall(r"(\w+) \(--[\w-]+\) is ignored: .* \[option-ignored\]", text)


@pytest.fixture
def run(run, payments):
    some = payments.head(3000)
    some.write_csv("t.csv")
    some.write_parquet("t.parquet")
    some.select("fraud", "amount").write_parquet("typed.parquet")
    some.head(20).write_ndjson("t.jsonl")
    some.head(20).write_excel("t.xlsx")
    return run


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"predict m t.csv {FOR_FILES}", "sheet"),
        (f"predict m t.xlsx {FOR_FILES}", "encoding separator"),
        (f"predict m t.jsonl {FOR_FILES}", "separator sheet"),
        (f"inspect t.parquet {FOR_FILES} --decimal ,", "encoding separator sheet"),
        ("inspect t.parquet --encoding UTF8 --header none", "header"),
        ("inspect typed.parquet --decimal , --date-order dmy --missing 0", "decimal date_order"),
        ("inspect m --types amount=number --missing x", "types missing"),
        ("predict m t.csv --types Amount=number --types channel=category", ""),
        ("predict m t.csv --types amount=category", "types"),
        ("predict m t.csv --types fraud=number --types absent=date", "types types"),
        ("predict m t.csv --keep transaction_id --types transaction_id=category", ""),
        ("predict m t.parquet --keep fraud --types fraud=category", "types"),
        ("evaluate t.csv --model m --types fraud=category --n-jobs 2", ""),
        ("evaluate t.csv --model m --types amount=date", "types"),
        ("evaluate t.csv --target fraud --probability amount --n-jobs 2", "n_jobs"),
        ("evaluate t.csv --target fraud --probability amount --types amount=date", "types"),
        ("evaluate t.csv --target fraud --prediction fraud --types fraud=category", ""),
        (
            "evaluate t.csv --target amount --prediction amount --regression --n-resamples 9",
            "n_resamples",
        ),
        ("retune m t.csv -o new --types amount=category", "types"),
        ("retune m --threshold 0.2 -o new --target fraud --decimal ,", "decimal target"),
        (f"train t.csv {QUICK} -o new --types transaction_id=number --sheet 2", "sheet types"),
        (
            f"compare t.parquet {QUICK} --test t.csv --test-size 0.2 --separator , --sheet 1",
            "sheet test_size",
        ),
    ],
)
def test_a_flag_that_cannot_apply_is_named_once(run, line, expected):
    on_training_rows = line.startswith(("evaluate t.csv --model", "retune m t.csv", "compare"))
    done = run(line + " --allow seen-rows" * on_training_rows)
    assert (done.status, ignored(done.err)) == (0, expected.split())


def test_an_ignored_flag_changes_nothing_but_fails_strict(run):
    done = run("predict m t.csv --types amount=category --sheet 2 --strict")
    assert (done.status, done.out) == (1, run("predict m t.csv").out)


def test_a_keyword_that_cannot_apply_is_named_too(run, model, payments):
    def said(function, *arguments, **keywords):
        with warnings.catch_warnings(record=True, action="always") as caught:
            function(*arguments, **keywords)
        return [k for w in caught if w.filename == __file__ for k in ignored(str(w.message))]

    typed = rarecast.scan_table(Path("t.csv"), types={"amount": "category"})
    quick = {"ignore": "transaction_id", "learner": "logistic"}
    assert said(rarecast.read_table, payments, separator=";", missing="x") == ["separator"]
    assert said(rarecast.scan_table, "t.csv", sheet="Data") == ["sheet"]
    for method in (model.predict, model.predict_table, model.evaluate, model.retune):
        assert said(method, typed, allow="seen-rows") == ["types"]
    assert said(model.retune, threshold=0.2, target="fraud") == ["target"]
    assert said(rarecast.train, "t.csv", "fraud", types={"fraud": "date"}, **quick) == ["types"]
    found = said(
        rarecast.compare, "t.csv", "fraud", test="t.csv", test_size=0.5, allow="seen-rows", **quick
    )
    assert found == ["test_size"]


@pytest.mark.parametrize(
    ("line", "first", "last"),
    [
        ("retune m -o new --json", "--threshold f1", "--threshold 0.1"),
        ("predict m t.csv", "--top 3", "--top=5"),
        ("inspect t.csv", "--types amount=number", "--types amount=category"),
    ],
)
def test_of_two_values_the_last_is_used(run, line, first, last):
    both, alone = run(f"{line} {first} {last} --strict"), run(f"{line} {last}")
    assert (both.status, both.out, both.err) == (0, alone.out, alone.err)
