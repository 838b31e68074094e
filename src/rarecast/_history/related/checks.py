"""What a related table was like in training, and the ways in which a later one can fall short."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from rarecast._core.arrays import Floats
from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._core.runner import Runner
from rarecast._core.time.duration import DAY, HOUR, Duration, length_in_words, time_in_words
from rarecast._core.time.span import TimeRange
from rarecast._findings.history import (
    FEW_KEYS_EMPTY,
    HOURS_LOST,
    KEYS_EMPTY,
    RELATED_CELLS_SKIPPED,
    RELATED_COPIES,
    RELATED_IN_OTHER_UNIT,
    RELATED_SHORT,
    RELATED_STARTS_LATE,
    RELATED_UNREADABLE,
)
from rarecast._history.needs import HOLIDAY, is_rescaled, max_pause, usual_sizes
from rarecast._history.partitions import feature_values
from rarecast._history.related.matching import NEARLY_ALL, are_far_fewer, are_many_more
from rarecast._history.related.outline import KEY, Outline, first_times, share_found
from rarecast._history.rows import TIME, HeldRows, has_level, key_of
from rarecast._history.spec import FeatureGroup, RecentMatches, RelatedSpec, UsualRows
from rarecast._history.statistics import HistoryFeature
from rarecast._tables.names import listed

_MANY, _FEW_SHARE = 20, 0.01  # the least count that shows a pattern; a share of rows or cells
_CHANCE_GAPS = 20  # rows that arrive at random hardly ever leave a gap of so many mean gaps
_LONGER, _FAR_LONGER = 1.5, 4  # times the longest wait or pause
_SPARSE = 0.1  # related rows for each row, below which a table may miss one period
_ENOUGH_PAST, _GAP_MEMORY = 0.9, 3  # a share of the past; a gap matters for so many of its lengths
_STRETCHES = 4  # in training's span
_THINNER, _RARER = 3, 10  # the factors by which a sample has fewer rows, and a lost value is rarer
_SEASONS, _NEARLY_EVERY, _FEWER = 12, 0.95, 0.6
_SHORT_WAIT = 1 / 8  # of training's span. A longer wait may only show that the table was young.
_MAX_UNCOVERED = 0.2  # the share of the training rows that may come before a table begins
_MORE_COPIES, _OTHER_UNIT = 0.2, 6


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
    wait = max(_LONGER * wait, _CHANCE_GAPS * mean_gap, pause / 2 if len(ours) < _MANY else 0.0)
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
        copied_share=_copied_share(spec, recent),
        shares={f.name: _least_share(f, outline.sample) for f in spec.features if f.column},
        sizes={c.name: usual_sizes(recent[key_of(c)]) for c in spec.columns if c.kind == "number"},
        recent=_usual_matches(rows, start, 0.5),
        active=_usual_activity(rows, start) if len(ours) >= _MANY else (0.0, 0.0, 0.0),
        keyless_share=rows.our_outline.keyless / rows.our_outline.rows,
        midnight_shares=(_midnight_share(rows.our_outline), _midnight_share(outline)),
        hourly_share=_hourly_share(outline),
    )


def _midnight_share(outline: Outline) -> float:
    return outline.midnights / max(outline.rows, 1)


def _hourly_share(outline: Outline) -> float:
    """Return the share of the rows at a whole hour, or at the end of a period that starts there."""
    past = outline.sample[TIME].to_numpy() % HOUR
    return float((np.minimum(past, HOUR - past) <= 1).sum() / max(len(past), 1))


def _longest_past(rows: RelatedRows) -> float:
    """Return how far back a key's rows go. Those of a hospital stay go back only days."""
    sample = rows.our_outline.sample
    firsts = first_times(rows.theirs, rows.spec.on, sample[KEY], rows.runner)
    ages = sample.join(firsts, on=KEY).select(pl.col(TIME) - pl.col("first")).to_series()
    return float(np.quantile(np.append(ages.filter(ages > 0), 0), 1 - _FEW_SHARE))


def _usual_activity(rows: RelatedRows, start: float) -> RecentMatches:
    """Return the matches within a wait that nearly every key keeps to, if that is a short one."""
    matches = _usual_matches(rows, start, _NEARLY_EVERY)
    return matches if matches[0] < _SHORT_WAIT * rows.span.length else (0.0, 0.0, 0.0)


