"""Finding events that were made from other events: by adding noise, or by interpolating (SMOTE)."""

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._core.finding import Finding
from rarecast._dataset.sample import Sample
from rarecast._features.inputs import Schema
from rarecast._findings.labels import NEAR_COPIES

_MIN_EVENTS, _MAX_EVENTS, _PROBES = 60, 50_000, 100
_MIN_COLUMNS, _MAX_COLUMNS = 3, 30
_NEIGHBOURS = 30
# The nearest neighbour is very close if the ball that reaches it has under these shares of the
# volume and of the radius of the ball that reaches the farthest.
_CLOSE_VOLUME, _CLOSE_RADIUS = 0.001, 0.15
_IN_LINE = 1 - 1e-6  # the cosine of the angle between two neighbours
_SAME_PLACE = 0.02  # the relative difference between the distances of two neighbours in line
_MIN_SHARE, _TIMES_CHANCE = 0.5, 5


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
    ][:_MAX_COLUMNS]
    if len(continuous) < _MIN_COLUMNS:
        return []
    points = sample.matrix[:, continuous]
    is_complete = np.asarray((np.abs(points) < 1e100).all(axis=1))
    events, others = events[is_complete[events]], np.flatnonzero(is_complete & ~targets.event)
    # Distances depend on the number of points, so as many non-events are compared.
    others = np.random.default_rng(0).permutation(others)[: len(events)]
    if len(others) < _MIN_EVENTS or (share := _share_derived(points[events])) < _MIN_SHARE:
        return []
    if share < _TIMES_CHANCE * _share_derived(points[others]):
        return []
    return [NEAR_COPIES(share=share)]


def _is_continuous(values: Floats) -> bool:
    return 2 * len(np.unique(values[np.isfinite(values)])) > len(values)


def _share_derived(points: Floats) -> float:
    """Return the share of the points that have a very close neighbour, or are in line with two."""
    from scipy.spatial.distance import cdist

    points = np.unique(points, axis=0)
    if len(points) <= _NEIGHBOURS:
        return 0.0
    spread = np.subtract(*np.quantile(points, [0.9, 0.1], axis=0))
    points = points / np.where(spread > 1e-50, spread, 1)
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
