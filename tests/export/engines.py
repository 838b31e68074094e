"""Running an exported model in ONNX Runtime, DuckDB, SQLite and PostgreSQL."""

import os
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import date, time
from functools import partial
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # which is read on import

import duckdb
import numpy as np
import onnxruntime
import polars as pl
import psycopg

_POSTGRES_TYPES = {
    pl.Boolean: "boolean",
    pl.Int64: "bigint",
    pl.Float64: "double precision",
    pl.String: "text",
    pl.Date: "date",
    pl.Datetime("us"): "timestamp",
    pl.Datetime("us", "UTC"): "timestamptz",
    pl.Time: "time",
    pl.Duration("us"): "interval",
}


@dataclass(frozen=True)
class Engine:
    name: str
    folder: Path
    postgres: psycopg.Connection | None = None
    allow: tuple[str, ...] = ()
    checks_ranges: bool = False

    def scores(self, model, rows, table="input"):
        """Export a model, and return what the export gives for typed rows, in their order."""
        allow = [*self.allow, *["out-of-range"] * (not self.checks_ranges)]
        if self.name == "onnx":
            model.export(self.folder / "model.onnx", allow=allow)
            return in_onnx(self.folder / "model.onnx", rows)
        model.export(self.folder / "model.sql", dialect=self.name, table=table, allow=allow)
        return self.run((self.folder / "model.sql").read_bytes().decode(), rows, table)

    def run(self, query, rows, table="input"):
        run = {"duckdb": in_duckdb, "sqlite": in_sqlite}.get(self.name)
        rows = rows.with_columns(row_number=pl.int_range(rows.height))
        result = (run or partial(in_postgres, self.postgres))(query, rows, table)
        return result.sort("row_number").drop("row_number").cast({"flagged": pl.Boolean})

    def differences(self, model, rows, table="input"):
        """Return the largest difference from the library's probabilities, and the wrong flags."""
        found = self.scores(model, rows, table)
        expected = library_scores(model, rows, self.checks_ranges)
        # A row with no score must have none in both. ONNX has no null: it gives NaN and no flag.
        ours, theirs = (each["probability"].cast(pl.Float64) for each in (expected, found))
        flags = expected["prediction"] == model.classes[1]
        if self.name == "onnx":
            theirs, flags = theirs.fill_nan(None), flags.fill_null(False)
        gaps = np.abs(ours.fill_null(-1).to_numpy() - theirs.fill_null(-1).to_numpy())
        return gaps.max(), found["flagged"].ne_missing(flags).sum()

    def check(self, model, rows, table="input"):
        gap, wrong_flags = self.differences(model, rows, table)
        assert gap < 1e-12
        assert wrong_flags == 0


def library_scores(model, rows, checks_ranges=False):
    """Score rows, by default with every number taken as it is."""
    return model.predict_table(rows, n_jobs=1, allow=() if checks_ranges else "out-of-range")


def onnx_session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def in_onnx(path, rows):
    """Return the outputs for a typed frame, whose text is passed as it is."""
    session = onnx_session(path)
    feeds = {each.name: _tensor(rows[each.name], each.type) for each in session.get_inputs()}
    names = [each.name for each in session.get_outputs()]
    outputs = session.run(names, feeds)
    return pl.DataFrame({name: out[:, 0] for name, out in zip(names, outputs, strict=True)})


def _tensor(column, onnx_type):
    if onnx_type == "tensor(string)":
        values = np.array(column.cast(pl.String).fill_null("").to_list(), object)
    elif column.dtype in (pl.Date, pl.Datetime):
        values = column.dt.epoch("us").to_numpy() / 86_400e6
    elif column.dtype == pl.Time:
        values = column.to_physical().to_numpy() / 3_600e9
    else:
        values = column.cast(pl.Float64).to_numpy()
    return values.reshape(-1, 1)


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def _result(cursor):
    names = [column[0] for column in cursor.description]
    columns = list(zip(*cursor.fetchall(), strict=True)) or [()] * len(names)
    return pl.DataFrame(dict(zip(names, columns, strict=True)), strict=False)


def in_duckdb(query, rows, table="input"):
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as database:
        database.from_arrow(rows.to_arrow()).create_view("given")
        database.execute(f"CREATE TABLE {quoted(table)} AS FROM given")
        return pl.from_arrow(database.sql(query).to_arrow_table())


def in_sqlite(query, rows, table="input"):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE {quoted(table)} ({', '.join(map(quoted, rows.columns))})")
        database.executemany(
            f"INSERT INTO {quoted(table)} VALUES ({', '.join('?' * rows.width)})",
            ([str(x) if isinstance(x, date | time) else x for x in row] for row in rows.rows()),
        )
        return _result(database.execute(query))


def in_postgres(connection, query, rows, table="input"):
    columns = (
        f"{quoted(name)} {'numeric' if dtype.is_decimal() else _POSTGRES_TYPES[dtype]}"
        for name, dtype in rows.schema.items()
    )
    with connection.transaction(force_rollback=True), connection.cursor() as cursor:
        cursor.execute(f"CREATE TABLE {quoted(table)} ({', '.join(columns)})")
        with cursor.copy(f"COPY {quoted(table)} FROM STDIN") as copy:
            for row in rows.rows():
                copy.write_row(row)
        return _result(cursor.execute(query))