def _usual_matches(rows: RelatedRows, start: float, quantile: float) -> RecentMatches:
    """Return how the earlier half of the training rows match, within a quantile of their waits."""
    sample = rows.waits.filter(pl.col(TIME).is_between(start, rows.span.last, closed="right"))
    sample = sample.filter(pl.col(TIME) <= pl.col(TIME).median())
    wait = float(np.quantile(waits, quantile)) if len(waits := sample["wait"].drop_nans()) else 0.0
    return rows.recent_matches(sample, wait)


def _unmatched_of_late(rows: RelatedRows, usual: RecentMatches, scale: float = 1) -> Iterator[str]:
    """Find a table whose rows keep coming, but no longer for our keys, as when ids are renamed."""
    wait, usual_share, usual_pace = usual
    sample = rows.latest_waits
    _, share, pace = rows.recent_matches(sample, wait)
    expected = usual_share * min(1, scale * pace / usual_pace) if usual_pace else 0.0
    if expected * sample[KEY].n_unique() >= 2 * _MANY and share < expected / _FAR_LONGER:
        yield (
            f"has a row in the last {length_in_words(wait, rows.time)} for the "
            f'"{rows.spec.on.name}" of only {share:.0%} of the latest rows, against '
            f"{usual_share:.0%} earlier: its keys may be empty of late, or written in another way"
        )


def _partly_loaded(rows: RelatedRows, usual: RecentMatches) -> Iterator[str]:
    """Find many keys whose rows have stopped, with the table's own pace, as in half an export."""
    (wait, usual_share, usual_pace), sample = usual, rows.latest_waits
    _, share, pace = rows.recent_matches(sample, wait)
    are_enough = usual_share * sample[KEY].n_unique() >= 2 * _MANY
    if are_enough and share < _FEWER * usual_share and pace < _FEWER * usual_pace:
        yield (
            f"has no row in the last {length_in_words(wait, rows.time)} for the "
            f'"{rows.spec.on.name}" of {1 - share:.0%} of the latest rows, against '
            f"{1 - usual_share:.0%} in training: it may be only partly loaded"
        )


def _mean_gap(outline: Outline, start: float, span: TimeRange) -> float:
    """Return the mean time between rows, in the later half of the training rows' span."""
    middle = min((start + span.last) / 2, outline.times[outline.times < span.last][-1])
    [rows] = np.diff(outline.rows_before(np.array([middle, span.last])))
    return float(span.last - middle) / max(int(rows), 1)


def _share(feature: HistoryFeature, rows: pl.DataFrame) -> float:
    """Return the share of the rows that have the feature's level, or else any value."""
    assert feature.column is not None
    if feature.level is None:
        return rows[key_of(feature.column)].count() / max(rows.height, 1)
    return int(has_level(rows, feature.column, feature.level).sum()) / max(rows.height, 1)


