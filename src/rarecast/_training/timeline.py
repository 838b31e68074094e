"""Groups and time together: a group is dated by its last row, so no later row can teach it."""

from collections.abc import Sequence

import numpy as np

from rarecast._tables.table import Batch
from rarecast._training.outcomes import GroupEnds, Outcomes
from rarecast._training.passes import Source


def group_ends(source: Source) -> GroupEnds:
    """Find the latest time of each group."""
    return source.scan("Dating the groups", (), _of_batch, _merge)


def _of_batch(outcomes: Outcomes, batch: Batch) -> GroupEnds:
    assert outcomes.time is not None
    return _merge([GroupEnds(outcomes.unit, outcomes.time)])


def _merge(parts: Sequence[GroupEnds]) -> GroupEnds:
    groups, index = np.unique(np.concatenate([part.groups for part in parts]), return_inverse=True)
    latest = np.full(len(groups), -np.inf)
    np.maximum.at(latest, index, np.concatenate([part.times for part in parts]))
    return GroupEnds(groups, latest)
