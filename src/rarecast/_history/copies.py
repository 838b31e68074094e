"""Making a row count once, whether it is in two tables or in two exports that form one table."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from rarecast._core.arrays import Floats, Ints
from rarecast._core.column import Column
from rarecast._core.time.duration import DAY, HOUR, MINUTE, SECOND
from rarecast._history.rows import ARRIVAL, COUNTS, EVENT, IDENTITY, TIME, key_of, label_names
from rarecast._history.spec import HistorySpec

# What a database or a spreadsheet may cut times to, coarsest first.
_DATE_UNITS, _NUMBER_UNITS = (DAY, HOUR, MINUTE, SECOND, SECOND / 1000), (1.0,)
# The distinct times needed to conclude that a history's times were cut to a coarser unit.
_MANY_TIMES = 20
_TIMES_TO_TRY = 1000
# The distinct rows and entities needed to take repeats for an overlap, and not a burst.
_OVERLAP_ROWS, _OVERLAP_ENTITIES = 20, 5
_MANY_REPEATS = 0.2  # a share of the rows
_MAX_ROWS = 1_000_000  # about the most rows in which later copies are sought
_SOON = 0.1  # a share of the usual time between an entity's rows
_MIN_COPIES, _NEARLY_ALL = 10, 0.9  # events; and a share of the copies


def time_unit(times: Floats, time: Column) -> float:
    """Return the coarsest unit of which the times are all multiples, or else 0."""
    sampled = times[:: len(times) // _TIMES_TO_TRY + 1]
    sampled = sampled[~np.isnan(sampled)]
    units = _DATE_UNITS if time.kind == "date" else _NUMBER_UNITS
    return next((unit for unit in units if not (sampled % unit).any()), 0.0)


def may_overlap(history_ends: float, data_starts: float, time: Column) -> bool:
    """Say whether a row may be in both tables, even if the history has cut its time short."""
    if not np.isfinite([history_ends, data_starts]).all():
        return False
    unit = time_unit(np.array([history_ends]), time)
    return history_ends >= data_starts or history_ends + unit > data_starts


def counted_once(spec: HistorySpec, rows: pl.DataFrame) -> pl.DataFrame:
    """Mark the rows that count as history: all but the copies from exports that overlap."""
    counts = np.ones(rows.height, np.bool_)
    if not spec.repeats_rows and rows.height >= 2 * _OVERLAP_ROWS:
        counts[_surplus(spec, _repeated_times(spec, rows))] = False
    return rows.with_columns(pl.Series(COUNTS, counts))


def repeats_rows(spec: HistorySpec, rows: pl.DataFrame) -> bool:
    """Say whether the rows repeat as the rows of overlapping exports do, or could by chance."""
    repeated = _repeated_times(spec, rows)
    return repeated.height > _MANY_REPEATS * rows.height or bool(len(_surplus(spec, repeated)))


def later_copies(spec: HistorySpec, rows: pl.DataFrame, columns: Sequence[Column]) -> float:
    """Return the share of the events that copy a row just before them, and can see its label.

    The share is 0 unless the non-events are copied too: in a real burst, only the events repeat.
    """
    entity = pl.col(max(map(key_of, spec.entities), key=lambda key: rows[key].n_unique()))
    rows = (
        rows.filter(entity.is_not_null(), entity.hash() % (1 + rows.height // _MAX_ROWS) == 0)
        .select(TIME, EVENT, entity=entity, same=pl.struct(*map(key_of, columns)).hash())
        .drop_nulls()
        .sort(TIME, maintain_order=True)
        .with_columns(
            pause=pl.col(TIME).diff().over("entity"),
            lag=pl.col(TIME).diff().over("same"),
            earlier=pl.col(EVENT).shift().over("same"),
        )
    )
    lag, pause, event = pl.col("lag"), pl.col("pause"), pl.col(EVENT)
    usual = rows.select(pause.filter((pause > 0) & pause.ne_missing(lag)).median()).item()
    usual = usual or rows.select(pause.mean()).item() or 0.0
    soon = rows.filter(lag > 0, lag >= spec.delay.length, lag <= _SOON * usual)
    copies = soon.filter(event == pl.col("earlier"))
    events, copied = int(rows[EVENT].sum()), int(copies[EVENT].sum())
    if copied < max(_MIN_COPIES, _NEARLY_ALL * int(soon["earlier"].sum())):
        return 0.0
    # Rows of few or coarse columns also agree far apart. Only one fixed lag then shows a copy.
    are_distinctive = 2 * (rows["lag"] > _SOON * usual).sum() < soon.height
    is_fixed = (copies["lag"] == copies["lag"].median()).sum() >= _NEARLY_ALL * copies.height
    are_of_both = 4 * (copies.height - copied) * events >= copied * (rows.height - events)
    return copied / events if are_of_both and (are_distinctive or is_fixed) else 0.0


def _repeated_times(spec: HistorySpec, rows: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of the times at which every row is repeated.

    ``stretch`` numbers the runs of repeated times, and ``exports`` is how many times their rows
    occur.
    """
    same = pl.struct(TIME, *map(key_of, spec.sources)).hash()
    rows = rows.select(TIME, EVENT, *map(key_of, spec.entities), same=same).with_row_index()
    rows = rows.drop_nulls(TIME)
    rows = rows.clear() if rows["same"].n_unique() == rows.height else rows
    rows = rows.with_columns(copies=pl.len().over("same"))
    exports = pl.col("copies").min().over(TIME)
    rows = rows.with_columns(exports=exports).sort(TIME)
    is_repeated = (pl.col("exports") > 1) & (pl.col("copies") % pl.col("exports") == 0)
    rows = rows.with_columns(is_repeated=is_repeated.all().over(TIME))
    return rows.with_columns(stretch=pl.col("is_repeated").rle_id()).filter("is_repeated")


