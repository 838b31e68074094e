"""Rows that are no cases: rows of totals, and records that have no values."""

import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import rarecast
from rarecast import DataError, read_table
from tests.seams import main, set_limits

SHOPS = [[f"Shop {n}", "north", 100 + n * 7 % 31, n % 5 + 0.25] for n in range(60)]
SUMS = [sum(row[2] for row in SHOPS), sum(row[3] for row in SHOPS)]
HEADER = ["shop", "area", "sales", "staff"]


@pytest.fixture(params=["csv", "irregular csv", "xlsx"])
def save(request, tmp_path, monkeypatch):
    """Return a function that saves rows under the header, in each format."""
    set_limits(monkeypatch, csv_block_bytes=1100)

    def saved(rows):
        if request.param == "xlsx":
            book = openpyxl.Workbook()
            for row in [HEADER, *rows]:
                book.active.append(row)
            book.save(path := tmp_path / "t.xlsx")
            return path
        end = "\n" if request.param == "csv" else "\r"
        lines = (";".join("" if c is None else str(c) for c in row) for row in [HEADER, *rows])
        (path := tmp_path / "t.csv").write_bytes(end.join(lines).replace(".", ",").encode())
        return path

    return saved


@pytest.mark.parametrize(
    "below",
    [
        [["Total", None, *SUMS]],
        [[None] * 4, ["Grand Total:", "all", SUMS[0], 2.25], [None] * 4],
        [["All shops", "all", *SUMS]],
        [[None, None, SUMS[0], None]],
        [["TOTAL", None, 5, None]],
    ],
    ids=["labelled", "apart, with a mean", "another label", "no label", "no sums"],
)
def test_totals_are_skipped(save, streamed, below):
    path = save(SHOPS + below)
    assert read_table(path).rows() == streamed(path).rows() == list(map(tuple, SHOPS))


@pytest.mark.parametrize(
    "rows",
    [
        [*SHOPS, ["Total", "north", 120, 2.25]],
        [*SHOPS, ["Giant", "north", 90_000, 700.5]],
        [["total", "north", 100, 1.25], *SHOPS, ["total", None, None, 1.25]],
    ],
    ids=["named Total", "large", "a category"],
)
def test_a_last_case_stays(save, rows):
    assert read_table(save(rows)).height == len(rows)


@pytest.mark.parametrize(
    "below",
    [[["Total", "all", 90_000, 700.5]], [["Subtotal", "all", *SUMS], ["Total", "all", *SUMS]]],
    ids=["stale", "subtotals"],
)
def test_totals_that_do_not_add_up_are_refused(save, below):
    path = save(SHOPS + below)
    with pytest.raises(DataError, match=f"{61 + len(below)}: the last row is labelled") as refused:
        read_table(path)
    assert refused.value.code == "totals-row"
    assert read_table(path, allow="totals-row").height == 60 + len(below)


def test_a_frame_keeps_its_length_so_its_totals_are_refused():
    def frame(last):
        return pl.DataFrame([*SHOPS, last], HEADER, orient="row")

    with pytest.raises(DataError, match="row 61: the last row holds totals"):
        read_table(frame(["Total", "all", *SUMS]))
    assert read_table(frame(["Total", "north", 120, 2.25])).height == 61


@pytest.mark.filterwarnings("ignore:.*missing:rarecast.DataWarning")
def test_an_empty_record_is_scored_in_its_place_and_not_learnt_from(save):
    random = np.random.default_rng(0)
    sales = random.integers(100, 131, 300)
    rows = [
        ["s", "north" if n + random.normal(0, 5) > 122 else "south", n, 1] for n in sales.tolist()
    ]
    gap = [[None] * 4]
    path = save(gap + rows[:9] + gap * 400 + rows[9:] + gap * 700)
    model = rarecast.train(path, "area", learner="logistic", n_jobs=1)
    assert "unlabelled-rows" not in [finding.code for finding in model.report.findings]
    scores = model.predict_table(path, keep="shop")
    assert scores["shop"].is_null().arg_true().to_list() == [0, *range(10, 410)]
    expected = model.predict_table({"sales": sales})["probability"]
    assert scores.drop_nulls("shop")["probability"].equals(expected)


def test_inspect_shows_a_table_that_is_refused(save, capsys):
    path = str(save([*SHOPS, ["Total", "all", 90_000, 700.5]]))
    assert main(["inspect", path, "--json"]) == 1
    out, err = capsys.readouterr()
    assert json.loads(out)["rows"] == 61
    assert "--allow totals-row" in " ".join(err.split())
    assert main(["inspect", path, "--allow", "totals-row", "--strict"]) == 0


def test_statistics_below_the_totals_are_refused(save):
    average = ["Average", None, 115, 2.25]
    path = save([*SHOPS, ["Total", None, *SUMS], average])
    with pytest.raises(DataError, match='from "Total" to "Average"') as refused:
        read_table(path)
    assert refused.value.code == "totals-row"
    assert len(read_table(path, allow="totals-row")) == len(SHOPS) + 2
    assert len(read_table(save([*SHOPS, average]))) == len(SHOPS) + 1


