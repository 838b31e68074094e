"""Numbers that stand in for dates, and for categories with too many levels to split on."""

from itertools import combinations

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._features.derived import Derived, Deriver, Operation
from rarecast._features.schema import Schema

_PRIOR_EVENTS = np.geomspace(0.5, 500, 25)
_MOST_DATES_COMPARED = 4
_DAYS_FOR_A_CYCLE: dict[Operation, int] = {"weekday": 7, "day": 31, "day_of_year": 366}


def calendar_features(schema: Schema, matrix: Floats) -> list[Derived]:
    """Return the cycles that each date column spans, and the intervals between the columns."""
    dates = [index for index, column in enumerate(schema.columns) if column.kind == "date"]
    features = [
        Derived("difference", pair) for pair in combinations(dates[:_MOST_DATES_COMPARED], 2)
    ]
    for index in dates:
        days = matrix[~np.isnan(matrix[:, index]), index]
        span = np.ptp(days) if len(days) else 0
        features += [
            Derived(part, (index,)) for part, least in _DAYS_FOR_A_CYCLE.items() if span >= least
        ]
        features.append(Derived("hour", (index,)))
    values = Deriver.pack(features).extend(matrix)[:, matrix.shape[1] :]
    return [f for f, column in zip(features, values.T, strict=True) if len(np.unique(column)) > 1]


def level_indices(codes: Floats, levels: int) -> Ints:
    """Return codes as indices into a table whose last entry serves unknown codes."""
    return np.where(np.isnan(codes), levels, codes).astype(np.int64)


def level_counts(indices: Ints, levels: int) -> Floats:
    """Return a table of how common each level is."""
    return np.log(np.maximum(np.bincount(indices, minlength=levels + 1), 1))


def level_medians(indices: Ints, levels: int, values: Floats) -> Floats:
    """Return a table of each level's median, missing where under two rows have a value."""
    indices, values = indices[~np.isnan(values)], values[~np.isnan(values)]
    ordered = values[np.lexsort((values, indices))]
    counts = np.bincount(indices, minlength=levels + 1)
    enough = counts >= 2
    starts, counts = (np.cumsum(counts) - counts)[enough], counts[enough]
    medians = np.full(levels + 1, np.nan)
    medians[enough] = ordered[starts + (counts - 1) // 2] / 2 + ordered[starts + counts // 2] / 2
    return medians


def level_risks(
    indices: Ints, levels: int, event: Bools, weight: Floats, slices: Ints
) -> tuple[Floats, Floats]:
    """Return a table of each level's log relative risk, and each row's from the other slices.

    A row whose own label went into its value would teach the model to trust the value too much.
    Risks are shrunk by a gamma prior, whose strength is the one most likely to give these counts.
    """
    from scipy.special import gammaln

    cells, size = slices * (levels + 1) + indices, (slices.max() + 1) * (levels + 1)
    rate = np.average(event, weights=weight)
    observed = np.bincount(cells, weight * event, size).reshape(-1, levels + 1)
    expected = np.bincount(cells, weight * rate, size).reshape(-1, levels + 1)
    seen, due, a = observed.sum(axis=0), expected.sum(axis=0), _PRIOR_EVENTS[:, None]
    likelihood = gammaln(seen + a) - gammaln(a) + a * np.log(a) - (seen + a) * np.log(due + a)
    prior = _PRIOR_EVENTS[likelihood.sum(axis=1).argmax()]
    from_others = np.log((seen - observed + prior) / (due - expected + prior))
    return np.log((seen + prior) / (due + prior)), from_others.ravel()[cells]
