"""The structs that model format 2 adds to format 1, under the same rules."""

from typing import Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from rarecast._storage import format_1
from rarecast._storage.format_1 import Column


class HistoryFeature(Struct, frozen=True):
    name: str
    statistic: Literal[
        "count", "recency", "sum", "mean", "ratio", "deviation", "trend", "change", "share",
        "changed", "event_rate", "event_recency", "rows_since_event",
    ]  # fmt: skip
    entity: Column
    window: float
    column: Column | None = None
    recent: float = 0.0
    prior_events: float = 0.0
    prior_rows: float = 0.0


class HistorySpec(Struct, frozen=True):
    time: Column
    target: Column
    label_delay: str | float | None
    features: tuple[HistoryFeature, ...] = ()
    zoned: bool | None = None
    min_past: float = 0.0
    max_pause: float = 0.0


class TextScorer(Struct, frozen=True):
    weights: NDArray[np.float32]
    intercept: float


class Input(format_1.Input, frozen=True):
    scorer: TextScorer | None = None
    optional: bool = False


class Schema(format_1.Schema, frozen=True):
    inputs: tuple[Input, ...]


class Derived(format_1.Derived, frozen=True):
    operation: Literal[  # type: ignore[assignment]
        "lookup", "deviation", "difference", "ratio", "log_ratio",
        "weekday", "day_of_year", "hour", "day", "cross", "sum", "product",
    ]  # fmt: skip


class Decision(format_1.Decision, frozen=True):
    time: Column | None = None


class FrozenModel(format_1.FrozenModel, frozen=True):
    schema: Schema
    derived: tuple[Derived, ...]
    decision: Decision
    history: HistorySpec | None = None


class Trained(format_1.Trained, frozen=True):
    model: FrozenModel
