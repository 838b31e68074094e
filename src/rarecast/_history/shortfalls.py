"""The ways in which a history can lack what the rows to score look back on.

Each check looks only at the windows of those rows, and compares them with what training saw.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, permutations

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._core.time.duration import DAY, Duration, length_in_words, time_in_words
from rarecast._history.coverage import Coverage
from rarecast._history.needs import LULL_WEEKS, week
from rarecast._history.spec import HistorySpec, LookBack

_MAX_TIMES = 10_000  # a longer table is judged at this many of its times
_ENOUGH_PAST = 0.9  # a share of the past that is needed
_GAP_MEMORY = 3  # a gap matters until this many times its length has passed since
_ENOUGH_LABELS = 0.6  # a multiple of the share of rows that had a label in training
_ONE_DAY = Duration("1d")
_LABEL_DAYS = 3 * DAY  # the least stretch that is judged, as labels often come once a day
# The least length of a panel's period: for dates, a week; otherwise, a twelfth of the longest
# window of labels.
_LONG_PERIOD, _FEW_PERIODS = 7 * DAY, 12
_MIN_MISSING_LABELS = 5  # the missing labels needed, beyond three standard deviations
_SAMPLED = 2.0  # the factor by which a sample has fewer rows, or a greater share of events
_DWINDLED = 4  # the factor by which a failing feed falls behind its past and the rows to score
_THINNED = 0.7  # a thinned history keeps under this share of the rows on both sides of it
_STRETCHES, _MIN_STEADY = 16, 4  # the stretches looked back on, and the fewest that set the rate
_MANY = 20  # the least count of rows, events or entities that shows a pattern
_PLAUSIBLE, _IMPOSSIBLE = 0.05, 1e-6  # chances that all the entities to score are new
_UNLIKELY = 0.01
_SWAPPED = 4  # times the events of training, in a history whose labels are the wrong way round
QUIET = 2  # times the longest run of non-events in training


@dataclass(frozen=True)
class Shortfall:
    """Something that a history lacks, and the times of the rows whose scores it makes wrong."""

    cause: str  # completes the sentence "The history ..."
    times: Floats


def shortfalls(spec: HistorySpec, history: Coverage, data: Coverage) -> Iterator[Shortfall]:
    """Yield what the history lacks for the rows of ``data``, which are history for each other."""
    if not spec.features or not data.rows:
        return
    times, both = data.rows.all, history | data
    if len(times) > _MAX_TIMES:
        times = times[np.linspace(0, len(times) - 1, _MAX_TIMES).astype(int)]
    has_past, is_excerpt = history.rows.first < times[0], _is_excerpt(spec, history, data)
    # A few entities may have begun, or paused, at any time.
    has_timeline = not is_excerpt or any(len(keys) >= _MANY for keys in history.entities)
    needs_no_past = _is_long(spec, times) or (is_excerpt and _may_be_new(spec, data))
    if has_timeline if has_past else not needs_no_past:
        yield from _late_start(spec, both, times)
    if has_timeline:
        yield from _gaps(spec, both, times)
    if has_past:
        yield from _other_entities(spec, history, data, times)
        yield from _one_sided(spec, history, data, times)
    yield from _missing_labels(spec, both, times)
    if not is_excerpt:
        yield from _no_events(spec, history, times)
        yield from _events_stop(spec, history, both, times)
        yield from _sampled(spec, history, times, len(data.rows))
        yield from _dwindled(spec, history, times, len(data.rows))
        yield from _thinned(spec, history, data, times)


def plainly_covers(spec: HistorySpec, history: Coverage, time: float) -> bool:
    """Say quickly that a lone row at this time has no shortfall. If not, ask `shortfalls`."""
    return not spec.features or not any(shortfalls_at(spec, history, time))


def shortfalls_at(spec: HistorySpec, history: Coverage, time: float) -> Iterator[Shortfall]:
    """Yield what a history of every entity lacks for a lone row at this time."""
    times = np.array([time])
    return chain(
        _late_start(spec, history, times),
        _gaps(spec, history, times),
        _missing_labels(spec, history, times),
        _no_events(spec, history, times),
        _events_stop(spec, history, history, times),
        _sampled(spec, history, times, 1),
    )


def _is_excerpt(spec: HistorySpec, history: Coverage, data: Coverage) -> bool:
    """Say whether the history was picked out for the entities to score, and so has fewer rows."""

    def is_picked(index: int) -> bool:
        known, wanted = history.entities[index], data.entities[index]
        shared = known.has(wanted.all).sum()
        is_part = bool(spec.entity_counts) and 2 * len(known) < spec.entity_counts[index]
        return is_part and bool(shared == len(known) or shared >= 0.8 * len(wanted))

    return all(map(is_picked, range(len(history.entities))))


def has_most_entities(spec: HistorySpec, history: Coverage) -> bool:
    """Say whether a history is wide enough to have about the event rate of training."""
    pairs = zip(history.entities, spec.entity_counts, strict=False)
    return all(2 * len(keys) >= usual for keys, usual in pairs)


def _chance_all_new(spec: HistorySpec, index: int, entities: int) -> float:
    """Return the chance that so many values of one entity column all have no earlier row."""
    return (spec.entity_counts[index] / spec.rows if spec.entity_counts else 0.0) ** entities


def _may_be_new(spec: HistorySpec, data: Coverage) -> bool:
    chances = (_chance_all_new(spec, index, len(keys)) for index, keys in enumerate(data.entities))
    return min(chances) >= _PLAUSIBLE


def _is_long(spec: HistorySpec, times: Floats) -> bool:
    """Say whether a table with no history lacks a past only at its start, as in training."""
    middle = max(times[len(times) // 2], (times[0] + times[-1]) / 2)  # by rows, or by time
    return bool(middle >= times[0] + spec.min_past)


def _reach(spec: HistorySpec, look_back: LookBack) -> float:
    """Return how much of a window must be covered. Many training rows had no more than this."""
    return _ENOUGH_PAST * min(look_back.window, spec.min_past - look_back.delay.length)


def _is_training_start(spec: HistorySpec, time: float) -> bool:
    return spec.start is not None and abs(time - spec.start) <= spec.max_pause


def _late_start(spec: HistorySpec, history: Coverage, times: Floats) -> Iterator[Shortfall]:
    first = history.rows.first
    if _is_training_start(spec, first) and first <= times[0]:
        return
    for look_back in spec.look_backs:
        is_short = look_back.delay.before(times) - _reach(spec, look_back) < first
        if is_short.any():
            past = times[0] - first
            has = f"reaches back only {length_in_words(past, spec.time)}" if past > 0 else None
            yield Shortfall(
                f"{has or 'has nothing'} before the first row to score "
                f"({time_in_words(times[0], spec.time)}), and the model needs "
                f"{length_in_words(spec.min_past, spec.time)}",
                times[is_short],
            )


def _gaps(spec: HistorySpec, history: Coverage, times: Floats) -> Iterator[Shortfall]:
    for look_back in spec.look_backs:
        seen_until = look_back.delay.before(times)
        starts, ends = (edges[1:] for edges in history.gaps)
        matters_from = starts + history.pause
        matters_until = ends + np.minimum(_GAP_MEMORY * (ends - starts), _reach(spec, look_back))
        firsts, lasts = seen_until.searchsorted([matters_from, matters_until], "right")
        for gap in np.flatnonzero(firsts < lasts):
            if _is_training_start(spec, ends[gap]):  # only stray times come before the gap
                continue
            affected = times[firsts[gap] : lasts[gap]]
            end = min(ends[gap], affected[0])
            yield Shortfall(
                f"has no row in the {length_in_words(end - starts[gap], spec.time)} before "
                f"{time_in_words(end, spec.time)}, which the rows to score look back on",
                affected,
            )


def _other_entities(
    spec: HistorySpec, history: Coverage, data: Coverage, times: Floats
) -> Iterator[Shortfall]:
    for index, entity in enumerate(spec.entities):
        wanted = data.entities[index]
        if (
            len(wanted) >= _MANY
            and _chance_all_new(spec, index, len(wanted)) < _IMPOSSIBLE
            and not history.entities[index].has(wanted.all).any()
        ):
            cause = f'has none of the {len(wanted):,} values of "{entity.name}" that are to score'
            yield Shortfall(cause, times)


def _one_sided(
    spec: HistorySpec, history: Coverage, data: Coverage, times: Floats
) -> Iterator[Shortfall]:
    """Find a history that was picked for the cards to score, say, and not for their shops too."""
    counts, known, wanted = spec.entity_counts, history.entities, data.entities
    for card, shop in permutations(range(len(counts)), 2):
        if (
            counts[card] > 2 * counts[shop]  # so a shop has other cards
            and _chance_all_new(spec, shop, len(wanted[shop])) < _UNLIKELY
            and wanted[card].has(known[card].all).all()
            and not wanted[shop].has(known[shop].all).all()
            and 2 * len(known[card]) < counts[card]
        ):
            picked, lacking = spec.entities[card].name, spec.entities[shop].name
            yield Shortfall(
                f'has only the rows of each "{picked}" to score, and the model also looks back on '
                f'the other rows of their "{lacking}"',
                times,
            )


def _no_events(spec: HistorySpec, history: Coverage, times: Floats) -> Iterator[Shortfall]:
    labels = len(history.labels)
    expected, events = spec.event_rate * labels, len(history.events)
    lacks_events = not events and expected >= _MANY
    is_swapped = 2 * events > labels >= _MANY and events > _SWAPPED * expected
    if spec.rows and (lacks_events or is_swapped) and has_most_entities(spec, history):
        counted = f"{events:,} events" if events else "no event"
        yield Shortfall(
            f'has, in "{spec.target.name}", {counted} among its {labels:,} labels, where training '
            f"had {spec.event_rate * labels:,.0f} in as many",
            times,
        )


def _events_stop(
    spec: HistorySpec, history: Coverage, both: Coverage, times: Floats
) -> Iterator[Shortfall]:
    """Find labels that are all non-events from some time on, as when a join lacks new events."""
    if spec.max_quiet is None or not both.events or not has_most_entities(spec, history):
        return
    due = spec.delay.before(times)
    last = both.events.last_before(due[-1])
    labels = both.labels.count(np.full_like(due, np.nextafter(last, np.inf)), due)
    is_short = (labels > QUIET * spec.max_quiet) & (spec.event_rate * labels >= _MANY)
    if is_short.any() and last > -np.inf:
        yield Shortfall(
            f'has, in "{spec.target.name}", no event among the {labels[-1]:,} labels after '
            f"{time_in_words(last, spec.time)}, where training had "
            f"{spec.event_rate * labels[-1]:,.0f} in as many",
            times[is_short],
        )


def _missing_labels(spec: HistorySpec, history: Coverage, times: Floats) -> Iterator[Shortfall]:
    if not (windows := spec.label_windows):
        return
    # A label is due at the end of its delay, and only to rows that are strictly later.
    due = spec.delay.before(times)
    if spec.time.kind == "date":  # the labels of the day itself may come only that night
        due = _ONE_DAY.period_start(due, spec.time)
    due = np.minimum(np.nextafter(due, np.inf), times)
    shortest = max(
        min(1.5 * spec.max_pause, windows[-1]), _LABEL_DAYS if spec.time.kind == "date" else 0.0
    )
    widths = np.maximum([*windows, 0, windows[-1] / 2], shortest)[:, None]
    # Labels that fall due after the first row often have not come yet. Only the last width, which
    # is a long one, counts those labels.
    ends = np.array([*[np.full_like(due, due[0])] * (len(widths) - 1), due])
    starts, share = ends - widths, spec.labelled_share
    if (period := _last_period_due(spec, history, times[:1])) is not None:
        starts = np.vstack([starts, np.full_like(due, period)])
        ends = np.vstack([ends, np.nextafter(starts[-1], np.inf)])
    rows, labels, events = (
        values.count(starts, ends) for values in (history.rows, history.labels, history.events)
    )
    by_chance = _MIN_MISSING_LABELS + 3 * np.sqrt(rows * share * (1 - share))
    is_short = (labels < _ENOUGH_LABELS * share * rows) & (share * rows - labels >= by_chance)
    longest = len(windows) - 1
    is_short[longest] |= (labels[longest] == events[longest]) & (events[longest] >= _MANY)
    if not is_short.any():
        return
    worst = np.unravel_index(np.argmax(is_short * (1 + rows - labels)), is_short.shape)
    start = time_in_words(max(starts[worst], history.rows.first), spec.time)
    end = time_in_words(ends[worst], spec.time)
    when = f"at {end}" if start == end else f"from {start} to {end}"
    has = f"labels for only {labels[worst]:,}" if labels[worst] else "no labels for any"
    only_events = ", all of them events" if 0 < labels[worst] == events[worst] else ""
    yield Shortfall(
        f'has, in "{spec.target.name}", {has} of its {rows[worst]:,} rows {when}{only_events}. '
        "The model uses those labels, and an empty label is not a non-event",
        times[is_short.any(axis=0)],
    )


def _last_period_due(spec: HistorySpec, history: Coverage, time: Floats) -> float | None:
    """Return the last time whose labels are due, if it stands for a long period, as in a panel."""
    [due] = np.minimum(np.nextafter(spec.delay.before(time), np.inf), time)
    last = history.rows.last_before(due)
    least = _LONG_PERIOD if spec.time.kind == "date" else spec.label_windows[-1] / _FEW_PERIODS
    is_seen = due - last <= spec.label_windows[-1]
    return last if is_seen and last - history.rows.last_before(last) >= least else None


def _sampled(spec: HistorySpec, history: Coverage, times: Floats, rows: int) -> Iterator[Shortfall]:
    """Find a history with far fewer rows than training ever had, unless business is just quiet.

    Business is not quiet if the rows to score come much faster, or if only the non-events have
    gone.
    """
    began = max(history.rows.first, -np.inf if spec.start is None else spec.start)
    if times[0] - began < _ENOUGH_PAST * spec.min_past:
        return
    start, end = times[:1] - spec.min_past, times[:1]
    [past_rows] = history.rows.count(start, end)
    if spec.min_rows < max(_SAMPLED * past_rows, _MANY):
        return
    is_busy = _pace(spec, history, times, rows) > _SAMPLED * past_rows / spec.min_past
    [labels], [events] = history.labels.count(start, end), history.events.count(start, end)
    lacks_non_events = events >= max(_SAMPLED * spec.event_rate * labels, _MANY)
    if is_busy or (lacks_non_events and has_most_entities(spec, history)):
        yield Shortfall(
            f"looks like a sample: it has {past_rows:,} rows in the "
            f"{length_in_words(spec.min_past, spec.time)} before the first row to score, where "
            f"training always had {spec.min_rows:,} or more",
            times,
        )


def _dwindled(
    spec: HistorySpec, history: Coverage, times: Floats, rows: int
) -> Iterator[Shortfall]:
    """Find a history whose last weeks have lost most of their rows, unlike the rows to score."""
    length = max(
        2 * spec.max_pause, _LONG_PERIOD if spec.time.kind == "date" else spec.min_past / 8
    )
    ends = times[0] - length * np.arange(_STRETCHES)
    ends = ends[ends - length >= history.rows.first]
    counts = history.rows.count(ends - length, ends)  # the latest stretch first
    for thin in range(1, len(counts) - _MIN_STEADY):
        # The stretch in which the feed began to fail is neither thin nor steady.
        most, steady = max(counts[:thin].max(), _MANY), counts[thin + 1 :].min()
        if min(steady, _pace(spec, history, times, rows) * length) > _DWINDLED * most:
            if not _was_quiet_a_year_before(spec, history, ends[:thin], length, steady):
                yield Shortfall(
                    f"has only {counts[:thin].sum():,} rows in the "
                    f"{length_in_words(thin * length, spec.time)} before the first row to score, "
                    f"and earlier had {thin * steady:,} or more in as long",
                    times,
                )
            return


def _thinned(
    spec: HistorySpec, history: Coverage, data: Coverage, times: Floats
) -> Iterator[Shortfall]:
    """Find a lull that is longer than a holiday, and ends just where the rows to score begin."""
    if len(data.rows) < _MANY or not spec.deepest_lull:
        return
    length = week(spec.time, spec.min_past)
    starts, is_panel = _stretch_starts(history, times[0], length)
    counts = history.rows.count(starts, starts + length)
    # The rows to score may cover only part of a week, so the same part of each week is counted.
    part = min(length, times[-1] - times[0] + length / 1000)
    [now] = data.rows.count(times[:1], times[:1] + part)
    then = history.rows.count(starts, starts + part)
    last_days = history.rows.count(starts + length * 6 / 7, starts + length)
    for thin in range(1 if is_panel else LULL_WEEKS, len(starts) + 1):
        if not _is_fewer(max(then[0], then[:thin].mean()), now):
            return
        if not is_panel and _is_fewer(last_days[1:thin].max(), last_days[0]):
            return  # it ended within the history
        # The week in which the lull began is neither thin nor steady.
        steady = counts[thin:][:1] if is_panel else counts[thin + 1 :][:_MIN_STEADY]
        if len(steady) == (1 if is_panel else _MIN_STEADY):
            usual = steady.min()
        else:
            usual = _least_in_training(spec, history) * (times[0] - starts[thin - 1]) / thin
        if (
            counts[:thin].max() < _THINNED * usual
            and _is_fewer(counts[:thin].sum(), spec.deepest_lull * thin * usual)
            and not _was_quiet_a_year_before(spec, history, starts[:thin] + length, length, usual)
        ):
            yield Shortfall(
                f"has only {counts[:thin].sum():,} rows from "
                f"{time_in_words(starts[thin - 1], spec.time)} up to the first row to score, where "
                f"the pace before and after gives {thin * usual:,.0f}: it may be sampled, "
                "filtered or partly loaded",
                times,
            )
            return


def _stretch_starts(history: Coverage, end: float, length: float) -> tuple[Floats, bool]:
    """Return the starts of the last whole weeks, latest first, or a panel's last times."""
    periods = [end]
    while len(periods) <= _STRETCHES and periods[-1] > history.rows.first:
        periods.append(history.rows.last_before(periods[-1]))
    if is_panel := bool((np.diff(periods) < -length).all()):
        return np.array(periods[1:]), is_panel
    starts = end - length * np.arange(1.0, _STRETCHES + 1)
    return starts[starts >= history.rows.first], is_panel


