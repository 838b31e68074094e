"""Inferring a text column's kind, and parsing its values."""

import math
from datetime import UTC, date, datetime, time
from functools import cache
from itertools import permutations, product

import polars as pl
import pytest

from rarecast import DataError, read_table, scan_table
from rarecast._core.column import Column
from rarecast._tables.parsing.cells import read_cell


def table_of(cells, separator="\t"):
    return f"x{separator}row\n" + "".join(f'"{cell}"{separator}r\n' for cell in cells)


JAN_31, FEB_1 = date(2024, 1, 31), date(2024, 2, 1)
PARSING_CASES = [
    (["1", " 2.5", "+3 ", "1e3", "-.5", "inf"], [1, 2.5, 3, 1000, -0.5, math.inf]),
    (["1,5", "1.234", "1.234,5", "1,5E+03"], [1.5, 1234, 1234.5, 1500]),
    (["1,234", "1,234.5", "12,34,567"], [1234, 1234.5, 1234567]),
    (["1 234,5", "1\xa0234", "1\u202f000\u202f000"], [1234.5, 1234, 1e6]),
    (["1'234.5", "1\u2019000"], [1234.5, 1000]),
    (["1.234", "2.345"], [1.234, 2.345]),
    (["$1,200.50", "-$3", "$-4", "($5)", "$ (6)"], [1200.5, -3, -4, -5, -6]),
    (["12,50 €", "EUR 3"], [12.5, 3]),
    (["12.5%", "7 %", "-0.7%"], [0.125, 0.07, -0.007]),
    (["(12.5)", "12.5-", "\u221212.5", "\uff11\uff12"], [-12.5, -12.5, -12.5, 12]),
    (["'1'", "'-1'"], [1, -1]),
    (["1", "", "NA", "N/A", "null", "?", "NaN", "#N/A", "-", "#DIV/0!"], [1] + [None] * 9),
    (["TRUE", "false", "True", "NA"], [True, False, True, None]),
    (["0012.50", "0003.25"], [12.5, 3.25]),
    (["007", "12", "NA"], ["007", "12", None]),
    (['=""007""', "12"], ["007", "12"]),
    (["12E3", "1234"], ["12E3", "1234"]),
    (["9007199254740993", "9007199254740992"], ["9007199254740993", "9007199254740992"]),
    (["none", "1", "2 to 4", "1"], ["none", "1", "2 to 4", "1"]),
    (["0", "1", "2"] * 30 + ["3+"], ["0", "1", "2"] * 30 + ["3+"]),
    (["A1", "17", "B2", "C3"], ["A1", "17", "B2", "C3"]),
    (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
    (["2011-12", "2012-13"], ["2011-12", "2012-13"]),
    ([" Red ", "red", "None", "-", "n/a"], ["Red", "red", "None", "-", None]),
    (["2024-01-31", "2024/2/1", "2024年2月1日", ""], [JAN_31, FEB_1, FEB_1, None]),
    (["01/02/2024", "31/01/2024"], [FEB_1, JAN_31]),
    (["2/1/2024", "1/31/2024"], [FEB_1, JAN_31]),
    (["01.02.2024", "31.01.2024"], [FEB_1, JAN_31]),
    (["31/01/24", "31/12/98"], [JAN_31, date(1998, 12, 31)]),
    (["31 Jan 2024", "31-JAN-24", "31JAN2024", "January 31st, 2024"], [JAN_31] * 4),
    (
        ["2024-01-31T10:00:00Z", "2024-01-31 11:00+01:00", "2024-01-31T04:30:00-0530"],
        [datetime(2024, 1, 31, 10, tzinfo=UTC)] * 3,
    ),
    (
        ["1/31/2024 12:05 AM", "Wed, 31 Jan 2024 00:05:00", "2024-01-31 00:05:00.000"],
        [datetime(2024, 1, 31, 0, 5)] * 3,
    ),
    (["2024-01-31T10:00:00.25"], [datetime(2024, 1, 31, 10, 0, 0, 250_000)]),
    (["07:45", "7:45 pm", "23:59:58"], [time(7, 45), time(19, 45), time(23, 59, 58)]),
]


@pytest.mark.parametrize(
    ("cells", "values"), PARSING_CASES, ids=[cells[0] for cells, _ in PARSING_CASES]
)
def test_text_is_parsed_to_its_values(read, cells, values):
    assert read(table_of(cells))["x"] == values


@pytest.mark.parametrize("late", ["007", " 007", "12E3", "9007199254740993"])
@pytest.mark.parametrize("rows", [150, 9000])
def test_a_code_in_a_late_row_keeps_the_column_as_text(read, write, streamed, late, rows):
    text = "x,y\n" + "+5,0\n" * rows + f"{late},1\n"
    assert read(text) == {"x": ["+5"] * rows + [late.strip()], "y": [0] * rows + [1]}
    assert streamed(write(text))["x"][-1] == late.strip()


def test_late_rows_can_decide_the_kind_and_style(read, small_blocks):
    assert read("x,y\n" + ",a\n" * 150 + "2.5,a\n")["x"][-1] == 2.5
    assert read("x,y\n" + "1,a\n" * 150 + "2.5,a\nNA,a\n")["x"][-3:] == [1, 2.5, None]
    assert read("x,y\n" + "1/2/2024,a\n" * 150 + "13/2/2024,a\n")["x"][0] == FEB_1
    assert read("x;y\n" + "1.000;a\n" * 150 + "2,5;a\n")["x"][0] == 1000


def test_whole_numbers_are_integers(write):
    frame = read_table(write("a;b;c;d\n1;1,0;1.000;1,500\n2;2,5;2.000;2,000\n"))
    assert frame.dtypes == [pl.Int64, pl.Float64, pl.Int64, pl.Float64]
    assert frame.row(0) == (1, 1.0, 1000, 1.5)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5", "n.d.", "2.5"], r'line 3, column "x": found "n.d." among numbers.*x=category'),
        (["1", "2", "3"] * 50 + ["three"], 'line 152, column "x": found "three"'),
        ([*map(str, range(30)), *["unknown"] * 70], 'line 32, column "x": found "unknown"'),
        (["2024-01-31", "2024-02-30", "2024-03-01"], 'line 3.*"2024-02-30" among dates'),
        (["07:45", "25:00", "08:00"], 'line 3.*"25:00" among times'),
        (["01/02/2024", "03/04/2024"], r'line 2.*"01/02/2024" is ambiguous.*--date-order'),
        (["31/01/2024", "01/30/2024", "01/31/2024"], "line 2.*day first.*line 3.*month first"),
        (["1,234", "2,345"], r'line 2.*"1,234" is ambiguous.*--decimal'),
        (["1.5", "2.5", "3,5"], 'line 4.*"3,5" has a decimal comma.*line 2'),
    ],
)
def test_bad_and_ambiguous_cells_are_refused(read, write, streamed, cells, message):
    with pytest.raises(DataError, match=message):
        read(table_of(cells))
    with pytest.raises(DataError, match=message):
        streamed(write(table_of(cells)))


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1.234"], {"decimal": ","}, [1234]),
        (["1,234"], {"decimal": ","}, [1.234]),
        (["1,234"], {"thousands": ","}, [1234]),
        (["01/02/2024"], {"date_order": "dmy"}, [FEB_1]),
        (["24/02/01"], {"date_order": "ymd"}, [FEB_1]),
        (["1.5", "n.d.", "NA", "-999.0"], {"missing": ["N.D.", -999]}, [1.5, None, None, None]),
        (["NA", "US", ""], {"missing": []}, ["NA", "US", None]),
        (["007"], {"types": {"X": "number"}}, [7]),
        (["1.50", "n.d.", "2"], {"types": {"x": "category"}}, ["1.50", "n.d.", "2"]),
        (["20240131", "2024-02"], {"types": {"x": "date"}}, [JAN_31, FEB_1]),
    ],
)
def test_options_settle_a_column(read, cells, options, values):
    assert read(table_of(cells), **options)["x"] == values


