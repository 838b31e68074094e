"""What differs between databases beyond the syntax that sqlglot translates.

A formula is written in its own dialect, with ``x`` for its argument.
"""

from dataclasses import dataclass, replace
from typing import Literal

SPACES = " \xa0\u2007\u2009\u202f\u3000"  # the space separators that the library trims


@dataclass(frozen=True)
class SqlDialect:
    """How one database reads columns, and how a query keeps its own values out of the result."""

    name: str  # as sqlglot knows it
    date: str  # whole microseconds since 1970 in UTC
    time: str  # whole microseconds since midnight
    fold: str  # lower case, with each run of spaces made one
    number: str = "CAST(x AS DOUBLE)"
    # For a date that had no zone in training, where `date` would put it in the session's zone.
    unzoned_date: str = ""
    text: str = ""  # a category's text, where a plain cast is wrong, as in 2.50 for 2.5
    padding: str = ""  # what to trim, where TRIM would remove more than the library does
    # "exclude": SELECT * can omit columns. "record": a row can be held in one column.
    # "correlated": neither works, so the steps are a subquery for each row.
    layout: Literal["exclude", "record", "correlated"] = "exclude"
    # How to write a double. Some read 1e-1 as a decimal, and SQLite may round 17 digits wrongly.
    literals: Literal["shortest", "cast", "long"] = "shortest"
    # What ends a step, so that the planner does not copy its expressions into each use.
    fence: str = ""
    # Lists of up to so many codes are written with OR. DuckDB is slow with thousands of INs.
    longest_or: int = 0
    keeps_order: bool = False  # whether its users expect rows in the table's order
    max_bytes: int | None = None  # the longest query that the database accepts
    substitutes: bool = False  # whether ${name} is replaced by a variable, even within quotes


