"""What a model stores of history: how to compute each feature, and no rows."""

from typing import Literal, NamedTuple

from msgspec import Struct

from rarecast._core.column import Column, LabelColumns
from rarecast._core.time.duration import Duration, length_in_words

# Each statistic in plain words. docs/reference/model-format.md defines them.
STATISTICS = {
    "count": "rows in the last {window}",
    "recency": "{unit} since the last row",
    "sum": "total {column} in the last {window}",
    "mean": "mean {column} in the last {window}",
    "ratio": "{column} over its mean in the last {window}",
    "deviation": "{column} minus its mean in the last {window}",
    "trend": "mean {column} in the last {recent} over its mean in the last {window}",
    "change": "change in {column} since the last row",
    "share": "share of rows with the same {column} in the last {window}",
    "changed": "{column} differs from the last row",
    "event_rate": "event rate in the last {window} with known labels",
    "event_recency": "{unit} since the last known event",
    "rows_since_event": "labelled rows since the last known event",
}
HistoryStatistic = Literal[
    "count", "recency", "sum", "mean", "ratio", "deviation", "trend", "change", "share",
    "changed", "event_rate", "event_recency", "rows_since_event",
]  # fmt: skip
OF_NUMBERS = ("sum", "mean", "ratio", "deviation", "trend", "change")
OF_CATEGORIES = ("share", "changed")
OF_LABELS = ("event_rate", "event_recency", "rows_since_event")


class HistoryFeature(Struct, frozen=True):
    """A statistic of one entity's rows in a window of time that ends before the row."""

    name: str  # the name of the model's input that it fills
    statistic: HistoryStatistic
    entity: Column
    window: float  # in the unit of times; nothing earlier is seen
    column: Column | None = None
    recent: float = 0.0  # a shorter window, which a trend compares with the whole
    # Added to an event rate's counts, so that a few rows cannot give a rate of 0 or 1.
    prior_events: float = 0.0
    prior_rows: float = 0.0

    @classmethod
    def of(
        cls,
        statistic: HistoryStatistic,
        entity: Column,
        window: float,
        time: Column,
        column: Column | None = None,
        recent: float = 0.0,
        prior: tuple[float, float] = (0.0, 0.0),
    ) -> "HistoryFeature":
        """Make a feature, and name it in plain words."""
        words = STATISTICS[statistic].format(
            window=length_in_words(window, time).removeprefix("1 "),
            recent=length_in_words(recent, time).removeprefix("1 "),
            unit="days" if time.kind == "date" else f"units of {time.name}",
            column=column and column.name,
        )
        return cls(f"{entity.name}: {words}", statistic, entity, window, column, recent, *prior)


class LookBack(NamedTuple):
    """The stretch of time that some features see: a window, which ends a delay before the row."""

    window: float
    delay: Duration


class HistorySpec(Struct, frozen=True):
    """The features that a model takes from history, and how much history they need."""

    time: Column
    target: Column
    label_delay: str | float | None  # a `Duration`'s value; None where labels are not used
    features: tuple[HistoryFeature, ...] = ()
    min_past: float = 0.0  # a history that reaches back less far is short
    max_pause: float = 0.0  # a longer time with no row is a gap
    # The remaining fields describe the training rows, which a history is compared with.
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
    def numbers(self) -> list[Column]:
        """The sources that hold numbers."""
        return [column for column in self.sources if column.kind == "number"]

    @property
    def features_in_days(self) -> list[str]:
        """The names of the features that are a length of time, in days."""
        lengths = (f.name for f in self.features if f.statistic in ("recency", "event_recency"))
        return list(lengths) if self.time.kind == "date" else []

    @property
    def uses_labels(self) -> bool:
        """Whether any feature is computed from earlier labels."""
        return any(feature.statistic in OF_LABELS for feature in self.features)

    @property
    def delay(self) -> Duration:
        """How long a label takes to be known."""
        return Duration(self.label_delay or 0.0)

    @property
    def label_windows(self) -> list[float]:
        """The windows of the features that use labels, shortest first."""
        return sorted({f.window for f in self.features if f.statistic in OF_LABELS})

    @property
    def look_backs(self) -> list[LookBack]:
        """The longest window of the features that use no labels, and of the features that do."""
        plain = [feature.window for feature in self.features if feature.statistic not in OF_LABELS]
        kinds = (plain, Duration(0.0)), (self.label_windows, self.delay)
        return [LookBack(max(windows), delay) for windows, delay in kinds if windows]
