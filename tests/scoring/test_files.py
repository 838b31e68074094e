"""Streamed output, the top K, and the folder that a rerun finishes."""

import os
import pickle
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import rarecast
from rarecast import DataError, UsageError
from rarecast._calibration.calibration_map import CalibrationMap
from rarecast._policies.queue import Top
from rarecast._thresholds.rules import Rule
from rarecast._workflows.predict import score_file
from tests.model.models import artifact, changed, model, rows

pytestmark = pytest.mark.filterwarnings("ignore::rarecast.DataWarning")


@pytest.fixture
def parts(tmp_path):
    """Return a folder of four parts, in which every row's features occur four times."""
    (tmp_path / "in").mkdir()
    for index in range(4):
        part = rows(300).with_columns(id=pl.format("{}-{}", pl.lit(index), "id"))
        part.write_parquet(tmp_path / "in" / f"{index}.parquet")
    return tmp_path / "in"


@given(st.lists(st.lists(st.integers(0, 4), max_size=12), min_size=1), st.integers(0, 30))
def test_top_flags_what_a_stable_sort_would(runs, top):
    runs = [np.array(run) / 4 for run in runs]
    every = np.concatenate(runs)
    expected = np.zeros(len(every), bool)
    expected[np.argsort(-every, kind="stable")[:top]] = True
    policy = Top(Rule("top", top))
    places = policy.places((policy.decide(None, None, run, None).contenders for run in runs), ())
    np.testing.assert_array_equal(places.flag(places.ranks), expected)


@pytest.mark.parametrize("top", [0, 1, 42, 1200, 5000])
def test_top_flags_exactly_so_many_with_ties_to_the_earliest(parts, top):
    table = model().predict_table(parts, top=top).with_row_index()
    best = table.sort("probability", "index", descending=[True, False]).head(top)
    assert table.filter(prediction="fraud")["index"].to_list() == sorted(best["index"])
    assert table.height == 1200


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".jsonl"])
@pytest.mark.parametrize("top", [None, 42])
def test_a_file_holds_what_the_table_does(parts, tmp_path, suffix, top):
    options, out = {"keep": ["id"], "top": top, "reasons": 1}, tmp_path / f"out{suffix}"
    model().predict_file(parts, out, **options)
    expected = model().predict_table(parts, **options)
    read = {".csv": pl.read_csv, ".parquet": pl.read_parquet, ".jsonl": pl.read_ndjson}[suffix]
    assert_frame_equal(read(out).cast(expected.schema), expected, check_exact=True)


def test_parts_may_store_a_kept_column_differently(parts):
    rows(300).with_columns(id=7).write_parquet(parts / "0.parquet")
    kept = model().predict_table(parts, keep="id")["id"]
    assert (kept[0], kept[300]) == ("7", "1-000000")


def test_an_output_never_replaces_an_input(parts):
    with pytest.raises(UsageError, match="overwrite an input"):
        model().predict_file(parts, parts / "2.parquet")


def test_the_command_lines_way_in(tmp_path):
    frame, events = rows(3).with_columns(id=pl.lit("=1+1"), city=pl.lit("Paris")), []
    for escape, cell in ((True, "'=1+1"), (False, "=1+1")):
        findings = score_file(
            artifact().model,
            frame,
            tmp_path / "out.csv",
            keep=["id"],
            escape_formulas=escape,
            progress=lambda *event: events.append(event),
        )
        assert pl.read_csv(tmp_path / "out.csv")["id"][0] == cell
    assert [finding.code for finding in findings] == ["unseen-category"]
    assert events[-1] == ("Scoring", 1, 1)


@dataclass
class Cluster:
    """A runner that pickles as a cluster does, and stops after so many tasks."""

    lifetime: int = 1000
    tasks: int = 0

    def map(self, function, items):
        for item in items:
            if self.tasks == self.lifetime:
                raise KeyboardInterrupt
            self.tasks += 1
            copy, item = pickle.loads(pickle.dumps((function, item)))
            yield pickle.loads(pickle.dumps(copy(item)))


@pytest.fixture
def run(monkeypatch, parts, tmp_path):
    monkeypatch.setattr("rarecast._cluster.cluster_runner", lambda client: client)

    def run(cluster=None, model=None, data=parts, out="out", **options):
        options = {"keep": ["id"], "client": cluster or Cluster()} | options
        return score_file(model or artifact().model, data, tmp_path / out, **options)

    return run


def read_parts(folder):
    return pl.concat(map(pl.read_parquet, sorted(folder.glob("part-*"))))


@pytest.mark.parametrize(("top", "ranking"), [(None, 0), (42, 4)])
def test_a_rerun_finishes_an_interrupted_job(run, parts, tmp_path, top, ranking):
    rows(300).with_columns(city=pl.lit("Paris")).write_parquet(parts / "0.parquet")
    with pytest.raises(KeyboardInterrupt):
        run(Cluster(lifetime=ranking + 3), top=top)
    assert not (tmp_path / "out" / "_SUCCESS").exists()
    (draft := tmp_path / "out" / ".part-00003-0.parquet.0a1b2c3d.tmp").write_text("half a part")
    model().save(tmp_path / "m.rarecast")
    findings = run(rest := Cluster(), rarecast.load(tmp_path / "m.rarecast")._model, top=top)
    assert rest.tasks == ranking + 1
    assert (tmp_path / "out" / "_SUCCESS").exists()
    assert not draft.exists()
    expected = model().predict_table(parts, keep=["id"], top=top)
    assert_frame_equal(read_parts(tmp_path / "out"), expected, check_exact=True)
    assert findings == score_file(artifact().model, parts, tmp_path / "local.csv", top=top)
    assert "300 of 1,200 rows" in findings[0].message


