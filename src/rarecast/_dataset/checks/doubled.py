"""Finding non-events that a join or an append has copied, which would lower every probability."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from rarecast._core.arrays import Bools, Ints
from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._core.hashing import draw
from rarecast._dataset.profile import is_identifier, is_named_as_id
from rarecast._findings.labels import NON_EVENTS_COPIED, ONE_NON_EVENT_COPIED
from rarecast._rows.bound import BoundTable, Rows
from rarecast._scan import Collector, collect

_MIN_EVENTS = 20  # whose twin among the non-events would be in the sample
# Shares of the non-events: those that are there up to `_MAX_COPIES` times, and equally often.
_DOUBLED, _DOUBLED_ALIKE, _MAX_COPIES = 0.9, 0.6, 6
_EVEN_COPIES = 0.5  # the coefficient of variation of larger counts; routine rows have about 1
_MIN_DOUBLED = 200  # distinct non-events
_FLOOD_SHARE, _FLOOD_ROWS = 0.05, 100  # of the non-events, for the copies of one row
_SOME_COPIES = 0.05  # exact copies for each distinct non-event
# The events that would repeat if they did so as the non-events do, and the share of those that may.
_MIN_EXPECTED, _TOLERATED = 10, 0.1
_FINE_SHARE = 0.01  # of the distinct rows, which may share a measured number
_MARGIN = 100  # by this factor a row is unlikely to have an equal by chance
_MIN_MEASURED = 2  # numbers in a row that no other case would share; one may be a standing amount
_CENTRAL = 0.02  # in standard deviations: a cell this near the mean or median may be imputed


def doubled_findings(
    frame: pl.DataFrame,
    event: Bools,
    keep_rate: float,
    whole: tuple[BoundTable, Sequence[Column]] | None,
) -> list[Finding]:
    """Refuse non-events that are there several times, if the events are there once."""
    if event.sum() * keep_rate < _MIN_EVENTS:
        return []
    # A join may have given each copy an id of its own. An id that was copied shows the copies.
    cells = pl.DataFrame([column for column in frame if not is_identifier(column, keep_rate)])
    findings = _copy_findings(cells, event, keep_rate, whole) if cells.width else []
    if findings or cells.width == frame.width:
        return findings
    return _copy_findings(frame, event, keep_rate, whole)


def _copy_findings(
    frame: pl.DataFrame,
    event: Bools,
    keep_rate: float,
    whole: tuple[BoundTable, Sequence[Column]] | None,
) -> list[Finding]:
    keys = _keys(frame)
    others, first, counts = np.unique(keys[~event], return_index=True, return_counts=True)
    events = event.sum()
    # A row's copy is in the sample only with the keep rate.
    repeated = events - len(np.unique(keys[event]))
    matched = np.isin(keys[event], others).sum() / keep_rate
    if len(others) < _MIN_DOUBLED or max(repeated, matched) >= (1 - _DOUBLED) * events:
        return []
    distinct = np.flatnonzero(~event)[first]
    if _is_flood(counts) and _is_measured(frame, distinct, counts.argmax()):
        return [ONE_NON_EVENT_COPIED(share=counts.max() / counts.sum())]
    are_exact = (
        _copies_each(counts) >= _SOME_COPIES * keep_rate / 2
        and _exact_rows(frame[distinct], keep_rate)[counts > 1].mean() > 0.5
    )
    are_many = counts[counts > 1].sum() > keep_rate * counts.sum() / 2
    if whole and keep_rate < 1 and (are_exact or are_many):
        counts, keep_rate = _counted_again(*whole, frame.columns, keep_rate), 1.0
    expected = events * (counts > 1).mean()
    are_copied = (
        are_exact
        and _copies_each(counts) >= _SOME_COPIES
        and expected >= _MIN_EXPECTED
        and repeated + matched <= _TOLERATED * expected
    )
    if are_copied or (keep_rate > 0.5 and _are_doubled(counts, keep_rate)):
        return [NON_EVENTS_COPIED(share=1 - len(counts) / counts.sum())]
    return []


def _keys(frame: pl.DataFrame) -> Ints:
    return frame.hash_rows().to_numpy().view(np.int64)


def _copies_each(counts: Ints) -> float:
    """Return the copies for each distinct row, of which a few very common rows give only a few."""
    return float(counts.clip(max=_MAX_COPIES).mean() - 1)


def _exact_rows(distinct: pl.DataFrame, keep_rate: float) -> Bools:
    """Mark the rows that separate cases would not share: by an id, or by measured numbers.

    Routine rows do share a payee and an amount, a message or a path, however rare those are.
    """
    rows = distinct.height
    has_id, measured, rarity = np.zeros(rows, np.bool_), np.zeros(rows), np.zeros(rows)
    for column in distinct.drop("", strict=False):  # the unnamed column repeats the time
        sharing = column.to_frame("cell").select(pl.len().over("cell")).to_series().to_numpy()
        rarity += np.log(rows / sharing)
        if is_named_as_id(column.name) and is_identifier(column, keep_rate):
            has_id |= sharing == 1
        elif column.dtype == pl.Float64:
            is_fraction = (column % 0.5 > 0).fill_null(False).to_numpy()
            measured += is_fraction & (sharing <= max(1, _FINE_SHARE * rows))
    is_unlikely = rarity > np.log(_MARGIN * rows / keep_rate)
    return np.asarray(has_id | ((measured >= _MIN_MEASURED) & is_unlikely))


def _are_doubled(counts: Ints, keep_rate: float) -> bool:
    """Say whether rows repeat evenly. Rows that are equal by chance come in any number."""
    if len(counts) < _MIN_DOUBLED:
        return False
    shares = np.bincount(counts, counts)[2 : _MAX_COPIES + 1] / counts.sum() / keep_rate
    return bool(
        shares.sum() > _DOUBLED
        or shares.max(initial=0) > _DOUBLED_ALIKE
        or (np.median(counts) > _MAX_COPIES and counts.std() < _EVEN_COPIES * counts.mean())
    )


def _is_flood(counts: Ints) -> bool:
    """Say whether one row is there very often, and nearly every other row once."""
    most, rows = counts.max(), counts.sum()
    are_others_single = (counts == 1).sum() > _DOUBLED * (rows - most)
    return bool(are_others_single and most >= max(_FLOOD_ROWS, _FLOOD_SHARE * rows))


def _is_measured(frame: pl.DataFrame, distinct: Ints, place: np.intp) -> bool:
    """Say whether one of the distinct rows has numbers that separate cases would not share.

    Many cases may truly share blanks, zeros, defaults, codes for no value, or imputed averages.
    """
    measured = 0
    for column in frame.select(pl.selectors.float()):
        values = column.to_numpy()[distinct]
        cell, rest = values[place], np.delete(values, place)
        rest = rest[np.abs(rest) < 1e100]
        if 2 * len(np.unique(rest)) > len(values) and rest.min() < cell < rest.max():
            off_centre = min(abs(cell - rest.mean()), abs(cell - np.median(rest)))
            measured += bool(2 * cell % 1 and off_centre > _CENTRAL * rest.std())
    return measured >= _MIN_MEASURED


def _counted_again(
    table: BoundTable, columns: Sequence[Column], names: Sequence[str], keep_rate: float
) -> Ints:
    """Count the copies of some non-events, drawn by their cells so that all the copies are."""
    read = [column for column in columns if column.name in names]
    collector = Collector(partial(_drawn_keys, read, keep_rate), np.concatenate, read)
    keys: Ints = collect(table.rows, collector, "Counting copies")
    return np.unique(keys, return_counts=True)[1]


def _drawn_keys(columns: Sequence[Column], keep_rate: float, rows: Rows) -> Ints:
    keys = _keys(pl.DataFrame([rows.batch.frame[column.name] for column in columns]))
    return np.asarray(keys[~rows.targets.event & (draw(0, "copies", keys) < keep_rate)])
