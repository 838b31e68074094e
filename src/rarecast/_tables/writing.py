"""Writing a table one frame at a time, to a file that appears only when it is complete."""

import gzip
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO, Any

import polars as pl

from rarecast._core.cloud.address import Address, location
from rarecast._core.errors import DataError, UsageError
from rarecast._core.outputs import StrPath, atomic_output
from rarecast._tables.names import as_written, quoted

_FORMATS = {
    **dict.fromkeys((".csv", ".txt", ""), "csv"),
    ".tsv": "tsv",
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
}
_FORMULA = r"^(?:[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])"
_NOT_A_FORMULA = r"^ *(?:-+|[+-][$€£¥]?[0-9.,][0-9.,' ]*(?:[eE][+-]?[0-9]+)? ?[%€]?) *$"


def output_format(out: StrPath | Address) -> str:
    """Return the format that a file name's suffix selects. Raise UsageError if there is none."""
    name = location(out).name.lower()
    file_format = _FORMATS.get(Path(name.removesuffix(".gz")).suffix)
    if file_format is None or (file_format == "parquet" and name.endswith(".gz")):
        raise UsageError(
            f"Cannot tell what to write to {out}. End the name with .csv, .tsv, "
            ".jsonl (each also with .gz) or .parquet."
        )
    return file_format


def write_table(
    frames: Iterable[pl.DataFrame], out: StrPath | Address, *, escape_formulas: bool = True
) -> None:
    """Write frames with the same columns as one table; "-" is CSV on standard output.

    In CSV and TSV, text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    file_format = output_format(out)
    frames = (_writable(as_written(frame), file_format) for frame in frames)
    if file_format == "parquet":
        with atomic_output(out) as output:
            _write_parquet(frames, output)
        return
    with ExitStack() as stack:
        file: IO[bytes] | gzip.GzipFile | None
        if out == "-":
            sys.stdout.flush()
            file = getattr(sys.stdout, "buffer", None)
        else:
            file = stack.enter_context(atomic_output(out))
        if location(out).name.lower().endswith(".gz"):
            packed = gzip.GzipFile("", "wb", compresslevel=4, fileobj=file, mtime=0)
            file = stack.enter_context(packed)
        for number, frame in enumerate(frames):
            text = _as_lines(frame, file_format, number == 0, escape_formulas)
            if file is None:  # a notebook's standard output takes only text
                sys.stdout.write(text)
            else:
                file.write(text.encode())
                file.flush()


def _writable(frame: pl.DataFrame, file_format: str) -> pl.DataFrame:
    for name, dtype in frame.schema.items():
        if dtype == pl.Object:
            raise DataError(
                f"Column {quoted(name)} holds Python objects, such as lists, which a file cannot. "
                "Leave it out, or convert it to text."
            )
        if (dtype == pl.Binary and file_format != "parquet") or (
            dtype.is_nested() and file_format in ("csv", "tsv")
        ):
            raise DataError(
                f"Column {quoted(name)} holds {dtype}, which this format cannot. "
                "Leave it out, or write Parquet."
            )
    return frame


def _as_lines(frame: pl.DataFrame, file_format: str, is_first: bool, escape: bool) -> str:
    if file_format == "jsonl":
        return frame.write_ndjson()
    separator = "\t" if file_format == "tsv" else ","
    names = pl.Series(frame.columns, dtype=pl.String)
    header = pl.DataFrame([(_escaped(names) if escape else names).to_list()], orient="row")
    columns = [
        _for_csv(column.alias(""), escape).alias(f"c{position}")
        for position, column in enumerate(frame)
    ]
    pieces = [header, pl.DataFrame(columns)] if is_first else [pl.DataFrame(columns)]
    return "".join(piece.write_csv(include_header=False, separator=separator) for piece in pieces)


def _for_csv(column: pl.Series, escape: bool) -> pl.Series:
    if column.dtype == pl.Duration:
        return column.dt.to_string("iso")
    is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum)
    return _escaped(column.cast(pl.String)) if escape and is_text else column


def _escaped(text: pl.Series) -> pl.Series:
    risky = text.str.contains(_FORMULA)
    if not risky.any():
        return text
    return ("'" + text).zip_with(
        (risky & ~text.str.contains(_NOT_A_FORMULA)).fill_null(False), text
    )


def _write_parquet(frames: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetWriter

    first = next(frames, pl.DataFrame())
    schema = _as_arrow(first).schema
    # A small limit ends the dictionary encoding early in a column of distinct values.
    with ParquetWriter(file, schema, compression="zstd", dictionary_pagesize_limit=2**14) as writer:
        for frame in chain([first], frames):
            writer.write_table(_as_arrow(_cast_like(frame, first)))


def _as_arrow(frame: pl.DataFrame) -> Any:
    """Convert a frame. Arrow and Parquet have no integers of 128 bits, so those become text."""
    columns = [c.cast(pl.String) if str(c.dtype).endswith("Int128") else c for c in frame]
    return pl.DataFrame(columns).to_arrow()


def _cast_like(frame: pl.DataFrame, first: pl.DataFrame) -> pl.DataFrame:
    """Cast a frame to the types of the first one, since the parts of a folder may differ."""
    columns = []
    for column, dtype in zip(frame, first.dtypes, strict=True):
        if column.dtype != dtype:
            changed = column.cast(dtype, strict=False)
            if not changed.cast(column.dtype, strict=False).equals(column):
                raise DataError(
                    f"Column {quoted(column.name)} holds {dtype} in one part and {column.dtype} "
                    "in another. Give it one type, or write CSV."
                )
            column = changed
        columns.append(column)
    return pl.DataFrame(columns)
