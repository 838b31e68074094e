"""Refusing a horizon that few rows reach, and a time to the event that is taken for a feature."""

import re
from collections.abc import Sequence

import numpy as np

from rarecast._core.arrays import Bools, Floats
from rarecast._core.column import Column, Roles
from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._dataset.profile import DataProfile
from rarecast._findings.labels import HORIZON_UNREACHED, TIME_TO_EVENT
from rarecast._rows.targets import Targets

_MIN_ROWS, _MIN_SHARE = 30, 0.01  # that must reach the horizon
_WELL_REACHED = 0.9  # the quantile of the durations that a message suggests
_UNIT = "(days|weeks|months|quarters|years|yrs|hours)"
# Each is matched to a name's words, joined by spaces. An age or a tenure is a sound feature.
_NAMED_FOR_FOLLOW_UP = re.compile(
    rf"^(follow ?up|tte|futime|stime)$|\b((follow ?up|surv|survival|event|os|pfs) ?(time|{_UNIT})"
    rf"|(time|{_UNIT}) (to|until|till) (event|fail\w*|death|default|churn|relapse|end|exit)"
    rf"|(time|{_UNIT}) (observed|watched|survived|followed|of follow ?up))\b"
)
_NAMED_AS_A_LENGTH = re.compile(rf"(time|duration|lifetime|survival|{_UNIT})( (in )?{_UNIT})?")
_NAMED_AS_AN_END = re.compile(r"event|status|death|dead|died|failed|censored|observed")
_MIN_EVENTS, _MIN_VALUES = 20, 10
# The gap between the classes' distribution functions: in Kolmogorov's units, and as a share.
_BEYOND_CHANCE, _APART, _FAR_APART = 2.2, 0.05, 0.15
_AT_THE_END, _NEARLY_NONE = 0.1, 0.02  # of the non-events; and of the events expected among them
_SOME = 0.03  # of the events


def horizon_findings(table: str, rows: Targets, keep_rate: float, roles: Roles) -> list[Finding]:
    """Refuse a horizon beyond nearly all the follow-up, or before every event."""
    if (follow_up := roles.follow_up) is None or rows.duration is None:
        return []
    place, horizon = f'{table}, column "{follow_up.duration.name}"', follow_up.horizon
    if not rows.event.any():
        raise DataError(
            f"{place}: no event happens within the horizon, {horizon:,g}. Give a longer horizon "
            "(--horizon), in the column's unit; a column of durations is read in seconds."
        )
    represented = np.where(rows.event, 1, 1 / keep_rate)
    reaching = represented @ (rows.duration == horizon)
    if reaching >= max(_MIN_ROWS, _MIN_SHARE * represented.sum()):
        return []
    shorter = np.quantile(rows.duration, _WELL_REACHED, weights=represented, method="inverted_cdf")
    return [HORIZON_UNREACHED(place=place, rows=round(reaching), horizon=horizon, shorter=shorter)]


def time_to_event_findings(
    profile: DataProfile, features: Sequence[Column], roles: Roles
) -> list[Finding]:
    """Refuse a number that the event cuts short. A model would read the outcome from it."""
    numbers = [c for c in features if c.kind == "number" and c != roles.time]
    for column in () if roles.time_at_risk else numbers:
        values = profile.frame[column.name].to_numpy()
        is_known = np.isfinite(values)
        values, event = values[is_known], profile.targets.event[is_known]
        if min(event.sum(), (~event).sum()) < _MIN_EVENTS or values.min() < 0:
            continue
        if _stops_at_one_end(values, event) or _is_named_time(column, roles.target, values, event):
            return [TIME_TO_EVENT(column=column.name)]
    return []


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
        return bool(np.abs(ahead).max() > max(_APART, by_chance))
    return bool(ahead.max() > max(_FAR_APART, by_chance) and ahead.max() > -2 * ahead.min())


def _words(name: str) -> str:
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()
