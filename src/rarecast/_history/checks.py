"""The findings on a history that would make the probabilities wrong."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, zip_longest

import numpy as np
import polars as pl

from rarecast._core.arrays import Floats, Ints
from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._core.time.duration import time_in_words
from rarecast._core.time.span import TimeRange
from rarecast._findings.history import (
    COPIES_IN_HISTORY,
    ENTITIES_LOST,
    HISTORY_CELLS_SKIPPED,
    HISTORY_IN_OTHER_UNIT,
    HISTORY_SHORT,
    HISTORY_UNREADABLE,
)
from rarecast._history.copies import later_copies
from rarecast._history.coverage import Coverage
from rarecast._history.extension import ANY_TIME, TimeLimits
from rarecast._history.needs import blanks, copied_share, is_rescaled, known_share, usual_sizes
from rarecast._history.rows import EVENT, TIME, key_of
from rarecast._history.shortfalls import (
    QUIET,
    Shortfall,
    has_most_entities,
    plainly_covers,
    shortfalls,
)
from rarecast._history.spec import HistorySpec
from rarecast._roles.columns import entity_keys
from rarecast._tables.names import listed

_FEW_CELLS = 0.01
_MANY_ROWS = 20
_MANY_BLANKS, _MORE_BLANKS = 0.15, 10  # a share of the recent rows; and times that of training
# A few rows are the larger of this count and share, up to `_MAX_SHARE`.
_FEW_ROWS, _FEW_SHARE, _MAX_SHARE = 5, 0.01, 0.25
_RECENT_SHARES = (1, 1 / 4, 1 / 16)  # shares of the past that is needed
_MIN_STRANGERS, _NEARLY_ALL, _FEWER_KNOWN = 100, 0.9, 0.7  # rows; and two shares
_MANY_KNOWN = 0.8  # the share of training's rows whose entity had a past
_NO_IDS = ("0", "-1", "-", "?", "unknown", "Unknown", "UNKNOWN", "undefined", "missing", "none")
_FEW_COPIES = 0.1  # a share of the rows
_LEAKING_COPIES = 0.05  # a share of the events
# The least factors that mean another unit, for rows of the same entities. `_CURRENCY` applies where
# the history also differs from training.
_OWN_UNIT, _CURRENCY = 6, 1.8
_CUT_OFF, _SAME_SHAPE = 0.05, 0.15  # a share of the rows to score; a difference between two shares
_STRETCHES, _MIN_STRETCH_ROWS = 16, 200


def judge_history(
    spec: HistorySpec, data: pl.DataFrame, history: pl.DataFrame | None
) -> tuple[TimeLimits, list[Finding]]:
    """Return the times at which the data can be scored, and any refusals of its history.

    A few stray times, such as 1970 or 2052, are no fault of the history. Unless the history covers
    them, they are outside the limits. So are a few last times, if the history falls short for those
    times alone.
    """
    if not spec.features:
        return ANY_TIME, []
    span = TimeRange.of(data[TIME].to_numpy(), spec.time)
    usual = data.filter(pl.col(TIME).is_between(span.first, span.last)) if span.strays else data
    to_score = Coverage.of(spec, usual)
    past = to_score if history is None else Coverage.of(spec, history)

    def limit(stray: float, last_usual: float, none: float) -> float:
        return none if stray == last_usual or plainly_covers(spec, past, stray) else last_usual

    limits = limit(span.earliest, span.first, -np.inf), limit(span.latest, span.last, np.inf)
    short, lost = list(islice(shortfalls(spec, past, to_score), 1)), []
    if short and (last := _before_last_few(to_score.rows.all, past.pause)) is not None:
        rest = Coverage.of(spec, usual.filter(pl.col(TIME) <= last))
        if not any(shortfalls(spec, rest if history is None else past, rest)):
            short, limits = [], (limits[0], last)
    if history is not None:
        for share in _RECENT_SHARES:
            short += _emptied_columns(spec, usual, history, to_score.rows.all, share)
            short += _filtered(spec, usual, history, to_score.rows.all, share)
        short += _strangers(spec, usual, history, to_score.rows.all)
        short += _renamed_entities(spec, history, to_score.rows.all)
        short += _lost_events(spec, past, to_score)
        short += _copied_events(spec, history, to_score.rows.all)
        lost = [*lost_entity_findings(spec, data, history), *unit_findings(spec, history, data)]
    return limits, [*lost, *short_findings(short)]


def _before_last_few(times: Floats, pause: float) -> float | None:
    """Return the time after which a few last rows stand apart from the others, if any do."""
    few = int(min(max(_FEW_ROWS, _FEW_SHARE * len(times)), _MAX_SHARE * len(times)))
    tail = times[-few - 1 :]
    gaps = np.minimum(np.diff(tail), pause)
    return float(tail[gaps.argmax()]) if len(gaps) and gaps.max() >= pause else None


def unit_findings(
    spec: HistorySpec,
    history: pl.DataFrame,
    data: pl.DataFrame | None = None,
    *,
    is_excerpt: bool = False,
) -> list[Finding]:
    """Refuse a history whose numbers are in another unit than training's, or than the data's."""
    if not spec.numbers:
        return []
    keys, changed = [key_of(entity) for entity in spec.entities], []
    # A few entities may be of any size, and so are compared only with their own rows to score.
    is_wide = not is_excerpt and all(history[key].n_unique() >= _MANY_ROWS for key in keys)
    for column, trained in zip_longest(spec.numbers, spec.sizes if is_wide else ()):
        past = history[key_of(column)]
        if trained and any(is_rescaled(usual_sizes(part), trained) for part in _stretches(past)):
            changed.append(column.name)
        elif data is not None and data.height >= _MANY_ROWS:
            of_same_entities = past.filter(history[keys[0]].is_in(data[keys[0]].implode()))
            # A smaller factor is enough where training's numbers side with the rows to score.
            is_odd = trained and is_rescaled(usual_sizes(past), trained, _CURRENCY)
            factor = _CURRENCY if is_odd else _OWN_UNIT
            if is_rescaled(
                usual_sizes(of_same_entities), usual_sizes(data[key_of(column)]), factor
            ):
                changed.append(column.name)
    return [HISTORY_IN_OTHER_UNIT(names=listed(changed))] if changed else []


def _stretches(numbers: pl.Series) -> Iterator[pl.Series]:
    """Yield a column, and then runs of its rows, as a unit may change partway."""
    yield numbers
    length = max(len(numbers) // _STRETCHES, _MIN_STRETCH_ROWS)
    yield from (numbers.slice(start, length) for start in range(0, len(numbers), length))


def _emptied_columns(
    spec: HistorySpec, data: pl.DataFrame, history: pl.DataFrame, times: Floats, share: float
) -> Iterator[Shortfall]:
    """Find the columns that the recent history often lacks, and the rows to score have."""
    if len(times) < _MANY_ROWS:
        return
    is_recent = history[TIME].is_between(times[0] - share * spec.min_past, times[0], closed="left")
    least = max(_MANY_ROWS, int(is_recent.sum()) / 2, share * spec.min_rows / 2)
    recent_rows, changed = history.filter(is_recent), defaultdict(list)
    for column, trained in zip_longest(spec.sources, spec.blank_shares):
        marks = blanks(recent_rows, column), blanks(data, column), trained or (1.0, 1.0)
        for state, past, current, usual in zip(("empty", "zero or negative"), *marks, strict=True):
            are_most = past.sum() >= least and current.mean() < _FEW_CELLS
            # Training must agree with the rows to score, since those rows may have been picked by
            # this column.
            many = 2 * least * max(_MANY_BLANKS, _MORE_BLANKS * usual)
            are_many = past.sum() >= max(_MANY_ROWS, many)
            if are_most or (
                are_many and 4 * current.sum() + _FEW_ROWS < past.mean() * len(current)
            ):
                changed[state].append(column.name)
    for state, names in changed.items():
        cause = f"is {state} in {listed(names)} in many recent rows, unlike the rows to score"
        yield Shortfall(cause, times)
    for entity in spec.entities:
        recent, older = (history[key_of(entity)].filter(rows) for rows in (is_recent, ~is_recent))
        if recent.count() >= least and older.n_unique() >= _MIN_STRANGERS:
            placeholder = recent.drop_nulls().mode()[0]
            is_new = (older == placeholder).sum() < _FEW_CELLS * len(older)
            if is_new and (recent == placeholder).sum() >= least:
                yield Shortfall(f'has one new "{entity.name}" in most recent rows', times)


def _filtered(
    spec: HistorySpec, data: pl.DataFrame, history: pl.DataFrame, times: Floats, share: float
) -> Iterator[Shortfall]:
    """Find numbers that the recent history has only on one side of a limit, unlike training."""
    if len(times) < _MANY_ROWS or not spec.sizes:
        return
    is_recent = pl.col(TIME).is_between(times[0] - share * spec.min_past, times[0], closed="left")
    recent = history.filter(is_recent)
    # Other entities may have numbers of any size.
    known = (pl.col(k).is_in(recent[k].unique().implode()) for k in map(key_of, spec.entities))
    rows = data.filter(*known).sort(TIME)
    keys = rows[key_of(spec.entities[int(np.argmax(spec.entity_counts or 0))])].to_numpy()
    for column, (low, high) in zip(spec.numbers, spec.sizes, strict=True):
        past, now = (np.abs(table[key_of(column)].to_numpy()) for table in (recent, rows))
        past, now, whose = past[past > 0], now[now > 0], keys[now > 0]
        for side, sign, usual in (("under", 1, low), ("over", -1, high)):
            if usual and _is_cut_off(sign * past, sign * now, whose, sign * usual):
                yield Shortfall(
                    f'has no recent row with "{column.name}" {side} {abs((sign * past).min()):g} '
                    "in size, unlike training and the rows to score: it may be filtered",
                    times,
                )


def _is_cut_off(past: Floats, now: Floats, whose: Ints, usual_low: float) -> bool:
    """Say whether the past is the present without its low values.

    A season or a trend also moves the other values, or brings the low ones only in time. A few
    entities may change at once.
    """
    if len(past) < _MIN_STRETCH_ROWS or past.min() <= usual_low:
        return False
    is_low = now < past.min()
    if min(len(np.unique(whose[is_low])), (~is_low).sum()) < _MANY_ROWS:
        return False
    quartiles = np.quantile(past, [0.25, 0.5, 0.75])[:, None]
    change = (now[~is_low] <= quartiles).mean(axis=1) - (past <= quartiles).mean(axis=1)
    least = min(part.mean() for part in np.array_split(is_low, 4))
    return bool(np.abs(change).max() < _SAME_SHAPE and least >= max(_CUT_OFF, is_low.mean() / 2))


def _strangers(
    spec: HistorySpec, data: pl.DataFrame, history: pl.DataFrame, times: Floats
) -> Iterator[Shortfall]:
    """Find entities that nearly all had a past in training, and that now often lack one."""
    earlier = history[TIME].filter(history[TIME] < times[0]).to_numpy() if len(times) else times
    if len(times) < _MIN_STRANGERS or not (earlier <= times[0] - spec.min_past / 2).any():
        return
    recent_rows = max(spec.min_rows, int((earlier >= times[0] - spec.min_past).sum()))
    expected_rows = recent_rows * (times[-1] - earlier.max()) / max(spec.min_past, 1e-300)
    for entity, usual in zip(spec.entities, spec.known_shares, strict=False):
        if usual >= _NEARLY_ALL:
            share = known_share(entity, data, history, spec.min_past / 4)
            # A burst of new entities leaves as many rows of the known entities as ever.
            are_as_many = share * data.height >= _FEWER_KNOWN * usual * expected_rows
            if share < _FEWER_KNOWN * usual and not are_as_many:
                cause = (
                    f'has no older row of the "{entity.name}" of {1 - share:.0%} of the rows to '
                    f"score, against {1 - usual:.0%} in training: ids may be lost, or changed"
                )
                yield Shortfall(cause, times)


def _renamed_entities(
    spec: HistorySpec, history: pl.DataFrame, times: Floats
) -> Iterator[Shortfall]:
    """Find a recent time that almost no entity lives through, as when ids get a new format."""
    for entity, usual in zip(spec.entities, spec.known_shares, strict=False):
        if usual < _MANY_KNOWN or not len(times):
            continue
        rows = history.select(key_of(entity), TIME).drop_nulls()
        lives = rows.group_by(key_of(entity)).agg(first=pl.col(TIME).min(), last=pl.col(TIME).max())
        firsts, lasts = (np.sort(lives[end].to_numpy()) for end in ("first", "last"))
        moments = firsts[(firsts > times[0] - spec.min_past) & (firsts < times[0])]
        # At each moment: the entities with rows on both sides of it, and the entities that end or
        # begin near it.
        ended, begun = lasts.searchsorted(moments), firsts.searchsorted(moments)
        just_ended = ended - lasts.searchsorted(moments - spec.min_past / 4)
        just_begun = firsts.searchsorted(moments + spec.min_past / 4) - begun
        turnover = np.minimum(just_ended, just_begun)
        is_break = (turnover >= _MIN_STRANGERS) & (begun - ended <= _FEW_CELLS * turnover)
        if is_break.any():
            cause = (
                f'has almost no "{entity.name}" with rows both before and after '
                f"{time_in_words(moments[is_break][0], spec.time)}: ids may have changed then"
            )
            yield Shortfall(cause, times)


def _lost_events(spec: HistorySpec, history: Coverage, data: Coverage) -> Iterator[Shortfall]:
    """Find a long run of non-events that the labels' windows cover, though events follow it."""
    if spec.max_quiet is None or not (spec.label_windows and data.rows):
        return
    if not has_most_entities(spec, history):
        return  # a few entities may have no event for long
    times, events = data.rows.all, (history | data).events.all
    due = spec.delay.before(times[:1])[0]
    starts, ends = events[:-1], np.minimum(events[1:], due)
    labels = history.labels.count(np.nextafter(starts, np.inf), ends)
    is_lost = (labels > QUIET * spec.max_quiet) & (spec.event_rate * labels >= _MANY_ROWS)
    for gap in np.flatnonzero(is_lost & (ends > due - spec.label_windows[-1])):
        start, end = (time_in_words(time, spec.time) for time in (starts[gap], ends[gap]))
        yield Shortfall(
            f'has, in "{spec.target.name}", no event among the {labels[gap]:,} labels from {start} '
            f"to {end}, where training had {spec.event_rate * labels[gap]:,.0f} in as many",
            times,
        )


