"""Files whose cells say more than their values: value labels, and numbers beside text."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rarecast
from rarecast import DataError, read_table


def wave(path, order, seed):
    random = np.random.default_rng(seed)
    score = random.normal(size=900)
    is_event = random.random(900) < 1 / (1 + np.exp(2.5 - score))
    answer = pd.Categorical(np.where(is_event, "Yes", "No"), order)
    frame = pd.DataFrame({"score": score, "day": np.arange(900) // 9, "answer": answer})
    frame.to_stata(path, write_index=False)
    return path


def test_a_target_whose_codes_have_other_labels_is_refused(tmp_path):
    first, same = (wave(tmp_path / f"{n}.dta", ["No", "Yes"], n) for n in range(2))
    other = wave(tmp_path / "other.dta", ["Yes", "No"], 2)
    rarecast.train(first, "answer", learner="logistic", ignore="day").save(tmp_path / "m")
    model = rarecast.load(tmp_path / "m")
    assert dict(model.evaluate(same).metrics["metric", "estimate"].rows())["roc_auc"] > 0.6
    for use in (
        lambda: model.evaluate(other),
        lambda: model.retune(other, threshold="f1"),
        lambda: model.monitor(other, time="day"),
        lambda: rarecast.train([first, other], "answer"),
    ):
        with pytest.raises(DataError, match='"answer": its value labels have other codes'):
            use()


def test_value_labels_that_are_other_numbers_are_refused(tmp_path):
    def saved(grades):
        pd.DataFrame({"grade": pd.Categorical(list(grades))}).to_stata(tmp_path / "t.dta")
        return tmp_path / "t.dta"

    assert read_table(saved("012"))["grade"].to_list() == [0, 1, 2]
    with pytest.raises(DataError, match="numbers that differ from their codes"):
        read_table(saved("123"))


@pytest.fixture
def sheet(tmp_path):
    def saved(cells, name="t.xlsx"):
        pd.DataFrame({"kg": cells, "n": range(len(cells))}).to_excel(tmp_path / name, index=False)
        return tmp_path / name

    return saved


def test_number_cells_do_not_settle_the_decimal_mark_of_text_cells(sheet):
    cells = [1.25, 2.125, -0.03, "5,928"]
    assert read_table(sheet([*cells, "3,16"]))["kg"].to_list() == [1.25, 2.125, -0.03, 5.928, 3.16]
    assert read_table(sheet([*cells, "1,200.5"]))["kg"].to_list()[1:] == [
        2.125,
        -0.03,
        5928,
        1200.5,
    ]
    for data in (sheet(cells), [sheet(cells[:3], "a.xlsx"), sheet(cells[3:], "b.xlsx")]):
        with pytest.raises(DataError, match='"5,928" is ambiguous'):
            read_table(data)


def test_numbers_among_codes_keep_their_spelling(sheet):
    assert read_table(sheet([101.001, "A-7", "B-2"]))["kg"].to_list() == ["101.001", "A-7", "B-2"]


@pytest.mark.parametrize("has_header", [True, False])
def test_text_cells_that_go_on_to_a_small_sheet_are_refused(tmp_path, has_header):
    frame = pd.DataFrame({"shop": list("ab") * 60, "sales": map(str, range(120))})
    for name, second in (("more", frame[110:]), ("notes", pd.DataFrame({"a": ["b"], "c": ["d"]}))):
        with pd.ExcelWriter(tmp_path / f"{name}.xlsx") as book:
            frame[:110].to_excel(book, sheet_name="One", index=False)
            second.to_excel(book, sheet_name="Two", index=False, header=has_header)
    assert len(read_table(tmp_path / "notes.xlsx")) == 110
    with pytest.raises(DataError, match="has tables on the sheets"):
        read_table(tmp_path / "more.xlsx")


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
def test_a_table_inside_one_json_object_is_refused(tmp_path, orient):
    pd.DataFrame({"a": [1, 2], "b": [3, 4]}).to_json(tmp_path / "t.json", orient=orient)
    with pytest.raises(DataError, match="one JSON object with a table inside it"):
        read_table(tmp_path / "t.json")


def test_appended_json_lines_may_each_have_a_byte_order_mark(tmp_path):
    (tmp_path / "t.jsonl").write_bytes('{"a": 1}\n'.encode("utf-8-sig") * 2)
    assert read_table(tmp_path / "t.jsonl")["a"].to_list() == [1, 1]


def test_a_part_is_not_skipped_for_having_anothers_name(tmp_path):
    for name in ("x.csv", "x.txt"):
        (tmp_path / name).write_text("a,b\n1,2\n")
    with pytest.raises(DataError, match="has the columns of"):
        read_table(tmp_path)


def test_parquet_keeps_wide_decimals_and_rare_offsets(tmp_path):
    wide = pa.decimal256(76, 38)
    columns = {
        "id": pa.array([Decimal(10**18 + 1), None], wide),
        "kg": pa.array([Decimal("1.234"), Decimal(100)], wide),
        "at": pa.array([0, 3600], pa.timestamp("s", "-03:30")),
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet")
    assert table["id"].to_list() == ["1000000000000000001", None]
    assert table["kg"].to_list() == [1.234, 100]
    assert table["at"].dt.strftime("%H:%M").to_list() == ["20:30", "21:30"]