def test_a_cell_that_contradicts_an_option_is_refused(read):
    with pytest.raises(DataError, match=r'"1.5" among numbers with a decimal comma'):
        read(table_of(["1.5"]), decimal=",")
    with pytest.raises(DataError, match="among dates with the day first"):
        read(table_of(["12/31/2024"]), date_order="dmy")


def test_the_rest_of_the_file_settles_a_mark(read):
    assert read("x;y\n1.234;0,5\n") == {"x": [1234], "y": [0.5]}
    with pytest.raises(DataError, match="ambiguous"):
        read(table_of(["1.234"], ";"))


@pytest.mark.parametrize("saved", [None, [Column("x", "number")]], ids=["training", "scoring"])
def test_the_separator_alone_does_not_settle_a_mark(write, streamed, saved):
    for separator, value in ((",", 52_000), (";", 52)):
        path = write(table_of(["52,000"], separator))
        with pytest.raises(DataError, match=r"line 2.*--decimal") as refused:
            streamed(path, saved)
        assert refused.value.code == "decimal-assumed"
        assert streamed(path, saved, allow="decimal-assumed")["x"][0] == value
    for amounts in (["52,000", "950"], ["$52,000"]):
        assert streamed(write(table_of(amounts, ",")), saved)["x"][0] == 52_000


