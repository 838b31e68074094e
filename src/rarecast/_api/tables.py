"""Reading tables."""

from collections.abc import Iterable, Mapping

import polars as pl

from rarecast._core.finding import warn_of
from rarecast._findings.refusals import Allow, allowed_codes
from rarecast._tables.ignored import ignored_options
from rarecast._tables.options import ReadOptions
from rarecast._tables.table import Table, open_table
from rarecast._tables.whole import read_whole


def read_table(
    source: object,
    *,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    date_order: str | None = None,
    missing: str | Iterable[str | float] | None = None,
    sheet: str | int | None = None,
    header: bool | int | None = None,
    types: Mapping[str, str] | None = None,
    allow: Allow = (),
) -> pl.DataFrame:
    r"""Read a whole table as training would see it. Whatever is left as None is detected.

    An option that the format has no use for, such as ``sheet`` for a CSV, gives a `DataWarning`.

    Parameters
    ----------
    source : path, list of paths, open file or frame
        CSV, TSV, Parquet, Arrow, a workbook, JSON Lines, SAS, Stata or SPSS, each also compressed;
        a folder of parts or a Delta table; or "-" for standard input.
    encoding : str, optional
        The text's encoding, such as "cp1252" or "shift_jis".
    separator : str, optional
        The character between fields, or "tab".
    decimal : {".", ","}, optional
        The decimal mark.
    thousands : {",", ".", " ", "'"}, optional
        The mark between thousands.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order in dates such as 01/02/2024.
    missing : str or list, optional
        The spellings of a missing value, such as ``["n.d.", -999]``. Among categories they replace
        the usual ones (NA, N/A, null, ?), so ``missing=[]`` keeps "NA" as a value.
    sheet : str or int, optional
        A workbook's sheet, by name or by number from 1.
    header : int or bool, optional
        The line of the column names, from 1. True is the first that is not blank; False is none.
    types : dict, optional
        The kind of any column: "number", "category", "date", "time" or "text".
    allow : str or list, optional
        The codes of refusals to overrule, such as ``["mixed-units"]``.

    Returns
    -------
    polars.DataFrame
        Text becomes integers, floats, booleans, dates, times or trimmed strings. Columns that were
        stored with a type keep it.

    Raises
    ------
    DataError
        If the table is malformed or ambiguous. The message has the line and the remedy.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("loans.csv").write_text("zip;amount;opened\n01067;1.234,50;31.01.2024\n")
    >>> read_table("loans.csv").row(0)
    ('01067', 1234.5, datetime.date(2024, 1, 31))
    """
    allowed = allowed_codes(allow)
    options = ReadOptions(
        encoding, separator, decimal, thousands, date_order, missing, sheet, header, types, allowed
    )
    table = open_table(source, options)
    warn_of(ignored_options(table))
    frame, findings = read_whole(table)
    warn_of(findings)
    return frame


def scan_table(
    source: object,
    *,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    date_order: str | None = None,
    missing: str | Iterable[str | float] | None = None,
    sheet: str | int | None = None,
    header: bool | int | None = None,
    types: Mapping[str, str] | None = None,
    allow: Allow = (),
) -> Table:
    r"""Open a table with the options of `read_table`, without loading its rows.

    Returns
    -------
    Table
        An opaque handle to pass as ``data``. Training and scoring stream it, so it may be larger
        than memory.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("loans.csv").write_text("opened,default\n01/02/2024,0\n")
    >>> scan_table("loans.csv", date_order="dmy")
    <Table loans.csv: 2 columns>
    """
    allowed = allowed_codes(allow)
    options = ReadOptions(
        encoding, separator, decimal, thousands, date_order, missing, sheet, header, types, allowed
    )
    table = open_table(source, options)
    warn_of(ignored_options(table))
    return table
