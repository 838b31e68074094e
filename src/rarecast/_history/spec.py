"""What a model stores of history: how to compute each feature, and no rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isnan
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from msgspec import Struct

from rarecast._core.column import Column, LabelColumns
from rarecast._core.time.duration import DAY, Duration
from rarecast._history.live.growing import GrowingRows
from rarecast._history.rows import ARRIVAL, EVENT, TIME, key_of, missing_in
from rarecast._history.statistics import STATISTICS, HistoryFeature, Values, values_of
from rarecast._history.windows import EarlierRows, Past, SortedRows


@dataclass(frozen=True)
class FeatureGroup:
    """The features that look back on one table by one key, and so share one sort of its rows."""

    features: Sequence[HistoryFeature]
    time: Column
    delay: Duration

    @cached_property
    def key(self) -> Column:
        """The column of the rows to score that says whose past they see."""
        return self.features[0].entity

    @property
    def own_columns(self) -> list[str]:
        """What the features read of the row itself, named as in `RowReader`'s frames."""
        compared = (f.column for f in self.features if STATISTICS[f.statistic].reads_own_cell)
        return [TIME, *map(key_of, dict.fromkeys(filter(None, [self.key, *compared])))]

    @property
    def past_columns(self) -> list[str]:
        """What the features may read of the earlier rows."""
        columns = dict.fromkeys(filter(None, [self.key, *(f.column for f in self.features)]))
        return [TIME, EVENT, ARRIVAL, *map(key_of, columns)]

    def sorted(self, rows: pl.DataFrame) -> SortedRows:
        """Prepare the earlier rows, for any number of calls."""
        read = pl.selectors.by_name(self.past_columns, require_all=False)
        return SortedRows(rows.select(read), self.key)

    def of_row(self, past: GrowingRows, row: Mapping[str, Any]) -> Values:
        """Return the features of one row that `as_read` made."""
        key = key_of(self.key)
        if isnan(row[TIME]) or not row[key]:
            return np.full(len(self.features), np.nan, np.float32)
        return self._values(past.of_key(key, row[key]), row)

    def of_rows(self, past: SortedRows, rows: pl.DataFrame) -> Values:
        """Return an array of features by rows."""
        values = np.full((len(self.features), rows.height), np.nan, np.float32)
        # Binary searches are several times as fast when their keys are in order.
        rows = rows.select(self.own_columns).with_row_index().drop_nulls([past.key, TIME])
        rows = rows.sort(past.key, TIME)
        cells = {
            column.name: column.fill_null(missing_in(column.name)).to_numpy() for column in rows
        }
        values[:, cells["index"]] = self._values(past, cells)
        return values

    def _values(self, past: EarlierRows, cells: Mapping[str, Any]) -> Values:
        unit = DAY if self.time.kind == "date" else 1.0
        return values_of(self.features, Past(past, cells, self.delay, unit))


# A wait; the share of some rows whose key has a related row within it; and the mean number of all
# the related rows within it.
RecentMatches = tuple[float, float, float]


class UsualRows(Struct, frozen=True):
    """A description of a related table in training, which later ones are compared with."""

    start: float  # its first time
    min_past: float  # a table that reaches back less far starts too late
    max_wait: float  # a row that comes longer after the table's last has a stale past
    max_pause: float  # a longer time with no row is a gap
    stretch: float  # a length of time,
    min_rows: int  # and the fewest rows in one such stretch
    keys: int  # about how many distinct keys it had
    known_share: float  # the share of the latest training rows whose key had an earlier row
    copied_share: float  # the share of its rows that repeat another
    shares: dict[str, float]  # by feature: the least share of its rows with the value or level
    sizes: dict[str, tuple[float, float]]  # by column: the `usual_sizes` of its numbers
    recent: RecentMatches  # within the median wait
    active: RecentMatches  # within a wait that nearly every key kept to; zeros if that was long
    keyless_share: float  # of the training rows
    midnight_shares: tuple[float, float]  # of the training rows, and of its own
    hourly_share: float  # of its rows, whose time is a whole hour
    own_keyless_share: float = 1.0  # of its rows
    last_stretch: tuple[float, int] = (0.0, 0)  # the end of training, and its rows in that stretch


class RelatedSpec(Struct, frozen=True):
    """A related table that has a time, and the features that a model takes from it."""

    name: str
    on: Column  # the key in the rows to score
    key: Column  # the key in the related table
    time: Column
    periods: tuple[str, ...] = ()  # such as "1d": a row dated by one counts from its end
    features: tuple[HistoryFeature, ...] = ()
    codes: dict[str, tuple[float, ...]] = {}  # by column: the numbers that count as missing
    usual: UsualRows | None = None  # None if there are no features

    @property
    def is_daily(self) -> bool:
        """Whether both tables had only days in training, so that a row sees none of its own day."""
        return self.usual is not None and min(self.usual.midnight_shares) == 1

    @property
    def columns(self) -> list[Column]:
        """The columns that the features read, besides the key and the time."""
        return list(dict.fromkeys(feature.column for feature in self.features if feature.column))