# SQLite reads an offset only as +02:00 or Z, so +02, +0200 and UTC are rewritten.
_SQLITE_ZONE = "UPPER(TRIM(LTRIM(SUBSTR(x, 17), ':.0123456789')))"
_SQLITE_OFFSET = (
    "CASE WHEN {zone} IN ('UTC', 'GMT') THEN 'Z' WHEN LENGTH({zone}) = 3 THEN {zone} || ':00'"
    " WHEN LENGTH({zone}) = 5 THEN SUBSTR({zone}, 1, 3) || ':' || SUBSTR({zone}, 4)"
    " ELSE {zone} END"
).replace("{zone}", _SQLITE_ZONE)
_SPARK = SqlDialect(
    "spark",
    date="UNIX_MICROS(CAST(x AS TIMESTAMP))",
    time="UNIX_MICROS(CAST('1970-01-01 ' || CAST(x AS STRING) || 'Z' AS TIMESTAMP))",
    fold="LOWER(REGEXP_REPLACE(x, ' +', ' '))",
    unzoned_date="UNIX_MICROS(CAST(CAST(CAST(x AS TIMESTAMP_NTZ) AS STRING) || 'Z' AS TIMESTAMP))",
    substitutes=True,
)
_ALL = (
    SqlDialect(
        "duckdb",
        date="EPOCH_US(x)",
        time="EPOCH_US(x)",
        fold="LOWER(REGEXP_REPLACE(x, '  +', ' ', 'g'))",
        text="CASE WHEN NOT STARTS_WITH(TYPEOF(x), 'DECIMAL') THEN CAST(x AS TEXT)"
        " WHEN REGEXP_MATCHES(CAST(x AS TEXT), '[.]0*[1-9]')"
        " THEN CAST(CAST(CAST(x AS TEXT) AS DOUBLE) AS TEXT)"
        " ELSE CAST(CAST(CAST(x AS TEXT) AS HUGEINT) AS TEXT) END",
        padding=SPACES,
        longest_or=32,
        keeps_order=True,
    ),
    SqlDialect(
        "postgres",
        date="ROUND(EXTRACT(EPOCH FROM x) * 1000000)",
        time="ROUND(EXTRACT(EPOCH FROM x) * 1000000)",
        # Under the database's own collation, I might become a Turkish dotless i.
        fold="""LOWER(REGEXP_REPLACE(x, '  +', ' ', 'g') COLLATE "C")""",
        # A boolean has no cast to a double, but every type has one to text.
        number="CASE CAST(x AS TEXT) WHEN 'true' THEN 1 WHEN 'false' THEN 0"
        " ELSE CAST(CAST(x AS TEXT) AS DOUBLE PRECISION) END",
        text="CASE WHEN CAST(PG_TYPEOF(x) AS TEXT) <> 'numeric' THEN CAST(x AS TEXT)"
        " WHEN CAST(x AS TEXT) ~ '[.]0*[1-9]'"
        " THEN CAST(CAST(CAST(x AS TEXT) AS DOUBLE PRECISION) AS TEXT)"
        " ELSE SPLIT_PART(CAST(x AS TEXT), '.', 1) END",
        layout="record",
        literals="cast",
        fence="OFFSET 0",
    ),
    SqlDialect(
        "sqlite",
        # Its date functions stop at milliseconds, so the fraction of a second is read apart.
        # They also take what the library does not: 30 February, 24:00, a Julian day, a time's zone.
        date="CASE WHEN DATE(JULIANDAY(SUBSTR(x, 1, 10))) = SUBSTR(x, 1, 10)"
        " AND SUBSTR(x, 12, 2) < '24'"
        " THEN UNIXEPOCH(SUBSTR(x, 1, 16 + 3 * (SUBSTR(x, 17, 1) = ':'))"
        f" || {_SQLITE_OFFSET}) * 1000000"
        " + ROUND(CAST(SUBSTR(x, 20, 7) AS REAL) * (SUBSTR(x, 20, 1) = '.') * 1000000) END",
        time="CASE WHEN SUBSTR(x, 3, 1) = ':' AND SUBSTR(x, 1, 2) < '24'"
        " AND RTRIM(SUBSTR(x, 6), '0123456789') IN ('', ':', SUBSTR(x, 6, 3) || '.')"
        " THEN UNIXEPOCH(SUBSTR(x, 1, 8)) % 86400 * 1000000"
        " + ROUND(CAST(SUBSTR(x, 9, 7) AS REAL) * 1000000) END",
        # Each space is marked with A, which no text in lower case holds. Without the
        # parentheses, sqlglot would read a REPLACE statement.
        fold="(REPLACE(REPLACE(REPLACE(LOWER(x), ' ', ' A'), 'A ', ''), 'A', ''))",
        # Any column may hold text, such as the '' of an imported CSV, which a cast makes 0.
        number="CASE WHEN TYPEOF(x) = 'integer' OR CAST(x AS REAL) = x THEN CAST(x AS REAL)"
        " WHEN LOWER(TRIM(x)) = 'true' THEN 1.0 WHEN LOWER(TRIM(x)) = 'false' THEN 0.0 END",
        # A plain cast would round a whole number that is stored as a real to 15 digits.
        text="CASE WHEN TYPEOF(x) = 'real' AND x = CAST(x AS INTEGER)"
        " THEN CAST(CAST(x AS INTEGER) AS TEXT) ELSE CAST(x AS TEXT) END",
        layout="correlated",
        literals="long",
        fence="LIMIT -1 OFFSET 0",
    ),
    SqlDialect(
        "bigquery",
        date="UNIX_MICROS(CAST(x AS TIMESTAMP))",
        time="TIME_DIFF(x, TIME '00:00:00', MICROSECOND)",
        fold="LOWER(REGEXP_REPLACE(x, ' +', ' '))",
        # A boolean has no cast to a double. A double's text has all of its digits.
        number="CASE CAST(x AS STRING) WHEN 'true' THEN 1.0 WHEN 'false' THEN 0.0"
        " ELSE CAST(CAST(x AS STRING) AS FLOAT64) END",
        max_bytes=1_000_000,
    ),
    replace(_SPARK, name="databricks"),
    SqlDialect(
        "snowflake",
        date="DATE_PART(EPOCH_MICROSECOND, CAST(x AS TIMESTAMP_TZ))",
        unzoned_date="DATE_PART(EPOCH_MICROSECOND, CAST(x AS TIMESTAMP_NTZ))",
        # A boolean becomes a double only by way of a variant.
        number="TO_DOUBLE(TO_VARIANT(x))",
        time="DATEDIFF(MICROSECOND, CAST('00:00:00' AS TIME), x)",
        fold="LOWER(REGEXP_REPLACE(x, ' +', ' '))",
        literals="cast",
    ),
    _SPARK,
)
DIALECTS = {dialect.name: dialect for dialect in _ALL}
DEFAULT_DIALECT = "duckdb"
