"""What entities mean for a training table: which are inputs, and which the intervals allow for."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from rarecast._core.arrays import Bools, Ints
from rarecast._core.column import Column
from rarecast._dataset.profile import DataProfile
from rarecast._rows.bound import BoundTable
from rarecast._rows.targets import cluster_keys

_MIN_EVENTS_PER_ENTITY = 10
_MIN_CLUSTERS = 30  # fewer cannot estimate a variance


def has_events_to_encode(profile: DataProfile, entity: Column, training: Bools) -> bool:
    """Say whether an entity's name is worth learning, as a region's is and a card's is not."""
    entities = profile.frame[entity.name].filter(training).n_unique()
    return bool(profile.targets.event[training].sum() >= _MIN_EVENTS_PER_ENTITY * entities)


def finest_entity(profile: DataProfile, entities: Sequence[Column], training: Bools) -> Ints | None:
    """Return the training rows' keys of the entity with the most values, which may be people."""
    keys = (cluster_keys(profile.frame, e, profile.targets.position)[training] for e in entities)
    return max(keys, key=lambda key: len(np.unique(key)), default=None)


def with_cluster_entity(
    table: BoundTable, profile: DataProfile, entities: Sequence[Column], training: Bools
) -> tuple[BoundTable, DataProfile]:
    """Give the rows the entity within which the labels are most alike, unless they have groups."""
    targets = profile.targets
    if table.reader.roles.group:
        return table, profile
    keys = {entity: cluster_keys(profile.frame, entity, targets.position) for entity in entities}
    event = targets.event[training]
    represented = np.where(event, 1, 1 / profile.keep_rate)
    residual = represented * (event - np.average(event, weights=represented))
    variances = {}
    for entity, key in keys.items():
        totals = np.bincount(np.unique(key[training], return_inverse=True)[1], residual)
        if len(totals) >= _MIN_CLUSTERS:
            variances[entity] = totals @ totals
    if not variances:
        return table, profile
    entity = max(variances, key=variances.__getitem__)
    reader = replace(table.reader, roles=structs.replace(table.reader.roles, entity=entity))
    return replace(table, reader=reader), replace(
        profile, targets=replace(targets, entity=keys[entity])
    )
