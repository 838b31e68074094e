import json
from pathlib import Path

import polars as pl

import rarecast


def test_monitor_gives_the_librarys_report_and_strict_fails_on_a_warning(run, model, payments):
    table = payments.with_columns(week=pl.int_range(pl.len()) // 2000, label="fraud").drop("fraud")
    table.with_columns(pl.col("amount") + 0.01).write_csv("steady.csv")
    in_cents = pl.col("amount") * pl.when(pl.col("week") > 3).then(100).otherwise(1)
    table.with_columns(in_cents + 0.01).write_csv("cents.csv")
    assert run("monitor m steady.csv --time week --strict").status == 0
    done = run("monitor m cents.csv --time week --target label --every 2 --strict --report r.json")
    assert done.status == 1
    assert 'Mend the feed: since week 4, "amount" has looked broken.' in done.out
    assert "[column-drift]" in done.err
    wanted = rarecast.load("m").monitor("cents.csv", time="week", target="label", every=2)
    assert json.loads(Path("r.json").read_text()) == wanted.to_dict()
    assert run("monitor m cents.csv").status == 2


def test_a_repeated_model_is_a_challenger(run, model):
    model.retune(threshold="min_recall=0.9").save("wide")
    seen = "--allow", "seen-rows"
    results = run("evaluate t.csv --model m --model wide --n-resamples 0 --json", *seen).json
    [overlap] = results["overlaps"]
    assert (overlap["baseline"], overlap["model"], overlap["only_baseline"]) == ("m", "wide", 0)
    assert results["thresholds"]["m"] == model.threshold != results["thresholds"]["wide"]
