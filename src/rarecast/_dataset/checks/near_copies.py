"""Finding events that lie very near each other: one customer's, or made by noise or by SMOTE."""

import numpy as np

from rarecast._core.arrays import Floats, Ints
from rarecast._core.finding import Finding
from rarecast._dataset.sample import Sample
from rarecast._features.inputs import Schema
from rarecast._findings.labels import NEAR_COPIES
from rarecast._tables.names import listed

_MIN_EVENTS, _MAX_EVENTS, _PROBES = 60, 50_000, 100
_MIN_COLUMNS, _MAX_COLUMNS = 3, 30
_NEIGHBOURS = 30
# The nearest neighbour is very close if the ball that reaches it has under these shares of the
# volume and of the radius of the ball that reaches the farthest.
_CLOSE_VOLUME, _CLOSE_RADIUS = 0.001, 0.15
_IN_LINE = 1 - 1e-6  # the cosine of the angle between two neighbours
_SAME_PLACE = 0.02  # the relative difference between the distances of two neighbours in line
_MIN_SHARE, _TIMES_CHANCE = 0.5, 5
# Two columns may be a position if this share of the events that are adjacent in one of them are
# within this part of the other's spread.
_MIN_ADJACENT, _NEAR = 0.1, 0.01
_MAX_PAIRED, _MAX_ADJACENT = 200, 500  # columns, and pairs of adjacent events
_OWN_PLACE = 0.0125  # an event's distance to its nearest neighbour, over that to its farthest


def near_copy_findings(sample: Sample, schema: Schema) -> list[Finding]:
    """Refuse a table in which far more events than non-events look derived from neighbours."""
    targets = sample.targets
    events = np.flatnonzero(targets.event)
    if targets.cluster is not None:  # the rows of one group are expected to be alike
        events = events[np.unique(targets.cluster[events], return_index=True)[1]]
    events = events[:_MAX_EVENTS]
    if len(events) < _MIN_EVENTS:
        return []
    continuous = [
        index
        for index, column in enumerate(schema.columns)
        if column.kind == "number" and _is_continuous(sample.matrix[events, index])
    ]
    others = np.flatnonzero(~targets.event)
    tests = [(pair, _share_at_own_places) for pair in _positions(sample.matrix, events, continuous)]
    if len(continuous) >= _MIN_COLUMNS:
        tests.insert(0, (continuous[:_MAX_COLUMNS], _share_made))
    for columns, measure in tests:
        points = sample.matrix[:, columns]
        if (share := measure(_complete(points, events), _complete(points, others))) >= _MIN_SHARE:
            return [NEAR_COPIES(share=share, names=listed(schema.columns[j].name for j in columns))]
    return []


def _positions(matrix: Floats, events: Ints, continuous: list[int]) -> list[list[int]]:
    """Pair each column with the one that its adjacent events are most often near in as well."""
    columns, pairs = continuous[:_MAX_PAIRED], set()
    if len(columns) < 2:
        return []
    points = matrix[events[:, None], columns]
    points = np.where(np.abs(points) < 1e100, points, np.nan)
    reach = _NEAR * np.array([_spread(values[~np.isnan(values)]) for values in points.T])
    for j, values in enumerate(points.T):
        order = np.argsort(values)[: np.isfinite(values).sum()]
        step = 1 + len(order) // _MAX_ADJACENT
        near = (np.abs(points[order[1::step]] - points[order[:-1:step]]) < reach).sum(axis=0)
        near[j] = 0
        if near.max() * step > _MIN_ADJACENT * len(order):
            pairs.add(frozenset((columns[j], columns[near.argmax()])))
    return sorted(map(sorted, pairs))


def _spread(points: Floats) -> Floats:
    """Return the width of each column's middle four fifths, or 1 where that has none."""
    width = np.subtract(*np.quantile(points, [0.9, 0.1], axis=0)) if len(points) else 0.0
    return np.where(width > 1e-50, width, 1.0)


def _complete(points: Floats, rows: Ints) -> Floats:
    return np.asarray(points[rows][(np.abs(points[rows]) < 1e100).all(axis=1)])


def _share_made(events: Floats, others: Floats) -> float:
    """Return the share of the events that look derived, or 0 if the non-events often do too."""
    # Distances depend on the number of points, so as many non-events are compared.
    others = others[np.random.default_rng(0).permutation(len(others))[: len(events)]]
    if len(others) < _MIN_EVENTS or (share := _share_derived(events)) < _MIN_SHARE:
        return 0.0
    return share if share >= _TIMES_CHANCE * _share_derived(others) else 0.0


def _share_at_own_places(events: Floats, others: Floats) -> float:
    """Return the share of the events that lie with a few others, far nearer than any non-event.

    Those are a customer's home. A risky district has many events, or has non-events among them.
    """
    from scipy.spatial.distance import cdist

    events = np.unique(events, axis=0)
    if min(len(events), len(others)) < _MIN_EVENTS:
        return 0.0
    spread = _spread(events)
    events, others = events / spread, others / spread
    probes = events[:: 1 + len(events) // _PROBES]
    distances = np.partition(cdist(probes, events), (1, _NEIGHBOURS), axis=1)
    nearest, farthest = distances[:, 1], distances[:, _NEIGHBOURS]
    is_close = nearest < _OWN_PLACE * farthest
    if is_close.mean() < _MIN_SHARE:
        return 0.0
    to_other = cdist(probes, others).min(axis=1)
    return float(np.mean(is_close & (nearest < _CLOSE_RADIUS * to_other) & (to_other < farthest)))


def _is_continuous(values: Floats) -> bool:
    return 2 * len(np.unique(values[np.isfinite(values)])) > len(values)


def _share_derived(points: Floats) -> float:
    """Return the share of the points that have a very close neighbour, or are in line with two."""
    from scipy.spatial.distance import cdist

    points = np.unique(points, axis=0)
    if len(points) <= _NEIGHBOURS:
        return 0.0
    points = points / _spread(points)
    probes = points[:: 1 + len(points) // _PROBES]
    nearest = np.argpartition(cdist(probes, points), (0, _NEIGHBOURS), axis=1)
    steps = points[nearest[:, 1 : _NEIGHBOURS + 1]] - probes[:, None]
    lengths = np.linalg.norm(steps, axis=2).clip(1e-150)
    directions = steps / lengths[:, :, None]
    cosines = np.triu(directions @ directions.transpose(0, 2, 1), 1)
    # Two neighbours in one place are copies of each other, and say nothing about the point.
    cosines[(cosines > 0) & np.isclose(lengths[:, :, None], lengths[:, None], _SAME_PLACE)] = 0
    close = min(_CLOSE_RADIUS, _CLOSE_VOLUME ** (1 / points.shape[1]))
    is_close = lengths.min(axis=1) < close * lengths.max(axis=1)
    return float(np.mean(is_close | (np.abs(cosines).max(axis=(1, 2)) > _IN_LINE)))