def test_adverse_reasons_are_never_mixed_with_plain_ones(run):
    run(reasons=1)
    with pytest.raises(UsageError, match="did not come from this model"):
        run(reasons=1, adverse=True)


@pytest.mark.parametrize(
    "other",
    [
        {"model": changed(calibration=CalibrationMap()).model},
        {"keep": []},
        {"reasons": 1},
        {"top": 5},
        {"data": rows(10)},
    ],
)
def test_parts_of_another_job_are_never_mixed_in(run, tmp_path, other):
    run()
    before = read_parts(tmp_path / "out")
    with pytest.raises(UsageError, match="did not come from this model"):
        run(**other)
    assert_frame_equal(read_parts(tmp_path / "out"), before)


def test_what_reading_noticed_comes_back_from_a_cluster_and_from_a_rerun(run, tmp_path):
    (folder := tmp_path / "text").mkdir()
    table = rows(3).drop_nulls().head(1).cast(pl.String)
    header, line = table.write_csv(separator=";").splitlines()
    (folder / "0.csv").write_text(f"{header}\n{line}\n{line}\n(2 rows)\n")
    (folder / "1.csv").write_text(f"{header}\n{line}\n")
    here = score_file(artifact().model, folder, tmp_path / "local.csv")
    assert (here[0].code, here[0].level) == ("rows-skipped", "info")
    assert run(data=folder, keep=()) == here
    assert (run(again := Cluster(), data=folder, keep=()), again.tasks) == (here, 0)


def test_a_changed_input_is_noticed(run, parts, tmp_path):
    run()
    os.utime(parts / "1.parquet", (0, 0))
    with pytest.raises(UsageError, match="holds part-00001"):
        run()
    run(data=rows(10), out="frame")
    run(again := Cluster(), data=rows(10), out="frame")
    assert again.tasks == 0
    with pytest.raises(UsageError, match="holds part-00000"):
        run(data=rows(10, seed=1), out="frame")


def test_the_folders_suffix_chooses_the_format(run, tmp_path):
    run(out="scores.csv")
    assert len(list((tmp_path / "scores.csv").glob("part-*.csv"))) == 4
    assert rarecast.read_table(tmp_path / "scores.csv").height == 1200


@pytest.mark.parametrize("out", ["in/scores", "in", "in/0.parquet", "absent/scores"])
def test_a_bad_folder_is_refused(run, out):
    with pytest.raises(UsageError, match="Cannot write"):
        run(out=out)


def test_a_kept_column_that_the_parts_store_differently_keeps_its_values(tmp_path):
    empty = rows(1).with_columns(day=np.nan, key=np.nan, wait=time(3, 5))
    empty.write_parquet(tmp_path / "1.parquet")
    empty.with_columns(day=date(2024, 1, 2), key=2**53 + 1, wait=timedelta(hours=26)).write_parquet(
        tmp_path / "2.parquet"
    )
    parts, keep = sorted(tmp_path.iterdir()), ["day", "key", "wait"]
    model().predict_file(parts, tmp_path / "out.parquet", keep=keep)
    for found in (
        model().predict_table(parts, keep=keep),
        pl.read_parquet(tmp_path / "out.parquet"),
    ):
        assert found.select(keep).rows() == [
            (None, None, "03:05:00"),
            ("2024-01-02", str(2**53 + 1), "26:00:00"),
        ]


def test_kept_columns_of_a_pandas_frame_keep_their_values(tmp_path):
    kept = {
        "zoned": pd.to_datetime(["2024-08-13 22:00", None]).tz_localize("Asia/Tokyo"),
        "fine": pd.to_datetime([1_700_000_000_000_000_001, 1_700_000_000_000_000_002]),
        "money": [Decimal("1234567890123456.78"), None],
        "born": [date(2024, 1, 1), None],
        "blob": [b"\0", None],
    }
    frame = rows(2).to_pandas().assign(**kept, tags=[[1], [2]])
    model().predict_file(frame, tmp_path / "o.parquet", keep=list(kept))
    assert_frame_equal(
        pl.read_parquet(tmp_path / "o.parquet", columns=list(kept)),
        pl.from_pandas(frame[list(kept)]).cast({"money": pl.Decimal(38, 2)}),
    )
    for name in ("o.parquet", "o.csv"):
        with pytest.raises(DataError, match=r'"tags" holds Python objects.*convert it'):
            model().predict_file(frame, tmp_path / name, keep="tags")


@pytest.mark.filterwarnings("error::rarecast.DataWarning")
def test_a_namesake_of_a_filled_column_is_ignored():
    frame = rows(3)
    scores = model().predict_proba(frame.with_columns(Amount=0))
    assert np.array_equal(scores, model().predict_proba(frame))
