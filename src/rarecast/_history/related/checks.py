"""The ways in which a related table can fall short, in training and later."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._core.time.duration import DAY, length_in_words, time_in_words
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
from rarecast._history.needs import HOLIDAY, is_rescaled, usual_sizes
from rarecast._history.related.matching import NEARLY_ALL, are_far_fewer, are_fewer, are_many_more
from rarecast._history.related.outline import KEY, Outline, share_found
from rarecast._history.related.usual import (
    FEW_SHARE,
    MANY,
    copied_share,
    hourly_share,
    midnight_share,
    rows_in_stretch,
    usual_matches,
    value_share,
)
from rarecast._history.related.usual import RelatedRows as RelatedRows
from rarecast._history.rows import key_of
from rarecast._history.spec import RecentMatches, RelatedSpec, UsualRows
from rarecast._tables.names import listed

_FAR_LONGER = 4  # times the longest wait or pause
_ENOUGH_PAST, _GAP_MEMORY = 0.9, 3  # a share of the past; a gap matters for so many of its lengths
_THINNER, _RARER = 3, 10  # the factors by which a sample has fewer rows, and a lost value is rarer
_FEWER = 0.6  # a multiple of the usual share of keys with a recent row
_MAX_UNCOVERED = 0.2  # the share of the training rows that may come before a table begins
_MORE_COPIES, _OTHER_UNIT = 0.2, 6


def _unmatched_of_late(rows: RelatedRows, usual: RecentMatches, scale: float = 1) -> Iterator[str]:
    """Find a table whose rows keep coming, but no longer for our keys, as when ids are renamed."""
    wait, usual_share, usual_pace = usual
    sample = rows.latest_waits
    _, share, pace = rows.recent_matches(sample, wait)
    expected = usual_share * min(1, scale * pace / usual_pace) if usual_pace else 0.0
    if expected * sample[KEY].n_unique() >= 2 * MANY and share < expected / _FAR_LONGER:
        yield (
            f"has a row in the last {length_in_words(wait, rows.time)} for the "
            f'"{rows.spec.on.name}" of only {share:.0%} of the latest rows, against '
            f"{usual_share:.0%} earlier: its keys may be empty of late, or written in another way"
        )


def _partly_loaded(rows: RelatedRows, usual: RecentMatches) -> Iterator[str]:
    """Find many keys whose rows have stopped, with the table's own pace, as in half an export."""
    (wait, usual_share, usual_pace), sample = usual, rows.latest_waits
    _, share, pace = rows.recent_matches(sample, wait)
    are_enough = usual_share * sample[KEY].n_unique() >= 2 * MANY
    if are_enough and share < _FEWER * usual_share and pace < _FEWER * usual_pace:
        yield (
            f"has no row in the last {length_in_words(wait, rows.time)} for the "
            f'"{rows.spec.on.name}" of {1 - share:.0%} of the latest rows, against '
            f"{1 - usual_share:.0%} in training: it may be only partly loaded"
        )


def training_findings(rows: RelatedRows, start: float) -> list[Finding]:
    """Refuse a table that starts late, has one long gap, ends early or changes its keys."""
    [before] = rows.our_outline.rows_before(np.array([start]))
    if (share := before / rows.our_outline.rows) > _MAX_UNCOVERED:
        first = time_in_words(start, rows.time)
        return [RELATED_STARTS_LATE(table=rows.spec.name, start=first, share=share)]
    causes = [*_long_gap(rows, start), *_unmatched_of_late(rows, usual_matches(rows, start, 0.5))]
    return [RELATED_SHORT(table=rows.spec.name, cause=cause) for cause in causes[:1]]


def _long_gap(rows: RelatedRows, start: float) -> list[str]:
    span, times = rows.span, rows.outline.times
    times = np.append(times[(times >= start) & (times < span.last)], span.last)
    gaps = np.diff(times)
    if len(gaps) < MANY // 4:
        return []
    first, last = times[gaps.argmax() :][:2]
    [inside] = np.diff(rows.our_outline.rows_before(np.nextafter([first, last], np.inf)))
    usual = max(np.sort(gaps)[-2], DAY if rows.time.kind == "date" else 0.0)
    if gaps.max() < _FAR_LONGER * usual or inside < max(MANY, FEW_SHARE * rows.our_outline.rows):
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
    ranges = uncovered(spec, outline, rows.time, scale) if scale == 1 or keys >= MANY else []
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
    causes += _lost_keys(rows, share, examined) if scale == 1 else ()
    short = [RELATED_SHORT(table=spec.name, cause=cause) for cause in causes[:1]]
    of_table = short or content_findings(spec, outline, is_whole=scale == 1)
    return ranges, [*_row_findings(spec, usual, rows.our_outline), *of_table]


