"""Rows whose outcome is not known yet are left out of an evaluation of any predictions."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

from rarecast import DataError, evaluate, evaluate_regression
from tests.seams import main

RANDOM = np.random.default_rng(5)
SCORE = RANDOM.random(300)
EVENT = RANDOM.random(300) < SCORE
IS_KNOWN = np.arange(300) % 4 > 0


def unlabelled(report):
    return [finding.message for finding in report.findings if finding.code == "unlabelled-rows"]


@pytest.mark.parametrize(
    "truth",
    [
        np.where(IS_KNOWN, EVENT, np.nan),
        np.ma.array(EVENT, mask=~IS_KNOWN),
        pd.Series(EVENT, dtype="boolean").where(IS_KNOWN),
        np.where(IS_KNOWN, np.where(EVENT, "yes", "no"), "").tolist(),
    ],
)
def test_arrays_give_the_figures_of_their_labelled_rows(truth):
    roles = {"sample_weight": 1 + SCORE, "groups": np.arange(300) // 3, "by": np.arange(300) % 2}
    report = evaluate(truth, np.where(IS_KNOWN, SCORE, np.nan), n_resamples=0, **roles)
    roles = {name: values[IS_KNOWN] for name, values in roles.items()}
    expected = evaluate(EVENT[IS_KNOWN], SCORE[IS_KNOWN], n_resamples=0, **roles)
    assert report.metrics.equals(expected.metrics)
    assert report.to_dict()["segments"] == expected.to_dict()["segments"]
    assert unlabelled(report) == ["y_true: rows with no outcome were left out: 75."]
    assert not unlabelled(expected)


def test_a_regression_leaves_out_rows_with_no_actual_value():
    report = evaluate_regression([2, None, 4, np.nan], [3, 50, 7, 60])
    assert report.metrics.filter(metric="mae")["estimate"].item() == 2
    assert unlabelled(report)


def test_a_bad_row_is_named_by_its_place_among_all_the_rows():
    with pytest.raises(DataError, match=r"y_proba\[3\]"):
        evaluate([None, 0, 1, 1], [0.1, 0.2, 0.3, np.inf])


@pytest.mark.parametrize("rule", ["top=5,per=branch", "cost_fp=1,cost_fn=loss"])
def test_a_table_gives_the_figures_of_its_labelled_rows(rule, tmp_path, capsys):
    table = pl.DataFrame({"p": SCORE, "branch": np.arange(300) % 7, "loss": np.arange(300) % 9})
    table = table.with_columns(y=pl.when(pl.Series(IS_KNOWN)).then(pl.Series(EVENT).cast(int)))

    def results(rows):
        rows.write_parquet(path := tmp_path / "t.parquet")
        options = f"--target y --probability p --threshold {rule} --n-resamples 0 --json"
        assert main(["evaluate", str(path), *options.split()]) == 0
        return json.loads(capsys.readouterr().out)

    found, expected = results(table), results(table.drop_nulls())
    assert (found["rows"], found["metrics"]) == (225, expected["metrics"])
    assert repr(found["classes"]) == repr(expected["classes"])
