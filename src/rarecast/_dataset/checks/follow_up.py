"""Refusing a horizon that few rows reach, and a time to the event that is taken for a feature."""

import re
from collections.abc import Sequence
from itertools import combinations, permutations
from math import ceil

import numpy as np
import polars as pl

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.column import Column, FollowUp, Roles
from rarecast._core.errors import DataError, UsageError
from rarecast._core.finding import Finding
from rarecast._core.text import plural
from rarecast._core.time.duration import SECOND, Duration
from rarecast._dataset.profile import DataProfile
from rarecast._findings.labels import (
    HORIZON_UNREACHED,
    TELLS_DURATION,
    TIME_TO_EVENT,
)
from rarecast._metrics.ranking import pairs_won
from rarecast._metrics.survival import LifeTable
from rarecast._rows.censoring import is_censored
from rarecast._rows.targets import Targets

_MIN_ROWS, _MIN_SHARE = 30, 0.01  # that must reach the horizon
_FEWEST_EVENTS, _NEARLY_ALL = 5, 0.95
_WELL_REACHED = 0.9  # the quantile of the durations that a message suggests
_UNIT = "(days|weeks|months|quarters|years|yrs|hours)"
# Each is matched to a name's words, joined by spaces. An age or a tenure is a sound feature.
_NAMED_FOR_FOLLOW_UP = re.compile(
    r"^(follow ?up|tte|futime|stime)$"
    rf"|\b((follow ?up|fu|surv|survival|event|os|pfs) ?(time|{_UNIT})"
    rf"|(time|{_UNIT}) (to|until|till) (event|fail\w*|death|default|churn|relapse|end|exit)"
    rf"|(time|{_UNIT}) (at risk|observed|watched|survived|followed|of follow ?up))\b"
)
_NAMED_AS_A_LENGTH = re.compile(rf"(time|duration|lifetime|survival|{_UNIT})( (in )?{_UNIT})?")
_NAMED_AS_AN_END = re.compile(r"event|status|death|dead|died|failed|censored|observed")
_MIN_EVENTS, _MIN_VALUES = 20, 10
# The gap between the classes' distribution functions: in Kolmogorov's units, and as a share.
_BEYOND_CHANCE, _APART, _FAR_APART = 2.2, 0.05, 0.15
_AT_THE_END, _NEARLY_NONE = 0.1, 0.02  # of the non-events; and of the events expected among them
_SOME = 0.03  # of the events
_TELLS, _TELLS_EXACTLY, _CHANCE = 0.8, 0.98, 0.4  # areas under the ROC curve
_MAX_ENDS, _MAX_PAIRED, _MAX_TERMS = 1000, 30, 12
_UNITS = {"hours": "h", "days": "d", "weeks": "w", "months": "mo", "quarters": "q", "years": "y"}
_NEARLY = 0.99


def horizon_findings(table: str, rows: Targets, represented: Floats, roles: Roles) -> list[Finding]:
    """Refuse a horizon beyond nearly all the follow-up, or before every event."""
    if (follow_up := roles.follow_up) is None or rows.duration is None:
        return []
    place, horizon = f'{table}, column "{follow_up.duration.name}"', follow_up.horizon
    if (events := int(rows.event.sum())) < _FEWEST_EVENTS:
        raise DataError(
            f"{place}: the horizon, {horizon:,g}, holds {plural(events, 'event')}, which is too "
            "few. Give more rows, or a longer horizon (--horizon) in the column's unit; a column "
            "of the type Duration is read in seconds."
        )
    reaching = represented @ (rows.duration == horizon)
    if reaching >= max(_MIN_ROWS, _MIN_SHARE * represented.sum()):
        return []
    assert rows.competes is not None
    ends = LifeTable.of(
        rows.duration, rows.event | rows.competes, np.zeros_like(rows.event), represented
    )
    if ends.aalen_johansen[ends.at_risk >= _MIN_ROWS].max(initial=0) >= _NEARLY_ALL:
        return []  # few reach it because nearly all have ended, so their outcomes are known
    shorter = np.quantile(rows.duration, _WELL_REACHED, weights=represented, method="inverted_cdf")
    return [HORIZON_UNREACHED(place=place, rows=round(reaching), horizon=horizon, shorter=shorter)]


def time_to_event_findings(
    profile: DataProfile, features: Sequence[Column], roles: Roles
) -> list[Finding]:
    """Refuse a number that the event cuts short. A model would read the outcome from it."""
    if roles.follow_up:
        return _telling_findings(profile, features, roles.follow_up)
    numbers = [c for c in features if c.kind == "number" and c != roles.time]
    for column in () if roles.exposure else numbers:
        values = profile.frame[column.name].to_numpy()
        is_known = np.isfinite(values)
        values, event = values[is_known], profile.targets.event[is_known]
        if min(event.sum(), (~event).sum()) < _MIN_EVENTS or values.min() < 0:
            continue
        if _stops_at_one_end(values, event) or _is_named_time(column, roles.target, values, event):
            return [TIME_TO_EVENT(column=column.name)]
    return []


def check_delay_covers_horizon(roles: Roles) -> None:
    """Refuse a back-test whose models would learn ends that came after their periods began."""
    if (follow_up := roles.follow_up) is None or roles.time is None:
        return
    units = [_UNITS[word] for word in _words(follow_up.duration.name).split() if word in _UNITS]
    unit = units[-1] if units and roles.time.kind == "date" else None
    least = _NEARLY * follow_up.horizon * Duration(f"1{unit}").length if unit else 0
    if least > Duration("100y").length:  # the column has the type Duration, and is in seconds
        unit, least = "s", _NEARLY * follow_up.horizon * SECOND
    if Duration(roles.label_delay or 0.0).length <= least:
        example = f", such as {ceil(follow_up.horizon)}{unit}" if unit else ""
        raise UsageError(
            "With duration, a row's outcome is known only a horizon after its time, and a "
            "back-test must not learn it sooner. Give the horizon's length as label_delay "
            f"(--label-delay){example}."
        )