def _least_share(feature: HistoryFeature, sample: pl.DataFrame) -> float:
    """Return the least `_share` in any stretch of training. That of a seasonal level is about 0."""
    rows, length = sample.sort(TIME), -(-sample.height // _SEASONS) or 1
    return min((_share(feature, stretch) for stretch in rows.iter_slices(length)), default=0.0)


def _copied_share(spec: RelatedSpec, sample: pl.DataFrame) -> float:
    distinct = sample.select(KEY, TIME, *map(key_of, spec.columns)).n_unique()
    return 1 - distinct / sample.height if sample.height else 0.0


def training_findings(rows: RelatedRows, start: float) -> list[Finding]:
    """Refuse a table that starts late, has one long gap, ends early or changes its keys."""
    [before] = rows.our_outline.rows_before(np.array([start]))
    if (share := before / rows.our_outline.rows) > _MAX_UNCOVERED:
        first = time_in_words(start, rows.time)
        return [RELATED_STARTS_LATE(table=rows.spec.name, start=first, share=share)]
    causes = [*_long_gap(rows, start), *_unmatched_of_late(rows, _usual_matches(rows, start, 0.5))]
    return [RELATED_SHORT(table=rows.spec.name, cause=cause) for cause in causes[:1]]


def _long_gap(rows: RelatedRows, start: float) -> list[str]:
    span, times = rows.span, rows.outline.times
    times = np.append(times[(times >= start) & (times < span.last)], span.last)
    gaps = np.diff(times)
    if len(gaps) < _MANY // 4:
        return []
    first, last = times[gaps.argmax() :][:2]
    [inside] = np.diff(rows.our_outline.rows_before(np.nextafter([first, last], np.inf)))
    usual = max(np.sort(gaps)[-2], DAY if rows.time.kind == "date" else 0.0)
    if gaps.max() < _FAR_LONGER * usual or inside < max(_MANY, _FEW_SHARE * rows.our_outline.rows):
        return []
    return [_gap_in_words(first, last, rows.time)]


def _gap_in_words(first: float, last: float, time: Column) -> str:
    length = length_in_words(last - first, time)
    return f"has no row in the {length} after {time_in_words(first, time)}"


class Uncovered(NamedTuple):
    """A range of times, without its ends, whose rows a table lacks the past of."""

    after: float
    before: float
    cause: str  # completes the sentence "The related table ..."


def uncovered(
    spec: RelatedSpec, outline: Outline, time: Column, scale: float = 1
) -> list[Uncovered]:
    """Return the ranges. ``scale`` is how many times fewer keys the table was picked out for."""
    usual, times = spec.usual, outline.times
    assert usual is not None
    if not len(times):
        return [Uncovered(-np.inf, np.inf, "has no rows")]
    wait, pause, past = scale * usual.max_wait, scale * usual.max_pause, usual.min_past
    last = time_in_words(times[-1], time)
    ranges = [Uncovered(times[-1] + wait, np.inf, f"is stale: its last row is from {last}")]
    if times[0] > usual.start + pause:
        cause = (
            f"starts at {time_in_words(times[0], time)}, and the model looks back "
            f"{length_in_words(past, time)} from each row"
        )
        ranges.append(Uncovered(-np.inf, times[0] + _ENOUGH_PAST * past - pause, cause))
    for gap in np.flatnonzero(np.diff(times) > pause):
        first, end = times[gap : gap + 2]
        if end > usual.start + pause:  # or else only stray times come before the gap
            until = end + min(_GAP_MEMORY * (end - first), _ENOUGH_PAST * past)
            ranges.append(Uncovered(first + wait, until, _gap_in_words(first, end, time)))
    return ranges


def scoring_findings(rows: RelatedRows) -> tuple[list[Uncovered], list[Finding]]:
    """Return the ranges that the table does not cover, and the findings on the rows to score."""
    spec, span, outline, usual = rows.spec, rows.span, rows.outline, rows.spec.usual
    assert usual is not None
    keys, scale = outline.key_count, 1.0
    if 2 * keys < usual.keys and (
        not keys or share_found(outline.keys[KEY], rows.ours, spec.on, rows.runner) == 1
    ):
        scale = usual.keys / max(keys, 1)
    # The rows of a few keys may have begun, or paused, at any time.
    ranges = uncovered(spec, outline, rows.time, scale) if scale == 1 or keys >= _MANY else []
    times = rows.our_outline.times[span.holds(rows.our_outline.times)]
    causes = [r.cause for r in ranges if ((r.after < times) & (times < r.before)).any()]
    causes += [*_outages(rows), *_thinned(rows, times)] if scale == 1 and len(times) else ()
    share, examined = rows.known_share(span.first)
    if are_far_fewer(share, usual.known_share, examined):
        causes.append(
            f'has an earlier row for the "{spec.on.name}" of {share:.0%} of the rows to score, '
            f"against {usual.known_share:.0%} in training: the keys may be written in another way"
        )
    causes += _unmatched_of_late(rows, usual.recent, scale)
    causes += _partly_loaded(rows, usual.active) if scale == 1 else ()
    short = [RELATED_SHORT(table=spec.name, cause=cause) for cause in causes[:1]]
    of_table = short or content_findings(spec, outline, is_whole=scale == 1)
    return ranges, [*_row_findings(spec, usual, rows.our_outline), *of_table]


def _row_findings(spec: RelatedSpec, usual: UsualRows, ours: Outline) -> list[Finding]:
    """Find rows to score that have lost their key, or their time of day."""
    findings, names = [], {"table": spec.name, "on": spec.on.name}
    if are_many_more(ours.keyless, ours.rows, usual.keyless_share):
        share = ours.keyless / ours.rows
        findings.append(KEYS_EMPTY(**names, share=share, usual=usual.keyless_share))
    elif ours.keyless and usual.keyless_share <= 1 - NEARLY_ALL:
        findings.append(FEW_KEYS_EMPTY(**names, count=ours.keyless))
    if _has_lost_hours(ours, usual.midnight_shares[0]):
        findings.append(HOURS_LOST(table=spec.name, is_theirs=False))
    return findings


def _has_lost_hours(outline: Outline, usual: float) -> bool:
    return outline.midnights >= _MANY and _midnight_share(outline) > usual + 0.5


def _outages(rows: RelatedRows) -> Iterator[str]:
    """Find a gap no longer than a holiday, during which the rows to score kept coming."""
    usual, times = rows.spec.usual, rows.outline.times
    assert usual is not None
    if rows.time.kind != "date" or usual.max_pause > HOLIDAY:
        return
    if _has_lost_hours(rows.outline, usual.midnight_shares[1]):  # that is then the cause
        return
    for gap in np.flatnonzero(np.diff(times) > max(2 * usual.max_wait, HOLIDAY / 8)):
        first, end = times[gap : gap + 2]
        if np.ptp(rows.our_outline.rows_before(np.array([first + usual.max_wait, end]))) >= _MANY:
            yield _gap_in_words(first, end, rows.time)


def _thinned(rows: RelatedRows, times: Floats) -> Iterator[str]:
    usual, outline = rows.spec.usual, rows.outline
    assert usual is not None
    ends = times[times - usual.stretch >= usual.start]
    counts = outline.rows_before(ends) - outline.rows_before(ends - usual.stretch)
    if len(ends) and usual.min_rows > _THINNER * max(counts.min(), _MANY):
        yield (
            f"looks like a sample: it has {counts.min():,} rows in the "
            f"{length_in_words(usual.stretch, rows.time)} before "
            f"{time_in_words(ends[counts.argmin()], rows.time)}, where training always had "
            f"{usual.min_rows:,} or more"
        )


def content_findings(spec: RelatedSpec, outline: Outline, *, is_whole: bool) -> list[Finding]:
    """Compare the cells with those of training. A few keys' rows may have any values."""
    usual, sample, findings = spec.usual, outline.sample, unreadable_findings(spec, outline)
    assert usual is not None
    is_cut = sample.height >= _MANY and _hourly_share(outline) > usual.hourly_share + 0.5
    if _has_lost_hours(outline, usual.midnight_shares[1]) or (is_cut and spec.time.kind == "date"):
        findings.append(HOURS_LOST(table=spec.name, is_theirs=True))
    if not is_whole:
        return findings
    lost = [
        feature.column.name
        for feature in spec.features
        if feature.column
        and (share := usual.shares[feature.name]) * sample.height >= 2 * _MANY
        and _share(feature, sample) < share / _RARER
    ]
    if lost:
        cause = f"has hardly any of the values that training had in {listed(dict.fromkeys(lost))}"
        findings.append(RELATED_SHORT(table=spec.name, cause=cause))
    rescaled = [
        column.name
        for column in spec.columns
        if column.name in usual.sizes
        and is_rescaled(usual_sizes(sample[key_of(column)]), usual.sizes[column.name], _OTHER_UNIT)
    ]
    if rescaled:
        findings.append(RELATED_IN_OTHER_UNIT(table=spec.name, names=listed(rescaled)))
    copied = _copied_share(spec, sample)
    if sample.height >= 5 * _MANY and 1 - copied < (1 - _MORE_COPIES) * (1 - usual.copied_share):
        findings.append(RELATED_COPIES(table=spec.name, share=copied, usual=usual.copied_share))
    return findings


def unreadable_findings(spec: RelatedSpec, outline: Outline) -> list[Finding]:
    """Count the rows with no time, and the cells that cannot be read. Refuse more than a few."""
    if not (counts := +outline.unreadable):
        return []
    cells = ", ".join(f'"{name}" in {count:,}' for name, count in counts.items())
    is_many = max(counts.values()) > _FEW_SHARE * outline.rows
    entry = RELATED_UNREADABLE if is_many else RELATED_CELLS_SKIPPED
    return [entry(table=spec.name, rows=outline.rows, cells=cells)]
