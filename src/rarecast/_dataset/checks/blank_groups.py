"""Telling rows that have lost their group from rows that stand alone, as a guest's do."""

from collections.abc import Iterator, Sequence

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._dataset.checks.twins import MAX_COMPARED, SOME_REPEATS
from rarecast._dataset.profile import DataProfile
from rarecast._findings.labels import GROUPS_UNKNOWN
from rarecast._rows.row_key import cell_keys

_CLUSTERED = 1.5  # pairs of events within a group, over those that chance would give
_MIN_PAIRS = 10  # of rows in one group, to learn which columns are its traits
# A trait's tolerance covers this share of those pairs, and under this share of all pairs.
_WITHIN, _BETWEEN = 0.8, 0.65
_PROBES = 200  # events of each kind, whose closest event is sought
_MIN_COMPARED = 2  # named groups with events, times their share of the events, to judge by
# Shares of the events with no group that have a close match: by chance, and the least that counts.
_BY_CHANCE, _MIN_MATCHED = 0.05, 0.2


def blank_group_findings(
    profile: DataProfile, features: Sequence[Column], group: Column | None
) -> list[Finding]:
    """Refuse many rows with no group, if they may belong with other rows.

    Each such row is a group of its own. If it truly belongs to another, it gives that one away.
    """
    rows = profile.targets
    if group is None or rows.group is None:
        return []
    is_blank = rows.group == rows.position
    stands_for = np.where(rows.event, 1, 1 / profile.keep_rate)
    if (share := np.average(is_blank, weights=stands_for)) <= SOME_REPEATS:
        return []
    named = (values[~is_blank] for values in (rows.group, rows.event, stands_for))
    can_matter = share > 0.5 or _events_cluster(*named)
    if can_matter and not _stand_alone(profile, features, rows.group, is_blank):
        return [GROUPS_UNKNOWN(group=group.name, share=share)]
    return []


def _events_cluster(group: Ints, event: Bools, stands_for: Floats) -> bool:
    index = np.unique(group, return_inverse=True)[1]
    events, sizes = np.bincount(index, event), np.bincount(index, stands_for)
    by_chance = events.sum() / sizes.sum() * (events @ (sizes - 1)) / 2
    return bool(events @ (events - 1) / 2 > _CLUSTERED * by_chance + 3 * np.sqrt(by_chance + 1))


def _stand_alone(
    profile: DataProfile, features: Sequence[Column], group: Ints, is_blank: Bools
) -> bool:
    """Say whether events with no group match other events no better than separate groups' do.

    They are compared in the traits that a group's rows share, which is how a model would know them.
    """
    random = np.random.default_rng(0)
    events = random.permutation(np.flatnonzero(profile.targets.event))[:MAX_COMPARED]
    blank, named = events[is_blank[events]][:_PROBES], events[~is_blank[events]]
    known = random.permutation(named[np.unique(group[named], return_index=True)[1]])[:_PROBES]
    # Only named events are surely of another group, and they are a part of the possible matches.
    part = len(named) / len(events)
    if not len(blank) or part * len(known) < _MIN_COMPARED:
        return not len(blank)
    probes = np.append(blank, known)
    likeness = np.zeros((len(probes), len(events)), np.float32)
    for ranks, tolerance in _traits(profile, features, group):
        # A value that is usual among the rows with no group, such as a default, says nothing.
        shares = [
            _share_near(ranks[probes], among, tolerance) for among in (ranks, ranks[is_blank])
        ]
        agree = np.abs(ranks[probes, None] - ranks[events]) <= tolerance
        likeness -= agree * np.log(np.maximum(*shares), dtype=np.float32)[:, None]
    likeness[group[probes, None] == group[events]] = 0
    apart = likeness[len(blank) :, ~is_blank[events]].max(axis=1)
    close = np.quantile(apart, 1 - _BY_CHANCE * part, method="higher")
    matched = (likeness[: len(blank)].max(axis=1) > close).sum()
    expected = len(blank) * (_BY_CHANCE + 1 / (part * len(known)))
    return bool(matched <= max(_MIN_MATCHED * len(blank), expected + 3 * np.sqrt(expected + 1)))


def _traits(
    profile: DataProfile, features: Sequence[Column], group: Ints
) -> Iterator[tuple[Ints, float]]:
    """Yield the ranks of each column that varies little within a group, and by how much it does."""
    order = np.argsort(group, kind="stable")
    in_one_group = group[order[1:]] == group[order[:-1]]
    if in_one_group.sum() < _MIN_PAIRS:
        return
    for column in features:
        keys = cell_keys(profile.frame, column)
        ranks = np.sort(keys).searchsorted(keys)
        tolerance = float(np.quantile(np.abs(np.diff(ranks[order]))[in_one_group], _WITHIN))
        if _share_near(ranks, ranks, tolerance).mean() < _BETWEEN:
            yield ranks, tolerance


def _share_near(ranks: Ints, among: Ints, tolerance: float) -> Floats:
    ordered = np.sort(among)
    near = ordered.searchsorted(ranks + tolerance, "right") - ordered.searchsorted(
        ranks - tolerance
    )
    return np.asarray(near / len(among))
