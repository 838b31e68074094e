"""Warnings about reading options that have no effect on a table, or on the columns in use."""

import codecs
from collections.abc import Iterable, Mapping

import polars as pl

from rarecast._core.column import Column
from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._findings.models import option_ignored
from rarecast._tables.formats.source import Source
from rarecast._tables.names import quoted
from rarecast._tables.parsing.layouts import digits_of
from rarecast._tables.parsing.reader import kind_of
from rarecast._tables.table import Table

_APPLIES_TO = {
    "encoding": "CSV, JSON, SAS, Stata and SPSS files",
    "separator": "CSV files",
    "sheet": "workbooks",
    "header": "CSV files and workbooks",
}
_TEXT_OPTIONS = ("decimal", "thousands", "date_order")


def ignored_options(*tables: Table) -> list[Finding]:
    """Report the options that apply to none of these tables, which must share their options."""
    options, sources = tables[0].options, [part.source for table in tables for part in table.parts]
    described = " and ".join(f"{table.name} ({table.details['format']})" for table in tables)
    applicable = {keyword for source in sources for keyword in source.file_options}
    # Accept UTF-8 and header=1 for any format, since they only state what is already true.
    if options.encoding and codecs.lookup(options.encoding).name == "utf-8":
        applicable.add("encoding")
    if options.header == 1 and tables[0].columns[0] != "column_1":
        applicable.add("header")
    reasons = {
        keyword: f"it applies to {formats}, not to {described}"
        for keyword, formats in _APPLIES_TO.items()
        if keyword not in applicable
    }
    if not any(map(_has_text, sources)):
        reasons |= dict.fromkeys(
            _TEXT_OPTIONS, f"it applies to text, and there is none in {described}"
        )
        if options.date_order and any(map(_may_spell_dates, tables)):
            del reasons["date_order"]
    return [option_ignored(k, why) for k, why in reasons.items() if getattr(options, k) is not None]


def _may_spell_dates(table: Table) -> bool:
    columns = next(table.parts[0].stored_chunks(table.columns)).columns.values()
    numbers = (c.drop_nulls().head(100).cast(pl.Float64) for c in columns if c.dtype.is_numeric())
    return any(digits_of(set(some)) for some in numbers)


def _has_text(source: Source) -> bool:
    stored = source.dtypes.values()
    return not stored or any(dtype in (pl.String, pl.Categorical, pl.Enum) for dtype in stored)


def ignored_types(
    table: Table,
    read: Iterable[Column],
    copied: Iterable[str] = (),
    types: Mapping[str, str] | None = None,
) -> list[Finding]:
    """Report each stated type that differs from how its column is read or copied.

    ``types`` extends the types in the table's options.
    """
    asked = {**(table.options.types or {}), **(types or {})}
    if not asked:
        return []
    kinds = {table.find(column.name): column.kind for column in read}
    stored = {table.find(name): table.dtype(name) for name in copied}

    def reason(name: str, kind: str) -> str | None:
        if table.only_related_has(name):
            return None
        try:
            actual = table.find(name)
        except DataError:
            return f"no single column of {table.name} has that name"
        if actual in kinds:
            fixed = f"the model, or the column's role, has it read as a {kinds[actual]}"
            return None if kinds[actual] == kind else fixed
        if actual not in stored:
            return "that column is not used"
        dtype = stored[actual]
        agrees = kind == ((dtype and kind_of(dtype)) or "category")
        return None if agrees else "that column is taken as it is stored"

    return [
        option_ignored("types", f"{quoted(name)} is given as a {kind}, but {why}")
        for name, kind in asked.items()
        if (why := reason(name, kind))
    ]