def _is_fewer(count: float, expected: float) -> bool:
    """Say whether a count is thinned, and by more than chance."""
    return bool(count < min(_THINNED * expected, expected - 4 * np.sqrt(expected + count)))


def _least_in_training(spec: HistorySpec, history: Coverage) -> float:
    """Return training's slowest pace, for as many entities as the history has."""
    pairs = zip(history.entities, spec.entity_counts, strict=False)
    return min([1, *(len(keys) / usual for keys, usual in pairs)]) * spec.min_rows / spec.min_past


def _was_quiet_a_year_before(
    spec: HistorySpec, history: Coverage, ends: Floats, length: float, steady: float
) -> bool:
    """Say whether the history has the same stretches a year earlier, and they were thin too."""
    ends = ends - 365 * DAY
    if spec.time.kind != "date" or ends[-1] - length < history.rows.first:
        return False
    return bool(2 * history.rows.count(ends - length, ends).max() < steady)


def _pace(spec: HistorySpec, history: Coverage, times: Floats, rows: int) -> float:
    """Return how many rows to score there are for each unit of time; 0 if too few to tell."""
    # Under a day of rows may be its busiest hours.
    span = max(
        times[-1] - history.rows.last_before(times[0]), DAY if spec.time.kind == "date" else 0.0
    )
    return rows / span if rows >= _MANY else 0.0