def _copied_events(spec: HistorySpec, history: pl.DataFrame, times: Floats) -> Iterator[Shortfall]:
    """Find events that a join or an append has repeated, unlike non-events or training's events."""
    events = history.filter(pl.col(EVENT))
    if spec.copied_events > _FEW_COPIES or events.height < 2 * _MANY_ROWS:
        return
    share = copied_share(spec, events)
    if share > 3 * _FEW_COPIES and copied_share(spec, history.filter(~pl.col(EVENT))) < _FEW_COPIES:
        yield Shortfall(f"has copies of its events: {share:.0%} of them repeat another", times)


def later_copy_findings(
    spec: HistorySpec, rows: pl.DataFrame, columns: Sequence[Column], place: str
) -> list[Finding]:
    """Refuse training rows whose features hold their own label, from a copy just before them."""
    share = later_copies(spec, rows, columns) if spec.uses_labels else 0.0
    return [COPIES_IN_HISTORY(place=place, share=share)] if share >= _LEAKING_COPIES else []


def lost_entity_findings(
    spec: HistorySpec, data: pl.DataFrame, history: pl.DataFrame
) -> list[Finding]:
    """Refuse rows that mostly lack an entity which their history nearly always has."""
    lost = [
        entity.name
        for entity in spec.entities
        if _is_lost(entity, data[key_of(entity)], history[key_of(entity)])
    ]
    return [ENTITIES_LOST(names=listed(lost))] if lost else []


