"""Text and workbooks as databases, statistics programs and spreadsheets export them."""

from datetime import UTC, date, datetime, time, timedelta

import openpyxl
import pytest
import xlsxwriter

from rarecast import DataError, read_table, scan_table
from rarecast._core.column import Column
from rarecast._tables.parsing.cells import read_cell
from tests.seams import set_limits

BODY = "".join(f"Shop {n},{n}.5,{n % 2}\n" for n in range(12))
TABLE = "shop,sales,closed\n" + BODY
VALUES = {
    "shop": [f"Shop {n}" for n in range(12)],
    "sales": [n + 0.5 for n in range(12)],
    "closed": [0, 1] * 6,
}
STAMPS = {
    "SAS": "09JUL2021:17:04:05",
    "Stata": "09jul2021 17:04:05",
    "Oracle": "09-JUL-21 05.04.05.000000 PM",
    "Oracle with a zone": "09-JUL-21 07.04.05.000000000 PM +02:00",
    "DB2": "2021-07-09-17.04.05.000000",
    "SQL Server": "Jul  9 2021  5:04:05:000PM",
    "datetimeoffset": "2021-07-09 22:34:05.0000000 +05:30",
    "PostgreSQL": "2021-07-09 13:04:05-04",
    "Apache": "[09/Jul/2021:10:04:05 -0700]",
    "Java": "2021-07-09T19:04:05+02:00[Europe/Paris]",
    "Java's Date": "Fri Jul 09 17:04:05 UTC 2021",
    "ctime": "Fri Jul  9 17:04:05 2021",
    "Go": "2021-07-09 19:04:05 +0200 CEST",
    "JavaScript": "Fri Jul 09 2021 19:04:05 GMT+0200 (Central European Summer Time)",
    "narrow space": "Jul 9, 2021, 5:04:05\u202fPM",
    "no-break space": "July 9, 2021 at 5:04:05\xa0p.m.",
    "ISO basic": "20210709T170405Z",
}


def column(cells):
    return "x\tn\n" + "".join(f"{cell}\t1\n" for cell in cells)


@pytest.mark.parametrize("system", STAMPS)
def test_timestamps(read, system):
    moment = datetime(2021, 7, 9, 17, 4, 5)
    first, second = read(column([STAMPS[system]] * 2))["x"]
    assert first == second == moment.replace(tzinfo=first.tzinfo and UTC)
    days = (moment - datetime(1970, 1, 1)) / timedelta(days=1)
    assert read_cell(STAMPS[system], Column("x", "date")) == pytest.approx(days, abs=1e-9)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (
            ["Sep 2020", "march-2021", "2022-Dec"],
            [date(2020, 9, 1), date(2021, 3, 1), date(2022, 12, 1)],
        ),
        (
            ["0000-00-00", "0000-00-00 00:00:00.000000", "2020-09-01"],
            [None, None, date(2020, 9, 1)],
        ),
        (["€ -", "- €", "$-", "€ 3"], [0, 0, 0, 3]),
        (["14 Mar 06:10:15"] * 2, ["14 Mar 06:10:15"] * 2),
        (["2022-03-14-123456", "3/2020"], ["2022-03-14-123456", "3/2020"]),
        (["t", "f"], ["t", "f"]),
    ],
)
def test_cells(read, cells, values):
    assert read(column(cells))["x"] == values


def test_short_booleans_and_months_are_read_where_the_kind_is_known(read):
    assert read(column(["t", "f", "true"]), types={"x": "number"})["x"] == [1, 0, 1]
    assert [read_cell(cell, Column("x", "number")) for cell in "tf"] == [1, 0]
    assert read(column(["3/2020"]), types={"x": "date"})["x"] == [date(2020, 3, 1)]


def test_dotted_codes_are_kept_and_padded_amounts_are_numbers(write, read, codes):
    cells = ["250.0", "250.00"] * 200 + ["008.45"]
    assert read(column(cells[-50:]))["x"] == cells[-50:]
    assert read_table({"x": cells})["x"].to_list() == cells
    assert read(column(cells[-3:]), types={"x": "number"})["x"] == [250, 250, 8.45]
    path = write(column(cells[-3:]))
    assert codes(path) == ["codes-kept"]
    assert codes(path, types={"x": "category"}) == []
    assert codes(write(column(["012.50", "250.00", "008.45"]))) == []


