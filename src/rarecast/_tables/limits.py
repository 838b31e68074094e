"""Size limits, far above real use, that reject a file before it can exhaust memory."""

from rarecast._core.errors import DataError

MAX_COLUMNS = 20_000
MAX_ROW_BYTES = 16 * 2**20
MAX_UNPACKED_BYTES = 2 * 2**30
MAX_JSON_ARRAY_BYTES = 256 * 2**20
MAX_COMPRESSION_RATIO = 200
MAX_SHEET_CELLS = 50_000_000


def check_width(name: str, columns: int) -> None:
    """Refuse a table with too many columns."""
    if columns > MAX_COLUMNS:
        raise DataError(
            f"{name} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Check that it has one row for each case, or leave some columns out."
        )


def check_unpacked(name: str, unpacked: int, packed: int = 0) -> None:
    """Refuse a file that unpacks past the size limit, unless its compression ratio is ordinary."""
    if unpacked > max(MAX_UNPACKED_BYTES, MAX_COMPRESSION_RATIO * packed):
        raise DataError(
            f"{name} unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**30} GiB. "
            "If it really holds a table, save that as plain CSV or as Parquet."
        )


def row_too_long(place: str) -> DataError:
    """Return the error for a row longer than ``MAX_ROW_BYTES``."""
    return DataError(
        f"{place}: the row is longer than the limit of {MAX_ROW_BYTES // 2**20} MiB. "
        "Look for a quote that is never closed, and check that the file is a table."
    )