def _is_lost(entity: Column, keys: pl.Series, past: pl.Series) -> bool:
    """Say whether most keys are empty, or many are placeholders, unlike the past's keys."""
    if keys.null_count() >= max(_MANY_ROWS, len(keys) / 2):
        return past.null_count() < _FEW_CELLS * len(past)
    placeholders = entity_keys(pl.Series(_NO_IDS), entity).implode()
    count = keys.is_in(placeholders).sum()
    if count < max(_MANY_ROWS, 5 * _FEW_CELLS * len(keys)):
        return False
    return past.is_in(placeholders).sum() / max(len(past), 1) < count / len(keys) / _MORE_BLANKS


def unreadable_findings(
    spec: HistorySpec, times: pl.Series, unreadable: Mapping[str, int]
) -> list[Finding]:
    """Count the history's rows that have no time, or a cell that a feature needs and cannot read.

    A few unreadable cells are skipped, as missing cells are in training. More would make the
    probabilities wrong.
    """
    counts = {spec.time.name: times.null_count()}
    counts |= {column.name: unreadable.get(column.name, 0) for column in spec.sources}
    if not spec.features or not any(counts.values()):
        return []
    cells = ", ".join(f'"{name}" in {count:,}' for name, count in counts.items() if count)
    is_many = max(counts.values()) > _FEW_CELLS * len(times)
    entry = HISTORY_UNREADABLE if is_many else HISTORY_CELLS_SKIPPED
    return [entry(rows=len(times), cells=cells)]


def short_findings(found: Iterable[Shortfall]) -> list[Finding]:
    """Refuse a history for its first shortfall. Other shortfalls often follow from the first."""
    if (shortfall := next(iter(found), None)) is None:
        return []
    return [HISTORY_SHORT(cause=shortfall.cause)]