class LookBack(NamedTuple):
    """The stretch of time that some features see: a window, which ends a delay before the row."""

    window: float
    delay: Duration


class HistorySpec(Struct, frozen=True):
    """The features that a model takes from history, and how much history they need."""

    time: Column
    target: Column
    label_delay: str | float | None  # a `Duration`'s value; None where labels are not used
    features: tuple[HistoryFeature, ...] = ()  # of the entities' own earlier rows
    min_past: float = 0.0  # a history that reaches back less far is short
    max_pause: float = 0.0  # a longer time with no row is a gap
    # The next fields describe the training rows, which a history is compared with.
    start: float | None = None  # the first time
    rows: int = 0
    min_rows: int = 0  # the fewest rows in any stretch as long as `min_past`
    entity_counts: tuple[int, ...] = ()  # the distinct values of each of `entities`
    labelled_share: float = 0.25  # the default is so low that few sound histories have less
    event_rate: float = 1.0
    repeats_rows: bool = True  # whether the rows could be taken for the rows of overlapping exports
    sizes: tuple[tuple[float, float], ...] = ()  # the `usual_sizes` of each of `numbers`
    codes: dict[str, tuple[float, ...]] = {}  # by column: the numbers that count as missing
    max_quiet: int | None = None  # the most consecutive labels with no event
    known_shares: tuple[float, ...] = ()  # the `known_share` of each entity, late in training
    copied_events: float = 1.0  # the `copied_share` of the events
    # The shares of `blanks` in each of `sources`.
    blank_shares: tuple[tuple[float, float], ...] = ()
    labels: LabelColumns = LabelColumns()  # with their times, an event counts from its report
    related: tuple[RelatedSpec, ...] = ()  # their features follow those of the entities
    of_earlier_rows: tuple[Column, ...] = ()  # the columns that the rows to score need not have
    deepest_lull: float = 0.0  # the least share of the rows before and after it that a lull kept

    @property
    def all_features(self) -> list[HistoryFeature]:
        """The features of the entities, and then those of the related tables."""
        return [*self.features, *(feature for table in self.related for feature in table.features)]

    @property
    def groups(self) -> list[FeatureGroup]:
        """The features of each entity."""
        return [self.group([f for f in self.features if f.entity == e]) for e in self.entities]

    def group(self, features: Sequence[HistoryFeature]) -> FeatureGroup:
        """Return some features of one table and one key, ready to be computed."""
        return FeatureGroup(features, self.time, self.delay)

    @property
    def kept_tables(self) -> list[RelatedSpec]:
        """The related tables that have a feature."""
        return [table for table in self.related if table.features]

    @property
    def keys(self) -> list[Column]:
        """The columns by which the rows to score find their rows in those tables."""
        return list(dict.fromkeys(table.on for table in self.kept_tables))

    @property
    def knows_labels(self) -> bool:
        """Whether it is known when a label may be used, so that features can be made of labels."""
        return self.label_delay is not None or self.labels.time is not None

    @property
    def label_columns(self) -> list[Column]:
        """The columns that the features read labels from, if any do."""
        return [self.target, *self.labels.columns] if self.uses_labels else []

    @property
    def entities(self) -> list[Column]:
        """The entities that have a feature."""
        return list(dict.fromkeys(feature.entity for feature in self.features))

    @property
    def sources(self) -> list[Column]:
        """The columns that the features are computed from, besides the time and the target."""
        columns = (feature.column for feature in self.features if feature.column)
        return list(dict.fromkeys([*self.entities, *columns]))

    @property
    def own_sources(self) -> list[Column]:
        """The sources that the rows to score must have."""
        return [column for column in self.sources if column not in self.of_earlier_rows]

    @property
    def numbers(self) -> list[Column]:
        """The sources that hold numbers."""
        return [column for column in self.sources if column.kind == "number"]

    @property
    def features_in_days(self) -> list[str]:
        """The names of the features that are a length of time, in days."""
        lengths = (f.name for f in self.all_features if f.statistic.endswith("recency"))
        return list(lengths) if self.time.kind == "date" else []

    @property
    def uses_labels(self) -> bool:
        """Whether any feature is computed from earlier labels."""
        return any(feature.reads == "labels" for feature in self.features)

    @property
    def delay(self) -> Duration:
        """How long a label takes to be known."""
        return Duration(self.label_delay or 0.0)

    @property
    def label_windows(self) -> list[float]:
        """The windows of the features that use labels, shortest first."""
        return sorted({f.window for f in self.features if f.reads == "labels"})

    @property
    def look_backs(self) -> list[LookBack]:
        """The longest window of the features that use no labels, and of the features that do."""
        plain = [feature.window for feature in self.features if feature.reads != "labels"]
        kinds = (plain, Duration(0.0)), (self.label_windows, self.delay)
        return [LookBack(max(windows), delay) for windows, delay in kinds if windows]