def _surplus(spec: HistorySpec, repeated: pl.DataFrame) -> Ints:
    """Return the positions of the copies in long runs of repeated times. Keep a labelled copy."""
    entities = pl.struct(*map(key_of, spec.entities)).hash()
    overlaps = repeated.filter(
        pl.col("same").n_unique().over("stretch") >= _OVERLAP_ROWS,
        entities.n_unique().over("stretch") >= _OVERLAP_ENTITIES,
    ).sort(EVENT, "index", descending=[True, False], nulls_last=True)
    copy = pl.int_range(pl.len()).over("same")
    return overlaps.filter(copy % pl.col("exports") > 0)["index"].to_numpy()


def joined(
    history: pl.DataFrame, data: pl.DataFrame, spec: HistorySpec, *, relabel: bool = False
) -> pl.DataFrame:
    """Put history before data, so that a row that is in both counts once.

    Equal rows within one table all count. The history's copy is kept, and takes the data's label
    if it has none, or with ``relabel`` whenever the data has one. Where one table has coarser
    times, both copies take the finer time, or else the row could be its own past.
    """
    pairs = paired(history, data, spec.entities, spec.time)
    if pairs.height:
        labels = label_names(history)
        old_unit, new_unit = (time_unit(r[TIME].to_numpy(), spec.time) for r in (history, data))
        old, new = pl.col(EVENT), pl.col(f"{EVENT}_right")
        takes_new = new.is_not_null() if relabel else old.is_null()
        if ARRIVAL in labels and not relabel:  # a non-event is one only until a report comes
            takes_new |= new & ~old
        pairs = pairs.with_columns(
            *(
                pl.when(takes_new).then(f"{name}_right").otherwise(name).alias(name)
                for name in labels
            ),
            pl.col(f"{TIME}_right" if old_unit > new_unit else TIME).alias(TIME),
            pl.lit(False).alias(COUNTS),
        )
        history = _updated(history, pairs, "index", [*labels, TIME])
        data = _updated(data, pairs, "index_right", [COUNTS, TIME])
    return pl.concat([history, data], how="diagonal").drop(IDENTITY)


def paired(
    history: pl.DataFrame, data: pl.DataFrame, entities: Sequence[Column], time: Column
) -> pl.DataFrame:
    """Return the `index` in the history, and the `index_right` in the data, of the rows in both."""
    old_unit, new_unit = (time_unit(rows[TIME].to_numpy(), time) for rows in (history, data))
    moments = [pl.col(TIME)]
    if unit := _cut_to(history, old_unit, new_unit, time):
        cut_or_rounded = pl.col(TIME).floor(), (pl.col(TIME) + unit / 2).floor()
        moments = [cut.cast(pl.Int64, strict=False) // int(unit) for cut in cut_or_rounded]
    return max((_pairs(history, data, entities, moment) for moment in moments), key=len)


def _cut_to(history: pl.DataFrame, old_unit: float, new_unit: float, time: Column) -> float:
    """Return the unit that one table's times were cut to and the other's were not, or else 0."""
    if old_unit == new_unit:
        return 0.0
    if old_unit > new_unit and history[TIME].n_unique() >= _MANY_TIMES:
        return old_unit
    unit = min(max(old_unit, new_unit), SECOND) if time.kind == "date" else 0.0
    return unit if unit > min(old_unit, new_unit) else 0.0


def _pairs(
    history: pl.DataFrame, data: pl.DataFrame, entities: Sequence[Column], moment: pl.Expr
) -> pl.DataFrame:
    """Pair the rows that have the same moment and cells, one to one."""
    same = ["moment", IDENTITY, *map(key_of, entities)]

    def numbered(rows: pl.DataFrame, other: pl.DataFrame) -> pl.DataFrame:
        rows = rows.with_row_index().with_columns(moment=moment)
        shared = rows.filter(pl.col("moment").is_in(other.select(moment).to_series().implode()))
        labelled_first = shared.sort(COUNTS, EVENT, TIME, descending=True, nulls_last=True)
        copy = pl.int_range(pl.len()).over(same)
        return labelled_first.select("index", *label_names(rows), TIME, *same, copy=copy)

    return numbered(history, data).join(
        numbered(data, history), on=[*same, "copy"], nulls_equal=True
    )


def _updated(
    rows: pl.DataFrame, pairs: pl.DataFrame, index: str, names: Sequence[str]
) -> pl.DataFrame:
    pairs = pairs.sort(index)  # Polars 1 scatters booleans only to sorted places
    return rows.with_columns(
        rows[name].clone().scatter(pairs[index], pairs[name]) for name in names
    )