def _lost_keys(rows: RelatedRows, share: float, examined: int) -> Iterator[str]:
    """Find keys with no past in a table that has shrunk to match. New keys do not shrink it."""
    usual, outline = rows.spec.usual, rows.outline
    assert usual is not None
    if not len(outline.times) or not are_fewer(share, usual.known_share, examined):
        return
    first, (end, count), wait = outline.times[0], usual.last_stretch, usual.active[0]
    if first > usual.start + usual.max_pause and not 0 < 2 * wait <= rows.span.first - first:
        return  # the keys' rows may be older than the table, and than any window
    kept = outline.key_count / max(usual.keys, 1)
    if count and first <= max(end - usual.stretch, usual.start) + usual.max_pause:
        kept = rows_in_stretch(outline, end, usual.stretch) / count
    if 1 / 2 < (1 - kept) / (1 - share / usual.known_share) < 2:
        yield (
            f'has no earlier row for the "{rows.spec.on.name}" of {1 - share:.0%} of the rows to '
            f"score, against {1 - usual.known_share:.0%} in training, and has shrunk by "
            f"{1 - kept:.0%}: it may have lost some of its keys"
        )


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
    return outline.midnights >= MANY and midnight_share(outline) > usual + 0.5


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
        if np.ptp(rows.our_outline.rows_before(np.array([first + usual.max_wait, end]))) >= MANY:
            yield _gap_in_words(first, end, rows.time)


def _thinned(rows: RelatedRows, times: Floats) -> Iterator[str]:
    usual, outline = rows.spec.usual, rows.outline
    assert usual is not None
    ends = times[times - usual.stretch >= usual.start]
    counts = outline.rows_before(ends) - outline.rows_before(ends - usual.stretch)
    if len(ends) and usual.min_rows > _THINNER * max(counts.min(), MANY):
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
    is_cut = sample.height >= MANY and hourly_share(outline) > usual.hourly_share + 0.5
    if _has_lost_hours(outline, usual.midnight_shares[1]) or (is_cut and spec.time.kind == "date"):
        findings.append(HOURS_LOST(table=spec.name, is_theirs=True))
    if not is_whole:
        return findings
    lost = [
        feature.column.name
        for feature in spec.features
        if feature.column
        and (share := usual.shares[feature.name]) * sample.height >= 2 * MANY
        and value_share(feature, sample) < share / _RARER
    ]
    if lost:
        cause = f"has hardly any of the values that training had in {listed(dict.fromkeys(lost))}"
        findings.append(RELATED_SHORT(table=spec.name, cause=cause))
    if are_many_more(outline.keyless, outline.rows, usual.own_keyless_share):
        cause = (
            f'has no "{spec.key.name}" in {outline.keyless / outline.rows:.0%} of its rows, '
            f"against {usual.own_keyless_share:.0%} in training"
        )
        findings.append(RELATED_SHORT(table=spec.name, cause=cause))
    rescaled = [
        column.name
        for column in spec.columns
        if column.name in usual.sizes
        and is_rescaled(usual_sizes(sample[key_of(column)]), usual.sizes[column.name], _OTHER_UNIT)
    ]
    if rescaled:
        findings.append(RELATED_IN_OTHER_UNIT(table=spec.name, names=listed(rescaled)))
    copied = copied_share(spec, sample)
    if sample.height >= 5 * MANY and 1 - copied < (1 - _MORE_COPIES) * (1 - usual.copied_share):
        findings.append(RELATED_COPIES(table=spec.name, share=copied, usual=usual.copied_share))
    return findings


def unreadable_findings(spec: RelatedSpec, outline: Outline) -> list[Finding]:
    """Count the rows with no time, and the cells that cannot be read. Refuse more than a few."""
    if not (counts := +outline.unreadable):
        return []
    cells = ", ".join(f'"{name}" in {count:,}' for name, count in counts.items())
    is_many = max(counts.values()) > FEW_SHARE * outline.rows
    entry = RELATED_UNREADABLE if is_many else RELATED_CELLS_SKIPPED
    return [entry(table=spec.name, rows=outline.rows, cells=cells)]