def with_subtotals(size, label="Total"):
    rows = []
    for start in range(0, 60, size):
        group = SHOPS[start : start + size]
        rows += [*group, [None, label, sum(row[2] for row in group), None]]
    return rows


@pytest.mark.parametrize(("size", "label"), [(2, "Subtotal"), (20, "TOTAL:"), (55, "Summe")])
def test_totals_among_the_cases_are_refused(save, size, label):
    rows = [*with_subtotals(size, label), *SHOPS[:3]]
    for data in (save(rows), pl.DataFrame(rows, HEADER, orient="row")):
        with pytest.raises(DataError, match=f"({size + 1}|{size + 2}): this row holds") as refused:
            read_table(data)
        assert refused.value.code == "totals-row"
        assert read_table(data, allow="totals-row").height == len(rows)


def test_cases_named_total_among_the_others_stay(save):
    rows = [
        [shop, "Total", 5 * sales, staff] if n % 7 == 3 else [shop, area, sales, staff]
        for n, (shop, area, sales, staff) in enumerate(SHOPS)
    ]
    for data in (save(rows), pl.DataFrame(rows, HEADER, orient="row")):
        assert read_table(data).height == len(rows)


def test_totals_that_pandas_has_added_are_refused():
    def totalled(rows):
        frame = pd.DataFrame(rows, columns=HEADER)
        frame.loc["Total"] = frame.sum(numeric_only=True)
        return frame

    joined = pd.concat([totalled(SHOPS[:9]), pd.DataFrame(SHOPS, columns=HEADER)])
    for frame in (totalled(SHOPS[:6]), totalled(SHOPS).reset_index(drop=True), joined):
        with pytest.raises(DataError, match="totals") as refused:
            read_table(frame)
        assert refused.value.code == "totals-row"
    named = pd.DataFrame([*SHOPS, ["Total", "north", 140, 2.25]], columns=HEADER).set_index("shop")
    assert read_table(named).height == 61


@pytest.mark.parametrize("as_file", [True, False])
def test_subtotals_that_are_named_for_their_group_are_refused(tmp_path, as_file):
    blocks = []
    for index, shop in enumerate(["Lyon", "Le Mans", "Nice"]):
        amounts = [10.5 + index + row for row in range(12)]
        columns = {"shop": [*[shop] * 12, f"{shop} Total"], "amount": [*amounts, sum(amounts)]}
        blocks.append(pl.DataFrame(columns))
    pl.concat(blocks).write_csv(tmp_path / "t.csv")
    with pytest.raises(rarecast.DataError, match="totals of other rows"):
        rarecast.read_table(tmp_path / "t.csv" if as_file else pl.concat(blocks))


@pytest.mark.parametrize("writer", ["write_parquet", "write_ipc", "write_ndjson", "write_delta"])
@pytest.mark.parametrize("label", ["Total", None])
@pytest.mark.parametrize("at", [0, len(SHOPS)])
def test_totals_in_a_file_of_typed_columns_are_refused(tmp_path, writer, label, at):
    rows = [*SHOPS[:at], [label, None, *SUMS], *SHOPS[at:]]
    for name, saved in (("sound", SHOPS), ("summed", rows)):
        getattr(pl.DataFrame(saved, HEADER, orient="row"), writer)(tmp_path / name)
    assert len(read_table(tmp_path / "sound")) == len(SHOPS)
    with pytest.raises(DataError, match=f"summed, (row|line) {at + 1}: the .* row holds totals"):
        read_table(tmp_path / "summed")
    assert len(read_table(tmp_path / "summed", allow="totals-row")) == len(rows)


def test_a_typed_file_may_end_in_an_outlier(tmp_path):
    rows = [*SHOPS, ["Flagship", "north", 10 * SUMS[0], 3.25]]
    pl.DataFrame(rows, HEADER, orient="row").write_parquet(tmp_path / "t.parquet")
    assert len(read_table(tmp_path / "t.parquet")) == len(rows)


def test_subtotals_whose_label_comes_before_their_group_are_refused(save):
    east, west = SHOPS[:30], SHOPS[30:]
    rows = [
        row
        for name, shops in (("East", east), ("West", west))
        for row in [*shops, [f"Total {name}", None, sum(shop[2] for shop in shops), None]]
    ]
    with pytest.raises(DataError, match="32: this row holds the totals"):
        read_table(save(rows))


@pytest.mark.parametrize(
    "label",
    ["Mittelwert", "Gemiddelde", "Moyenne :", "Promedio", "Média", "Średnia", "平均", "Среднее"],
)
def test_a_mean_is_known_in_the_languages_of_a_total(save, label):
    with pytest.raises(DataError, match="looks like a summary"):
        read_table(save([*SHOPS, [label, None, 114.8, None]]))
    assert len(read_table(save([*SHOPS, [label, "north", 114, 2.25]]))) == len(SHOPS) + 1


