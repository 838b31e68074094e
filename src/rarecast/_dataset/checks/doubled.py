"""Finding non-events that a join or an append has copied, which would lower every probability."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from rarecast._core.arrays import Bools, Ints
from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._core.hashing import draw
from rarecast._dataset.profile import is_identifier
from rarecast._findings.labels import NON_EVENTS_COPIED, ONE_NON_EVENT_COPIED
from rarecast._rows.bound import BoundTable, Rows
from rarecast._scan import Collector, collect

_MIN_EVENTS = 20  # whose twin among the non-events would be in the sample
# Shares of the non-events: those that are there up to `_MAX_COPIES` times, and equally often.
_DOUBLED, _DOUBLED_ALIKE, _MAX_COPIES = 0.9, 0.6, 6
_EVEN_COPIES = 0.5  # the coefficient of variation of larger counts; routine rows have about 1
_MIN_DOUBLED = 200  # distinct non-events
_FLOOD_SHARE, _FLOOD_ROWS = 0.05, 100  # of the non-events, for the copies of one row
_MIN_MEASURED = 2  # cells of that row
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
    # A join may have given each copy an id of its own.
    frame = pl.DataFrame([column for column in frame if not is_identifier(column, keep_rate)])
    if not frame.width:
        return []
    keys = _keys(frame)
    others, first, counts = np.unique(keys[~event], return_index=True, return_counts=True)
    are_events_single = (
        len(np.unique(keys[event])) > _DOUBLED * event.sum()
        and np.isin(keys[event], others).mean() < (1 - _DOUBLED) * keep_rate
    )
    if len(others) < _MIN_DOUBLED or not are_events_single:
        return []
    if _is_flood(counts) and _is_measured(frame, np.flatnonzero(~event)[first], counts.argmax()):
        return [ONE_NON_EVENT_COPIED(share=counts.max() / counts.sum())]
    # A row's copy is in the sample only with the keep rate.
    if whole and keep_rate < 1 and counts[counts > 1].sum() > keep_rate * counts.sum() / 2:
        counts, keep_rate = _counted_again(*whole, frame.columns, keep_rate), 1.0
    return [NON_EVENTS_COPIED()] if keep_rate > 0.5 and _are_doubled(counts, keep_rate) else []


def _keys(frame: pl.DataFrame) -> Ints:
    return frame.hash_rows().to_numpy().view(np.int64)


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