def _telling_findings(
    profile: DataProfile, features: Sequence[Column], follow_up: FollowUp
) -> list[Finding]:
    """Refuse a column, or the difference of two, that follows the duration."""
    rows, name = profile.targets, follow_up.duration.name
    assert rows.duration is not None
    values = {
        column: profile.frame[column.name].to_physical().cast(pl.Float64).to_numpy()
        for column in features
        if column.kind in ("number", "date")
    }
    # Every end is told. A loan's term, or an age at which parts wear out, tells only some.
    assert rows.competes is not None
    ends = rows.event, rows.competes, is_censored(rows, follow_up)
    thirds = [_outer_thirds(rows.duration, marks) for marks in ends]
    thirds = [(early, late) for early, late in thirds if min(len(early), len(late)) >= _MIN_VALUES]
    # A duration in a coarse unit may tell only which rows reached the horizon.
    reached = _some(~np.any(ends, axis=0))
    short = [
        (_some(marks), reached) for marks in ends if min(marks.sum(), len(reached)) >= _MIN_VALUES
    ]
    for column, cells in values.items():
        is_known = np.isfinite(cells)
        known, event = cells[is_known], rows.event[is_known]
        is_last_day = column.kind == "date" and min(event.sum(), (~event).sum()) >= _MIN_EVENTS
        is_last_day = is_last_day and _stops_at_one_end(known - known.min(), event)
        least = _TELLS if len(np.unique(known)) > _MAX_TERMS else _TELLS_EXACTLY
        if (
            is_last_day
            or _tells([(cells[a], cells[b]) for a, b in thirds], least)
            or (short[1:] and _tells([(cells[a], cells[b]) for a, b in short], _TELLS_EXACTLY))
        ):
            subject = f'The column "{column.name}"'
            return [TELLS_DURATION(subject=subject, column=column.name, duration=name)]
    for pair in combinations(list(values)[:_MAX_PAIRED], 2):
        for start, end in permutations(pair) if pair[0].kind == pair[1].kind else ():
            gaps = [tuple(values[end][r] - values[start][r] for r in both) for both in thirds]
            if _tells(gaps, _TELLS_EXACTLY):
                subject = f'The gap from "{start.name}" to "{end.name}"'
                return [TELLS_DURATION(subject=subject, column=end.name, duration=name)]
    return []


def _some(marks: Bools) -> Ints:
    return np.flatnonzero(marks)[:: 1 + marks.sum() // _MAX_ENDS]


def _outer_thirds(duration: Floats, marks: Bools) -> tuple[Ints, Ints]:
    """Return some of the marked rows that ended earliest, and some that ended latest."""
    rows = _some(marks)
    low, high = np.quantile(duration[rows], [1 / 3, 2 / 3]) if len(rows) else (0, 0)
    return rows[duration[rows] <= low], rows[(duration[rows] >= high) & (duration[rows] > low)]


def _tells(thirds: Sequence[Sequence[Floats]], least: float) -> bool:
    """Say whether, for each way to end, a late row's value passes an early one's this often.

    A start date or a risk that hastens censoring only rules out late ends, so it does so less.
    """
    shares = [
        pairs_won(late[np.isfinite(late)], early[np.isfinite(early)]) / (len(early) * len(late))
        for early, late in thirds
    ]
    pairs = sum(min(map(len, both)) for both in thirds)
    return bool(shares and min(shares) >= min(least + _CHANCE / np.sqrt(pairs), _TELLS_EXACTLY))


def _stops_at_one_end(values: Floats, event: Bools) -> bool:
    """Say whether many non-events share the greatest value, and events occur at all times below.

    A sound column's events thin out towards a safe extreme, or lie far below a code for "never".
    """
    end, of_events = values.max(), values[event]
    share = (values[~event] == end).mean()
    expected = share * len(of_events)
    if share < _AT_THE_END or expected < 2 * _MIN_EVENTS:
        return False
    is_spread = min((of_events > 0.8 * end).mean(), (of_events < 0.3 * end).mean()) >= _SOME
    are_absent = (of_events == end).sum() <= _NEARLY_NONE * expected
    return bool(is_spread and are_absent and len(np.unique(of_events)) >= _MIN_VALUES)


def _is_named_time(column: Column, target: Column, values: Floats, event: Bools) -> bool:
    """Say whether a column is named as a duration, and differs between the classes as one would.

    The vaguer the name, the more the events must fall short.
    """
    words = _words(column.name)
    is_clear = _NAMED_FOR_FOLLOW_UP.search(words)
    if not (is_clear or _NAMED_AS_A_LENGTH.fullmatch(words)):
        return False
    if len(np.unique(values[event])) < _MIN_VALUES or (np.diff(values) >= 0).all():  # a clock
        return False
    events, others = np.sort(values[event]), np.sort(values[~event])
    ahead = np.subtract(*(x.searchsorted(values, "right") / len(x) for x in (events, others)))
    by_chance = _BEYOND_CHANCE * np.sqrt(1 / len(events) + 1 / len(others))
    if is_clear or _NAMED_AS_AN_END.fullmatch(_words(target.name)):
        return bool((np.abs(ahead) if is_clear else ahead).max() > max(_APART, by_chance))
    return bool(ahead.max() > max(_FAR_APART, by_chance) and ahead.max() > -2 * ahead.min())


def _words(name: str) -> str:
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()