def test_a_last_average_is_refused_and_a_case_named_max_is_not(save):
    with pytest.raises(DataError, match='"Average", looks like a summary'):
        read_table(save([*SHOPS, ["Average", None, 114.8, None]]))
    assert len(read_table(save([*SHOPS, ["Max", "north", 114, 2.25]]))) == len(SHOPS) + 1


@pytest.mark.parametrize("totals", [True, ["sales"], {"staff": "average"}])
def test_the_totals_of_a_workbook_that_polars_wrote_are_skipped(tmp_path, totals):
    frame = pl.DataFrame(SHOPS, HEADER, orient="row")
    frame.write_excel(tmp_path / "t.xlsx", column_totals=totals, position="B2")
    assert read_table(tmp_path / "t.xlsx").equals(frame)


def test_a_sum_that_was_never_calculated_is_skipped_unless_it_is_in_a_case(tmp_path):
    def saved(last):
        book = openpyxl.Workbook()
        for row in [HEADER, *SHOPS, last]:
            book.active.append(row)
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    assert read_table(saved([None, None, "=SUM(C2:C61)"])).rows() == list(map(tuple, SHOPS))
    with pytest.raises(DataError, match="never calculated"):
        read_table(saved(["Shop 60", "north", "=SUM(C2:C3)", 1.25]))


@pytest.mark.parametrize(
    ("writer", "rows", "end"),
    [
        ("write_parquet", 131_072, "last"),
        ("write_parquet", 140_000, "last"),
        ("write_parquet", 140_000, "first"),
        ("write_ndjson", 140_000, "last"),
    ],
)
def test_totals_with_no_label_in_a_long_typed_file_are_refused(tmp_path, writer, rows, end):
    random = np.random.default_rng(0)
    cases = pl.DataFrame({"sales": random.random(rows), "gain": random.normal(size=rows)})
    getattr(cases, writer)(tmp_path / "sound")
    assert read_table(tmp_path / "sound").height == rows
    summed = pl.concat([cases, cases.sum()] if end == "last" else [cases.sum(), cases])
    getattr(summed, writer)(tmp_path / "summed")
    said = f" {rows + 1 if end == 'last' else 1}: the {end} row holds totals"
    table = rarecast.scan_table(tmp_path / "summed")
    for data in (table, table.divided()):
        with pytest.raises(DataError, match=said):
            read_table(data)


@pytest.mark.parametrize("again", [HEADER, ["\ufeffShop", "AREA", "sales", "staff"]])
@pytest.mark.parametrize("as_words", [True, False])
def test_names_that_come_again_are_skipped(save, codes, again, as_words):
    rows = [[*row[:2], "many", "few"] for row in SHOPS] if as_words else SHOPS
    path = save([*rows[:20], again, *rows[20:], again])
    assert read_table(path).rows() == list(map(tuple, rows))
    assert set(codes(path)) == {"rows-skipped"}


def test_a_case_may_hold_some_of_the_names(save, read):
    assert read_table(save([*SHOPS, ["shop", "area", 101, 1.25]])).height == 61
    assert read("0,1,2\n5,6,7\n0,1,2\n")["2"] == [7, 2]
    assert read('a,b\nx,y\n"a","b"\nz,y\n')["a"] == ["x", "z"]


def with_formulas(path, *rows):
    """Save the shops above some rows. Every formula has the result 7."""
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for i, row in enumerate([HEADER, *SHOPS, *rows]):
            for j, cell in enumerate(row):
                sheet.write(i, j, cell, None, *([7] if str(cell).startswith("=") else []))
    return path


@pytest.mark.parametrize(
    "rows",
    [
        [[None, None, "=AVERAGE(C2:C61)", "=AVERAGE(D2:D61)"]],
        [["All shops", None, "=SUM(C2:C61)", "=ROUND(AVERAGE(D$2:D$61),2)"]],
        [["Least", None, "=MIN(C2:C61)"], ["Most", None, "=MAX(C2:C61)"]],
    ],
)
def test_last_rows_of_statistics_in_formulas_are_skipped(tmp_path, rows):
    assert read_table(with_formulas(tmp_path / "t.xlsx", *rows)).rows() == list(map(tuple, SHOPS))


def test_a_case_that_is_filled_in_with_an_average_is_kept(tmp_path):
    path = with_formulas(tmp_path / "t.xlsx", ["Shop 60", "north", "=AVERAGE(C2:C61)", 1.25])
    assert read_table(path).row(-1) == ("Shop 60", "north", 7, 1.25)


def test_an_average_that_was_dragged_along_the_last_row_is_skipped(tmp_path):
    path = with_formulas(tmp_path / "t.xlsx", [None, None, "=AVERAGE(C2:C61)", "=D1"])
    with zipfile.ZipFile(path) as book, zipfile.ZipFile(tmp_path / "shared.xlsx", "w") as shared:
        for name in book.namelist():
            xml = book.read(name).replace(b"<f>D1</f>", b'<f t="shared" si="0"/>')
            shared.writestr(name, xml.replace(b"<f>", b'<f t="shared" ref="C62:D62" si="0">'))
    assert read_table(tmp_path / "shared.xlsx").rows() == list(map(tuple, SHOPS))
