"""Tables written a frame at a time, to a file that appears only when it is complete."""

import gzip
import os
import re
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO, cast

import polars as pl
from polars.io.plugins import register_io_source

from rarecast._core.errors import DataError, UsageError
from rarecast._core.forks import require_polars_threads
from rarecast._core.outputs import StrPath, atomic_output
from rarecast._tables.names import as_written, quoted

_FORMATS = {
    **dict.fromkeys((".csv", ".txt", ""), "csv"),
    ".tsv": "tsv",
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
}
_FORMULA = r"^(?:[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])"
_HARMLESS = r"^ *(?:-+|[+-][$€£¥]?[0-9.,][0-9.,' ]*(?:[eE][+-]?[0-9]+)? ?[%€]?) *$"


def output_format(out: StrPath) -> str:
    """Return the format that a name asks for, or refuse it."""
    name = Path(out).name.lower()
    form = _FORMATS.get(Path(name.removesuffix(".gz")).suffix)
    if form is None or (form == "parquet" and name.endswith(".gz")):
        raise UsageError(
            f"Cannot tell what to write to {os.fspath(out)}. End the name with .csv, .tsv, "
            ".jsonl (each also with .gz) or .parquet."
        )
    return form


def write_table(
    frames: Iterable[pl.DataFrame], out: StrPath, *, escape_formulas: bool = True
) -> None:
    """Write frames with the same columns as one table; "-" is CSV on standard output.

    In CSV and TSV, text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    require_polars_threads("Writing a table")
    form = output_format(out)
    frames = (_writable(as_written(frame), form) for frame in frames)
    with ExitStack() as stack:
        if out == "-":
            sys.stdout.flush()
            file = cast(IO[bytes], getattr(sys.stdout, "buffer", None))
        else:
            file = stack.enter_context(atomic_output(out))
        if os.fspath(out).lower().endswith(".gz"):
            packed = gzip.GzipFile("", "wb", compresslevel=4, fileobj=file, mtime=0)
            file = cast(IO[bytes], stack.enter_context(packed))
        if form == "parquet":
            _write_parquet(frames, file)
            return
        for number, frame in enumerate(frames):
            text = _as_lines(frame, form, number == 0, escape_formulas)
            if file is None:  # a notebook's standard output takes only text
                sys.stdout.write(text)
            else:
                file.write(text.encode())
                file.flush()


def _writable(frame: pl.DataFrame, form: str) -> pl.DataFrame:
    for name, dtype in frame.schema.items():
        if dtype == pl.Object:
            raise DataError(
                f"Column {quoted(name)} holds Python objects, such as lists, which a file cannot. "
                "Leave it out, or convert it to text."
            )
        if (dtype == pl.Binary and form != "parquet") or (
            dtype.is_nested() and form in ("csv", "tsv")
        ):
            raise DataError(
                f"Column {quoted(name)} holds {dtype}, which this format cannot. "
                "Leave it out, or write Parquet."
            )
    return frame


def _as_lines(frame: pl.DataFrame, form: str, is_first: bool, escape: bool) -> str:
    if form == "jsonl":
        return frame.write_ndjson()
    separator = "\t" if form == "tsv" else ","
    names = pl.Series(frame.columns, dtype=pl.String)
    header = pl.DataFrame([(_escaped(names) if escape else names).to_list()], orient="row")
    columns = [_for_csv(column.alias(f"c{place}"), escape) for place, column in enumerate(frame)]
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
    return ("'" + text).zip_with((risky & ~text.str.contains(_HARMLESS)).fill_null(False), text)


def _write_parquet(frames: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
    first = next(frames, pl.DataFrame())
    # Polars pulls the frames and writes the file, and would wrap what either raises in its own.
    failures: list[BaseException] = []

    def source(*_: object) -> Iterator[pl.DataFrame]:
        try:
            for frame in chain([first], frames):
                if failures:
                    return
                yield _conformed(frame, first)
        except GeneratorExit:  # Polars has stopped asking, and raises the reason itself
            raise
        except BaseException as error:
            failures.append(error)

    # On another thread, as Python handles no signal while its main thread is inside Polars.
    with ThreadPoolExecutor(1) as writer:
        try:
            lazy = register_io_source(source, schema=first.schema)
            writer.submit(lambda: lazy.sink_parquet(file)).result()
        except (pl.exceptions.PolarsError, OSError) as error:
            code = re.search(r"os error (\d+)", str(error))
            failures.append(OSError(int(code[1]), os.strerror(int(code[1]))) if code else error)
        except BaseException as error:
            failures.append(error)
    if failures:
        raise failures[0]


def _conformed(frame: pl.DataFrame, first: pl.DataFrame) -> pl.DataFrame:
    """Give a frame the types of the first, which the parts of a folder may not share."""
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