@pytest.mark.parametrize(
    ("cells", "code"), [(["007"], "codes-kept"), (["1", "-"], "placeholders-as-missing")]
)
def test_findings(write, codes, cells, code):
    assert codes(write(table_of(cells))) == [code]


def test_numbers_among_varied_words_are_refused_unless_those_are_codes(read, write, codes):
    numbers = [str(n) for n in range(100, 160)]
    with pytest.raises(DataError, match='"about 0" among numbers'):
        read(table_of(numbers + [f"about {n}" for n in range(30)]))
    assert codes(write(table_of(numbers + [f"PC {n}" for n in range(30)]))) == []


@pytest.mark.parametrize("form", ["WIRE TRANSFER REF{}", "ATM DEPOSIT {}", "Corner Book Shop #{}"])
def test_statement_lines_are_text_whatever_their_case(form):
    def kind(form):
        return scan_table({"x": [form.format(n) for n in range(50)]}).infer(["x"])[0][0].kind

    assert kind(form) == "text"
    assert kind("INV {}") == kind("Baker Street {}") == "category"


class TestTwoDigitYears:
    @pytest.mark.parametrize("form", ["%m/%d/%y", "%d-%b-%y"])
    def test_years_that_run_through_1969_are_past_in_scoring_too(self, write, streamed, form):
        born = [datetime(year, 7, 19) for year in range(1951, 2004, 3)]
        table = scan_table(write(table_of([day.strftime(form) for day in born])))
        (column,), findings = table.infer(["x"])
        assert (streamed(table, [column])["x"].to_list(), findings) == (born, [])
        assert read_cell(born[0].strftime(form), column) == read_cell(born[0], column)

    def test_recent_years_need_no_finding(self, write, codes):
        assert codes(write(table_of(["31/01/24", "15/06/98", "01/01/70", "30/09/29"]))) == []

    def test_years_of_either_century_are_refused(self, read):
        text = table_of([f"19/07/{year}" for year in range(50, 61)])
        with pytest.raises(DataError, match="could be 1960 or 2060") as refused:
            read(text)
        assert refused.value.code == "two-digit-years"
        assert read(text, allow="two-digit-years")["x"][0] == date(2050, 7, 19)

    def test_a_year_that_may_come_first_is_refused(self, read):
        text = table_of([f"23/05/{day:02}" for day in range(1, 29)])
        with pytest.raises(DataError, match="the day or the year first"):
            read(text)
        assert read(text, date_order="ymd")["x"][0] == date(2023, 5, 1)


