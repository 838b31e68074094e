"""Finding the columns that only unlabelled rows have, such as the lab tests between two visits.

Those rows are history and nothing else, so no label is missing from them.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from rarecast._core.arrays import Ints
from rarecast._core.column import Column, Roles
from rarecast._core.runner import Runner
from rarecast._scan import Collector, batches_of, collect
from rarecast._tables.table import Batch, Table

_NEARLY_ALL = 0.9


def columns_of_earlier_rows(
    table: Table, roles: Roles, features: Sequence[Column], runner: Runner
) -> tuple[Column, ...]:
    """Return the numbers and categories that only rows of another kind have.

    Such rows lack a column that the labelled rows have. Otherwise they may be cases whose outcome
    is hidden, with a column such as the reason for a refusal.
    """
    summarise = partial(_filled, roles.target, features)
    counter: Collector[Batch, Ints] = Collector(
        summarise, partial(np.sum, axis=0), [roles.target, *features]
    )
    (labelled, *in_labelled), (unlabelled, *in_others) = collect(batches_of(table, runner), counter)
    counts = list(zip(features, in_labelled, in_others, strict=True))
    lacking = [unlabelled - others for _, own, others in counts if own >= _NEARLY_ALL * labelled]
    return tuple(
        column
        for column, own, others in counts
        if column.kind in ("number", "category")
        and not own
        and 0 < _NEARLY_ALL * others <= max(lacking, default=unlabelled)
    )


def _filled(target: Column, features: Sequence[Column], batch: Batch) -> Ints:
    """Count the labelled and the unlabelled rows, and then their values in each column."""
    has_label = batch.frame[target.name].is_not_null()
    return np.array(
        [
            [rows.sum(), *(batch.frame[column.name].filter(rows).count() for column in features)]
            for rows in (has_label, ~has_label)
        ]
    )
