"""What a related table was like in training, and the measures that describe any such table."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from rarecast._core.column import Column
from rarecast._core.runner import Runner
from rarecast._core.time.duration import HOUR, Duration
from rarecast._core.time.span import TimeRange
from rarecast._history.needs import max_pause, usual_sizes
from rarecast._history.partitions import feature_values
from rarecast._history.related.outline import KEY, Outline, first_times
from rarecast._history.rows import TIME, HeldRows, has_level, key_of
from rarecast._history.spec import FeatureGroup, RecentMatches, RelatedSpec, UsualRows
from rarecast._history.statistics import HistoryFeature

MANY, FEW_SHARE = 20, 0.01  # the least count that shows a pattern; a share of rows or cells
_CHANCE_GAPS = 20  # rows that arrive at random hardly ever leave a gap of so many mean gaps
_LONGER = 1.5  # times the longest wait or pause
_SPARSE = 0.1  # related rows for each row, below which a table may miss one period
_STRETCHES, _SEASONS = 4, 12  # in training's span
_NEARLY_EVERY = 0.95
_SHORT_WAIT = 1 / 8  # of training's span. A longer wait may only show that the table was young.


@dataclass(frozen=True)
class RelatedRows:
    """The rows that look back and a related table's rows, each with its outline."""

    spec: RelatedSpec
    time: Column
    span: TimeRange  # of the rows that look back
    ours: HeldRows
    our_outline: Outline
    theirs: HeldRows
    outline: Outline
    runner: Runner

    @cached_property
    def waits(self) -> pl.DataFrame:
        """A sample of our rows, each with the `wait` since its key's last row, or NaN."""
        sample, on = self.our_outline.sample, self.spec.on
        # A number as its time keeps the wait in the unit of times.
        time = Column(self.time.name, "number")
        recency = HistoryFeature("wait", "recency", on, np.finfo(np.float64).max)
        wanted = HeldRows.of(sample.select(TIME, pl.col(KEY).alias(key_of(on))))
        group = FeatureGroup([recency], time, Duration(0.0))
        [held] = feature_values(group, wanted, self.theirs, self.runner)
        return sample.select(KEY, TIME, wait=held.value[0])

    @property
    def latest_waits(self) -> pl.DataFrame:
        """The latest quarter of `waits`."""
        sample = self.waits.filter(pl.col(TIME).is_between(self.span.first, self.span.last))
        return sample.filter(pl.col(TIME) >= pl.col(TIME).quantile(0.75, "lower"))

    def known_share(self, since: float) -> tuple[float, int]:
        """Return the share of our rows whose key has an earlier row, and the keys examined."""
        rows = self.waits.filter(pl.col(TIME) >= since)
        return len(rows["wait"].drop_nans()) / max(rows.height, 1), rows[KEY].n_unique()

    def recent_matches(self, rows: pl.DataFrame, wait: float) -> RecentMatches:
        """Summarise some of `waits`."""
        times, count = rows[TIME].to_numpy(), max(rows.height, 1)
        pace = (self.outline.rows_before(times) - self.outline.rows_before(times - wait)).sum()
        return wait, float((rows["wait"].to_numpy() <= wait).sum() / count), float(pace / count)


