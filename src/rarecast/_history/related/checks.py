"""What a related table was like in training, and the ways in which a later one can fall short."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from rarecast._core.arrays import Floats
from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._core.names.identifiers import identifier_key
from rarecast._core.runner import Runner
from rarecast._core.time.duration import DAY, length_in_words, time_in_words
from rarecast._core.time.span import TimeRange
from rarecast._findings.history import (
    RELATED_CELLS_SKIPPED,
    RELATED_COPIES,
    RELATED_IN_OTHER_UNIT,
    RELATED_SHORT,
    RELATED_UNREADABLE,
)
from rarecast._history.needs import is_rescaled, max_pause, usual_sizes
from rarecast._history.related.matching import are_far_fewer
from rarecast._history.related.outline import KEY, Outline, common_levels, first_times, share_found
from rarecast._history.rows import TIME, HeldRows, key_of
from rarecast._history.spec import RelatedSpec, UsualRows
from rarecast._history.statistics import HistoryFeature
from rarecast._tables.names import listed

_MANY, _FEW_SHARE = 20, 0.01  # the least count that shows a pattern; a share of rows or cells
_CHANCE_GAPS = 20  # rows that arrive at random hardly ever leave a gap of so many mean gaps
_LONGER, _FAR_LONGER = 1.5, 4  # times the longest wait or pause
_SPARSE = 0.1  # related rows for each row, below which a table may miss one period
_ENOUGH_PAST, _GAP_MEMORY = 0.9, 3  # a share of the past; a gap matters for so many of its lengths
_STRETCHES = 4  # in training's span
_THINNER, _RARER = 3, 10  # the factors by which a sample has fewer rows, and a lost value is rarer
_MAX_LEVELS = 50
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

    def known_share(self, since: float) -> tuple[float, int]:
        """Return the share of our rows whose key has an earlier row, and the keys examined."""
        rows = self.our_outline.sample.filter(pl.col(TIME) >= since)
        firsts = first_times(self.theirs, self.spec.on, rows[KEY], self.runner)
        known = rows.join(firsts, on=KEY).filter(pl.col("first") < pl.col(TIME))
        return known.height / max(rows.height, 1), rows[KEY].n_unique()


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
    wait = max(_LONGER * wait, _CHANCE_GAPS * mean_gap, pause if len(ours) < _MANY else 0.0)
    stretch = min(max(windows), max((span.last - start) / _STRETCHES, 2 * pause))
    ends = np.append(ours[ours - stretch >= start], span.last)
    recent = outline.sample.filter(pl.col(TIME) >= span.last - stretch)
    return UsualRows(
        start,
        min_past=min(max(windows), span.last - start),
        max_wait=wait,
        max_pause=max(wait, max_pause(windows, pause, rows.time)),
        stretch=stretch,
        min_rows=int((outline.rows_before(ends) - outline.rows_before(ends - stretch)).min()),
        keys=outline.key_count,
        known_share=rows.known_share(float(np.quantile(ours, 0.75, method="lower")))[0],
        copied_share=_copied_share(spec, recent),
        shares={f.name: _share(f, recent) for f in spec.features if f.column},
        levels={
            c.name: _usual_levels(c, outline.sample) for c in spec.columns if c.kind == "category"
        },
        sizes={c.name: usual_sizes(recent[key_of(c)]) for c in spec.columns if c.kind == "number"},
    )


def _mean_gap(outline: Outline, start: float, span: TimeRange) -> float:
    """Return the mean time between rows, in the later half of the training rows' span."""
    middle = min((start + span.last) / 2, outline.times[outline.times < span.last][-1])
    [rows] = np.diff(outline.rows_before(np.array([middle, span.last])))
    return float(span.last - middle) / max(int(rows), 1)


def _share(feature: HistoryFeature, rows: pl.DataFrame) -> float:
    """Return the share of the rows that have the feature's level, or else any value."""
    assert feature.column is not None
    cells, level = rows[key_of(feature.column)], feature.level
    if level is None:
        return cells.count() / max(len(cells), 1)
    wanted = identifier_key(level, feature.column) if feature.column.kind == "category" else 1
    return int((cells == wanted).sum()) / max(len(cells), 1)


def _usual_levels(column: Column, sample: pl.DataFrame) -> tuple[tuple[str, ...], float]:
    levels = tuple(common_levels(sample, column, _MAX_LEVELS))
    return levels, _share_among(column, levels, sample)


def _share_among(column: Column, levels: Sequence[str], sample: pl.DataFrame) -> float:
    keys = [identifier_key(level, column) for level in levels]
    return int(sample[key_of(column)].is_in(keys).sum()) / max(sample.height, 1)


def _is_lost(feature: HistoryFeature, usual: UsualRows, sample: pl.DataFrame) -> bool:
    """Say whether the value that a feature looks for has all but gone.

    A level may give way to another usual one, as with the seasons, but not to a new name.
    """
    assert feature.column is not None
    share = usual.shares[feature.name]
    if share * sample.height < 2 * _MANY or _share(feature, sample) >= share / _RARER:
        return False
    if feature.column.kind != "category":
        return True
    levels, of_levels = usual.levels[feature.column.name]
    return _share_among(feature.column, levels, sample) < of_levels - share / 2


def _copied_share(spec: RelatedSpec, sample: pl.DataFrame) -> float:
    distinct = sample.select(KEY, TIME, *map(key_of, spec.columns)).n_unique()
    return 1 - distinct / sample.height if sample.height else 0.0


def training_findings(rows: RelatedRows, start: float) -> list[Finding]:
    """Refuse a table that has one long gap, or that ends early, while the training rows go on."""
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
    return [RELATED_SHORT(table=rows.spec.name, cause=_gap_in_words(first, last, rows.time))]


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
    causes += _thinned(rows, times) if scale == 1 and len(times) else ()
    share, examined = rows.known_share(span.first)
    if are_far_fewer(share, usual.known_share, examined):
        causes.append(
            f'has an earlier row for the "{spec.on.name}" of {share:.0%} of the rows to score, '
            f"against {usual.known_share:.0%} in training: the keys may be written in another way"
        )
    short = [RELATED_SHORT(table=spec.name, cause=cause) for cause in causes[:1]]
    return ranges, short or content_findings(spec, outline, is_whole=scale == 1)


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
    if not is_whole:
        return findings
    lost = [f.column.name for f in spec.features if f.column and _is_lost(f, usual, sample)]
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