@pytest.mark.parametrize(
    "footer",
    [
        "(12 rows)\n",
        "\n12 rows selected.\n",
        "12 rows in set (0.01 sec)\n",
        "\n(12 row(s) affected)\n\nCompletion time: 2024-05-01T10:00:00\n",
        ",,\nNotes,,\n* provisional,,\n",
        "\nSource: tills, 2024\n",
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_footers_are_skipped_and_named(write, streamed, monkeypatch, footer, end):
    rows = (TABLE + BODY * 9).replace("\n", end)
    path = write(rows + footer.replace("\n", end))
    set_limits(monkeypatch, csv_block_bytes=len(rows) + 5)  # cuts it
    assert streamed(path).to_dict(as_series=False) == {k: v * 10 for k, v in VALUES.items()}
    found = [f for batch in scan_table(path).parts[0].batches([]) for f in batch.findings]
    assert [(f.code, f.level) for f in found] == [("rows-skipped", "info")]


def test_rows_that_only_look_like_a_footer_are_kept_or_refused(read):
    assert read(TABLE + "Shop 12,,\n")["shop"][-1] == "Shop 12"
    assert read(TABLE + "\nShop 12,,\nShop 13,,\n")["shop"][-1] == "Shop 13"
    assert read((TABLE + "Shop 12,,\n").replace("\n", "\n\n"))["shop"][-1] == "Shop 12"
    assert read('n,note\n1,a\n2,"Dear all,\n\nbye"\n')["note"][-1] == "Dear all,\n\nbye"
    with pytest.raises(DataError, match="line 14: expected 3 fields, found 2"):
        read(TABLE + "Shop 12,1")
    with pytest.raises(DataError, match="line 27: expected 3 fields, found 2"):
        read(TABLE.replace("\n", "\n\n") + "Shop 12,1")


@pytest.mark.parametrize(
    "rows", [",EUR,yes/no\n", "-,$,\n", "----,-----,------\n", "Which?,How much?,Shut?\nQ1,Q2,Q3\n"]
)
@pytest.mark.parametrize("header", [None, 1])
def test_rows_of_units_wording_or_dashes_under_the_names(read, write, codes, rows, header):
    text = "shop,sales,closed\n" + rows + BODY
    assert read(text, header=header) == VALUES
    assert codes(write(text), header=header) == ["rows-skipped"]


@pytest.mark.parametrize(
    "row", ["New,5+,<LOD", "Shop 7,unknown,unknown", "New,n.d.,n.d.", "--,--,--"]
)
def test_a_first_row_with_signs_of_data_is_scored(write, streamed, row):
    path = write(f"shop,sales,closed\n{row}\n{BODY}")
    assert streamed(path, [Column("sales", "number")]).height == 13


def test_a_first_row_of_words_stays_if_an_option_explains_them(read):
    text = "shop,sales,closed\nNew,n.d.,n.d.\n" + BODY
    assert read(text, missing="n.d.")["shop"][0] == "New"
    assert read(text, types={"sales": "category", "closed": "category"})["shop"][0] == "New"


@pytest.mark.parametrize("others", [["V45", "250", "401", "428"], ["250", "401"]])
def test_a_code_in_the_first_row_does_not_make_it_a_header(read, others):
    first = "V58" if "V45" in others else "12A"
    rows = [f"{n}.5,{code},1\n" for n, code in enumerate([first, *others * 6])]
    found = read("".join(rows), types={"column_2": "category"})
    assert found["column_2"] == [first, *others * 6]


@pytest.mark.parametrize("separator", ["\t", ",", " "])
def test_row_names_of_r(read, separator):
    text = '"a";"b"\n"r1";5;6\n"r2";7;8\n'.replace(";", separator)
    found = read(text, separator=separator if separator == " " else None)
    assert found == {"column_1": ["r1", "r2"], "a": [5, 7], "b": [6, 8]}


def test_row_names_without_quotes_could_be_a_missing_last_name(write):
    path = write("a\tb\n2001\t5\t6\n2002\t7\t8\n")
    with pytest.raises(DataError, match="one more field than the header"):
        read_table(path)
    assert read_table(path, allow="row-names-assumed")["b"].to_list() == [6, 8]


def test_a_title_over_two_columns_lacks_no_name(read):
    assert read("Sales\na\tb\n1\t5\n2\t7\n") == {"a": [1, 2], "b": [5, 7]}


def test_a_stray_comma_in_every_row_is_not_a_row_name(read):
    with pytest.raises(DataError, match="line 2: expected 2 fields, found 3"):
        read("a,b\n1,5,6\n2,7,8\n")


@pytest.mark.parametrize("mark", " ~^:")
def test_an_unusual_separator_is_named(read, write, mark):
    text = "a,b\n" + "".join(f"x{n},{n + 70}\n" for n in range(9))
    with pytest.raises(DataError, match="--separator"):
        read(text.replace(",", mark))
    assert len(read(text.replace(",", mark), allow="one-column")) == 1
    assert read(text.replace(",", mark), separator=mark) == read(text.replace(",", "\x01"))


def test_one_column_of_words_needs_no_separator(write, codes):
    assert codes(write("full name\nAda King\nAlan Turing\n")) == []


class TestWorkbook:
    @pytest.fixture
    def book(self):
        book = openpyxl.Workbook()
        for row in [["Sales"], ["region", "n"], ["North", 1], [None, 2], [None, 3], ["South", 4]]:
            book.active.append(row)
        return book

    def test_cells_merged_down_fill_their_rows_and_a_merged_title_stays_one(self, book, tmp_path):
        book.active.merge_cells("A1:B1")
        book.active.merge_cells("A3:A4")
        book.save(tmp_path / "t.xlsx")
        assert read_table(tmp_path / "t.xlsx")["region"].to_list() == [
            "North",
            "North",
            None,
            "South",
        ]

    def test_a_record_that_is_merged_whole_is_one_row(self, book, tmp_path):
        book.active["B4"] = None
        for cells in ("A3:A4", "B3:B4"):
            book.active.merge_cells(cells)
        book.save(tmp_path / "t.xlsx")
        assert read_table(tmp_path / "t.xlsx")["n"].to_list() == [1, 3, 4]
        (batch,) = scan_table(tmp_path / "t.xlsx").with_empty_rows().parts[0].batches([])
        assert batch.rows == 3

    def test_a_hidden_sheet_is_read_only_if_asked_for(self, book, tmp_path):
        hidden = book.create_sheet("Old", 0)
        hidden.sheet_state, book.active = "veryHidden", 1
        for row in [["a", "b"], *[[1, 2]] * 5]:
            hidden.append(row)
        book.save(tmp_path / "t.xlsx")
        assert read_table(tmp_path / "t.xlsx").columns == ["region", "n"]
        assert read_table(tmp_path / "t.xlsx", sheet="Old").shape == (5, 2)

    def test_notes_under_the_table(self, book, tmp_path):
        book.active["A8"] = "Figures are synthetic."
        book.save(tmp_path / "t.xlsx")
        assert read_table(tmp_path / "t.xlsx")["n"].to_list() == [1, 2, 3, 4]

    def test_durations(self, tmp_path, streamed):
        spans = [timedelta(hours=7, minutes=30), None, timedelta(days=3, seconds=1)]
        book = openpyxl.Workbook()
        for row in [["n", "open"], *enumerate(spans)]:
            book.active.append(row)
        book.save(path := tmp_path / "t.xlsx")
        assert read_table(path)["open"].to_list() == spans
        assert streamed(path)["open"].to_list() == [27_000, None, 259_201]
        assert streamed(path, [Column("open", "time")])["open"].to_list() == [
            time(7, 30),
            None,
            None,
        ]

    def test_a_small_sheet_is_passed_over_only_if_it_has_no_numbers(self, book, tmp_path):
        for n in range(20):
            book.active.append(["West", n])
        other = book.create_sheet("Other")
        for row in [["name", "meaning"], ["n", "shops"]]:
            other.append(row)
        book.save(path := tmp_path / "t.xlsx")
        assert read_table(path).height == 24
        other["B2"] = 7
        book.save(path)
        with pytest.raises(DataError, match="--sheet"):
            read_table(path)

    @pytest.fixture
    def with_formulas(self, tmp_path):
        def save(results):
            with xlsxwriter.Workbook(path := tmp_path / "t.xlsx") as book:
                book.add_worksheet("Notes").write_formula(0, 0, "=1+1")
                sheet = book.add_worksheet()
                sheet.write_row(0, 1, ["a", "twice"])
                for row, result in enumerate(results, 1):
                    sheet.write(row, 1, row - 1)
                    sheet.write_formula(row, 2, f"=B{row + 1}*2", None, result)
            return path

        return save

    def test_formulas_with_no_results_are_refused_where_they_are_read(self, with_formulas):
        path = with_formulas([0, 0, 0])
        with pytest.raises(DataError, match='row 2, column "twice"') as refused:
            read_table(path)
        assert refused.value.code == "formulas-not-calculated"
        assert read_table(path, allow=refused.value.code)["twice"].null_count() == 3
        assert scan_table(path).infer(["a"])[1] == []

    def test_a_result_of_zero_is_a_result(self, with_formulas):
        assert read_table(with_formulas([0, 2, 4]))["twice"].to_list() == [0, 2, 4]

    def test_totals_need_not_be_calculated(self, book, tmp_path):
        book.active.append(["Total", "=SUM(B3:B6)"])
        book.save(tmp_path / "t.xlsx")
        assert read_table(tmp_path / "t.xlsx")["n"].to_list() == [1, 2, 3, 4]