def usual_rows(rows: RelatedRows, start: float) -> UsualRows:
    """Describe a table in training, given its first time that is no stray."""
    spec, span, outline = rows.spec, rows.span, rows.outline
    windows = [feature.window for feature in spec.features]
    times = outline.times[(outline.times >= start) & (outline.times < span.last)]
    ours = rows.our_outline.times
    ours = ours[span.holds(ours) & (ours > start)]
    seen = np.diff(times[times >= span.first - max(windows)])
    pause, mean_gap = float(seen.max(initial=0)), _mean_gap(outline, max(start, span.first), span)
    if span.length < _SPARSE * rows.our_outline.rows * mean_gap:
        pause *= _LONGER
    wait = float((ours - times[times.searchsorted(ours) - 1])[len(ours) // 2 :].max())
    # A few distinct times show little of how long a row may have to wait.
    wait = max(_LONGER * wait, _CHANCE_GAPS * mean_gap, pause / 2 if len(ours) < MANY else 0.0)
    stretch = min(max(windows), max((span.last - start) / _STRETCHES, 2 * pause))
    ends = np.append(ours[ours - stretch >= start], span.last)
    recent = outline.sample.filter(pl.col(TIME) >= span.last - stretch)
    return UsualRows(
        start,
        min_past=min(max(windows), span.last - start, _longest_past(rows)),
        max_wait=wait,
        max_pause=max(wait, max_pause(windows, pause, rows.time)),
        stretch=stretch,
        min_rows=int((outline.rows_before(ends) - outline.rows_before(ends - stretch)).min()),
        keys=outline.key_count,
        known_share=rows.known_share(float(np.quantile(ours, 0.75, method="lower")))[0],
        copied_share=copied_share(spec, recent),
        shares={f.name: _least_share(f, outline.sample) for f in spec.features if f.column},
        sizes={c.name: usual_sizes(recent[key_of(c)]) for c in spec.columns if c.kind == "number"},
        recent=usual_matches(rows, start, 0.5),
        active=_usual_activity(rows, start) if len(ours) >= MANY else (0.0, 0.0, 0.0),
        keyless_share=rows.our_outline.keyless / rows.our_outline.rows,
        midnight_shares=(midnight_share(rows.our_outline), midnight_share(outline)),
        hourly_share=hourly_share(outline),
        own_keyless_share=outline.keyless / outline.rows,
        last_stretch=(span.last, rows_in_stretch(outline, span.last, stretch)),
    )


def rows_in_stretch(outline: Outline, end: float, length: float) -> int:
    """Count the rows in a length of time before its end."""
    return int(np.ptp(outline.rows_before(np.array([end - length, end]))))


def midnight_share(outline: Outline) -> float:
    return outline.midnights / max(outline.rows, 1)


def hourly_share(outline: Outline) -> float:
    """Return the share of the rows at a whole hour, or at the end of a period that starts there."""
    past = outline.sample[TIME].to_numpy() % HOUR
    return float((np.minimum(past, HOUR - past) <= 1).sum() / max(len(past), 1))


def _longest_past(rows: RelatedRows) -> float:
    """Return how far back a key's rows go. Those of a hospital stay go back only days."""
    sample = rows.our_outline.sample
    firsts = first_times(rows.theirs, rows.spec.on, sample[KEY], rows.runner)
    ages = sample.join(firsts, on=KEY).select(pl.col(TIME) - pl.col("first")).to_series()
    return float(np.quantile(np.append(ages.filter(ages > 0), 0), 1 - FEW_SHARE))


def _usual_activity(rows: RelatedRows, start: float) -> RecentMatches:
    """Return the matches within a wait that nearly every key keeps to, if that is a short one."""
    matches = usual_matches(rows, start, _NEARLY_EVERY)
    return matches if matches[0] < _SHORT_WAIT * rows.span.length else (0.0, 0.0, 0.0)


def usual_matches(rows: RelatedRows, start: float, quantile: float) -> RecentMatches:
    """Return how the earlier half of the training rows match, within a quantile of their waits."""
    sample = rows.waits.filter(pl.col(TIME).is_between(start, rows.span.last, closed="right"))
    sample = sample.filter(pl.col(TIME) <= pl.col(TIME).median())
    wait = float(np.quantile(waits, quantile)) if len(waits := sample["wait"].drop_nans()) else 0.0
    return rows.recent_matches(sample, wait)


def _mean_gap(outline: Outline, start: float, span: TimeRange) -> float:
    """Return the mean time between rows, in the later half of the training rows' span."""
    middle = min((start + span.last) / 2, outline.times[outline.times < span.last][-1])
    [rows] = np.diff(outline.rows_before(np.array([middle, span.last])))
    return float(span.last - middle) / max(int(rows), 1)


def value_share(feature: HistoryFeature, rows: pl.DataFrame) -> float:
    """Return the share of the rows that have the feature's level, or else any value."""
    assert feature.column is not None
    if feature.level is None:
        return rows[key_of(feature.column)].count() / max(rows.height, 1)
    return int(has_level(rows, feature.column, feature.level).sum()) / max(rows.height, 1)


def _least_share(feature: HistoryFeature, sample: pl.DataFrame) -> float:
    """Return the least `value_share` in any stretch of training: about 0 for a seasonal level."""
    rows, length = sample.sort(TIME), -(-sample.height // _SEASONS) or 1
    return min((value_share(feature, stretch) for stretch in rows.iter_slices(length)), default=0.0)


def copied_share(spec: RelatedSpec, sample: pl.DataFrame) -> float:
    distinct = sample.select(KEY, TIME, *map(key_of, spec.columns)).n_unique()
    return 1 - distinct / sample.height if sample.height else 0.0