class TestScoring:
    POINT, COMMA = Column("x", "number", "."), Column("x", "number", ",", ".")
    AMERICAN = Column("x", "date", date_order="mdy")

    def test_unreadable_cells_are_null_and_counted(self, write):
        part = scan_table(write(table_of(["1.5", "n.d.", "NA", "x"]))).parts[0]
        (batch,) = part.batches([self.POINT], strict=False)
        assert batch.frame["x"].to_list() == [1.5, None, None, None]
        assert batch.unreadable == {"x": 2}

    @pytest.mark.filterwarnings("error")
    def test_the_saved_style_reads_an_ambiguous_cell(self, write, streamed):
        assert streamed(write(table_of(["1.234"], ";")), [self.COMMA]).item() == 1234
        assert streamed(write(table_of(["1.234"], ";")), [self.POINT]).item() == 1.234
        assert streamed([{"x": "2/1/2024"}], [self.AMERICAN]).item() == datetime(2024, 2, 1)

    @pytest.mark.filterwarnings("error")
    def test_another_style_is_read_where_it_is_unambiguous(self, write, streamed):
        assert streamed(write(table_of(["1,5", "2"])), [self.POINT])["x"].to_list() == [1.5, 2]
        assert streamed([{"x": "2024-02-01"}], [self.AMERICAN]).item() == datetime(2024, 2, 1)

    def test_rows_that_contradict_the_saved_style_are_an_error(self, write, streamed):
        with pytest.raises(DataError, match=r"line 2.*decimal comma, but.*point.*--decimal"):
            streamed(write("x,y\n1.234,0.5\n"), [self.COMMA])
        with pytest.raises(DataError, match=r"row 1.*month first, but.*day first.*--date-order"):
            streamed([{"x": "1/2/2024"}, {"x": "13/2/2024"}], [self.AMERICAN])

    def test_other_rows_decide_a_style_that_training_never_saw(self, write, streamed):
        for separator in ";\t":
            numbers = streamed(write(table_of(["1,234", "0,5"], separator)), [self.POINT])
            assert numbers["x"].to_list() == [1.234, 0.5]
        dates = streamed([{"x": "1/2/2024"}, {"x": "13/2/2024"}], [Column("x", "date")])
        assert dates["x"][0] == datetime(2024, 2, 1)

    @pytest.mark.filterwarnings("ignore::rarecast.DataWarning")
    @pytest.mark.parametrize("separator", ",;\t")
    def test_a_cell_reads_the_same_alone_as_beside_any_other(self, write, streamed, separator):
        marks = [(None, None), (".", None), (".", ","), (",", None), (",", ".")]
        numbers = [Column("x", "number", *each) for each in marks]
        dates = [Column("x", "date", date_order=order) for order in ("dmy", "mdy", "ymd")]

        @cache
        def values(cells, column):
            try:
                return streamed(write(table_of(cells, separator)), [column])["x"].to_list()
            except DataError:
                return None

        compared = 0
        for columns, cells in (
            (numbers, ["1.234", "1,234", "0.5", "0,5", "7"]),
            (dates, ["01/02/2024", "01/02/03", "13/02/2024", "02/13/2024"]),
        ):
            for column, pair in product(columns, permutations(cells, 2)):
                together = values(pair, column)
                for place, cell in enumerate(pair if together else ()):
                    if alone := values((cell,), column):
                        assert alone == [together[place]], (column, pair)
                        compared += 1
        assert compared > 150

    def test_a_contradiction_in_a_later_block_is_an_error(self, write, streamed, small_blocks):
        path = write(table_of(["1/2/2024"] * 30 + ["13/2/2024"]))
        with pytest.raises(DataError, match=r"line 2.*other cells have the day first"):
            streamed(path, [self.AMERICAN])
        assert streamed(path, [self.AMERICAN], date_order="dmy")["x"][0] == datetime(2024, 2, 1)

    def test_a_model_that_never_saw_such_dates_does_not_guess(self, streamed):
        with pytest.raises(DataError, match="ambiguous"):
            streamed([{"x": "1/2/2024"}], [Column("x", "date")])

    def test_saved_spellings_of_missing_apply_to_every_format(self, write, streamed):
        column = Column("x", "number", missing=("-999",))
        for data in (write("x\n-999\n1\n"), pl.DataFrame({"x": [-999, 1]})):
            assert streamed(data, [column])["x"].to_list() == [None, 1]
