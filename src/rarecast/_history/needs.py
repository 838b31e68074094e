"""How much history the chosen features need, measured on the training rows."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._core.arrays import Floats
from rarecast._core.duration import DAY
from rarecast._core.time_range import TimeRange
from rarecast._history.rows import EVENT, TIME, key_of
from rarecast._history.spec import HistoryFeature, HistorySpec

_HOLIDAY = 2 * DAY
_STRETCHES = 1000  # in which the rows are counted


def with_features(
    spec: HistorySpec, features: Sequence[HistoryFeature], rows: pl.DataFrame
) -> HistorySpec:
    """Return the spec of the chosen features, with what a history will be compared with."""
    if not features:
        return spec
    spec = structs.replace(spec, features=tuple(features))
    rows = rows.select(TIME, EVENT, *map(key_of, spec.entities)).drop_nulls(TIME)
    span = TimeRange.of(rows[TIME].to_numpy(), spec.time)
    rows = rows.filter(pl.col(TIME).is_between(span.first, span.last))
    times, labels = np.sort(rows[TIME].to_numpy()), rows[EVENT]
    longest = max(window + delay.length for window, delay in spec.look_backs)
    # The model has learnt from many rows with as little past as half the table.
    min_past = min(longest, span.length / 2)
    ends = times[times.searchsorted(times[0] + min_past) :: len(times) // _STRETCHES + 1]
    return structs.replace(
        spec,
        min_past=min_past,
        max_pause=_max_pause(spec, times),
        start=float(times[0]),
        rows=len(times),
        min_rows=int((times.searchsorted(ends) - times.searchsorted(ends - min_past)).min()),
        entity_counts=tuple(rows[key_of(each)].drop_nulls().n_unique() for each in spec.entities),
        labelled_share=labels.count() / len(times),
        event_rate=int(labels.sum()) / max(labels.count(), 1),
    )


def _max_pause(spec: HistorySpec, times: Floats) -> float:
    """Return the longest ordinary time with no row: as in training, or too short to matter."""
    windows, seen = [feature.window for feature in spec.features], float(np.diff(times).max())
    slack = _HOLIDAY if spec.time.kind == "date" else max(windows) / 30
    has_weekends = spec.time.kind == "date" and 1.5 * DAY < seen < 5 * DAY
    negligible = min(max(min(windows) / 4, slack), max(windows) / 10)
    return max(1.5 * seen, seen + _HOLIDAY * has_weekends, negligible)
