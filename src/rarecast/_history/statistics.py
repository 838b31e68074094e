"""The table of statistics: what each one reads, its name in plain words, and its formula.

It serves an entity's own rows and related tables, for one record and for whole columns.
docs/reference/model-format.md defines the statistics.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from rarecast._core.column import Column
from rarecast._core.time.duration import length_in_words
from rarecast._history.windows import Past, PerRow, Window, where

Values = NDArray[np.float32]

StatisticName = Literal[
    "count", "recency", "fraction", "sum", "mean", "min", "max", "last", "ratio", "deviation",
    "trend", "change", "share", "changed", "event_rate", "event_recency", "rows_since_event",
]  # fmt: skip


class HistoryFeature(Struct, frozen=True):
    """A statistic of the rows that have a row's key, in a window that ends before the row."""

    name: str  # the name of the model's input that it fills
    statistic: StatisticName
    entity: Column  # the row's key
    window: float  # in the unit of times; nothing earlier is seen
    column: Column | None = None
    recent: float = 0.0  # a shorter window, which a trend compares with the whole
    # Added to an event rate's counts, so that a few rows cannot give a rate of 0 or 1.
    prior_events: float = 0.0
    prior_rows: float = 0.0
    level: str | None = None  # only the rows with this value of the column count
    # When the training table began. A total over a window that starts before then is scaled up to
    # the whole window, or else it would grow with time in training and stop growing in use.
    origin: float | None = None

    @classmethod
    def of(
        cls,
        statistic: StatisticName,
        entity: Column,
        window: float,
        time: Column,
        column: Column | None = None,
        recent: float = 0.0,
        prior: tuple[float, float] = (0.0, 0.0),
        level: str | None = None,
        table: str | None = None,
    ) -> "HistoryFeature":
        """Make a feature, and name it in plain words, after its related table or its entity."""
        words = STATISTICS[statistic].words.format(
            window=length_in_words(window, time).removeprefix("1 "),
            recent=length_in_words(recent, time).removeprefix("1 "),
            unit="days" if time.kind == "date" else f"units of {time.name}",
            column=column and column.name,
            having=f" with {column.name} = {level}" if column and level is not None else "",
        )
        name = f"{table or entity.name}: {words}"
        return cls(name, statistic, entity, window, column, recent, *prior, level)

    @property
    def reads(self) -> str:
        """What the statistic reads."""
        return STATISTICS[self.statistic].reads


class HistoryStatistic(NamedTuple):
    """One row of the table of statistics."""

    reads: Literal["times", "number", "category", "labels"]  # those of times may have a level
    words: str
    formula: Callable[[Window, HistoryFeature], PerRow]
    reads_own_cell: bool = False  # whether it compares the past with the row itself


def _pro_rata(total: PerRow, window: Window, feature: HistoryFeature) -> PerRow:
    if feature.origin is None:
        return total
    seen = window.past.now - feature.origin
    return total * (window.length / where((seen > 0) & (seen < window.length), seen, window.length))


def _changed(window: Window, _: HistoryFeature) -> PerRow:
    last = window.rows.last_time
    return where(last != last, np.nan, window.alike.last_time != last)


STATISTICS: dict[StatisticName, HistoryStatistic] = {
    "count": HistoryStatistic(
        "times",
        "rows{having} in the last {window}",
        lambda w, feature: _pro_rata(w.matching.size, w, feature),
    ),
    "recency": HistoryStatistic(
        "times",
        "{unit} since the last row{having}",
        lambda w, _: w.past.since(w.matching.last_time),
    ),
    "fraction": HistoryStatistic(
        "times",
        "share of rows{having} in the last {window}",
        lambda w, _: w.matching.size / w.rows.size,
    ),
    "sum": HistoryStatistic(
        "number",
        "total {column} in the last {window}",
        lambda w, feature: _pro_rata(w.numbers.sum(w.rows), w, feature),
    ),
    "mean": HistoryStatistic("number", "mean {column} in the last {window}", lambda w, _: w.mean()),
    "min": HistoryStatistic(
        "number",
        "lowest {column} in the last {window}",
        lambda w, _: w.numbers.extreme(w.rows, np.fmin),
    ),
    "max": HistoryStatistic(
        "number",
        "highest {column} in the last {window}",
        lambda w, _: w.numbers.extreme(w.rows, np.fmax),
    ),
    "last": HistoryStatistic("number", "latest {column}", lambda w, _: w.mean_at_end_of(w.valued)),
    "trend": HistoryStatistic(
        "number",
        "mean {column} in the last {recent} over its mean in the last {window}",
        lambda w, feature: w.lasting(feature.recent).mean() / w.mean(),
    ),
    "ratio": HistoryStatistic(
        "number",
        "{column} over its mean in the last {window}",
        lambda w, _: w.own / w.mean(),
        reads_own_cell=True,
    ),
    "deviation": HistoryStatistic(
        "number",
        "{column} minus its mean in the last {window}",
        lambda w, _: w.own - w.mean(),
        reads_own_cell=True,
    ),
    "change": HistoryStatistic(
        "number",
        "change in {column} since the last row",
        lambda w, _: w.own - w.mean_at_end_of(w.rows),
        reads_own_cell=True,
    ),
    "share": HistoryStatistic(
        "category",
        "share of rows with the same {column} in the last {window}",
        lambda w, _: w.alike.size / w.rows.size,
        reads_own_cell=True,
    ),
    "changed": HistoryStatistic(
        "category", "{column} differs from the last row", _changed, reads_own_cell=True
    ),
    "event_rate": HistoryStatistic(
        "labels",
        "event rate in the last {window} with known labels",
        lambda w, f: (w.events.size + f.prior_events) / (w.labelled.size + f.prior_rows),
    ),
    "event_recency": HistoryStatistic(
        "labels",
        "{unit} since the last known event",
        lambda w, _: w.past.since(w.events.last_time),
    ),
    "rows_since_event": HistoryStatistic(
        "labels",
        "labelled rows since the last known event",
        lambda w, _: w.labelled_after(w.events.last_time),
    ),
}


def values_of(features: Sequence[HistoryFeature], past: Past) -> Values:
    """Return an array of features by rows, or one row's features. An undefined value is NaN."""
    values = np.empty((len(features), *getattr(past.now, "shape", ())), np.float32)
    with np.errstate(all="ignore"):
        for index, feature in enumerate(features):
            window = Window(past, feature.window, feature.column, feature.level)
            try:
                values[index] = STATISTICS[feature.statistic].formula(window, feature)
            except ZeroDivisionError:  # of one row's plain numbers
                values[index] = np.nan
    values[np.isinf(values)] = np.nan
    return values
