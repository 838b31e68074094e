"""The histogram bins of a column, for the drift check."""

import numpy as np
from msgspec import Struct, structs

from rarecast._core.arrays import Floats, Ints
from rarecast._features.inputs import Input

BINS = 18  # for every column, so that the counts are one array; unused bins stay empty
MISSING = BINS - 1
_QUANTILES = (0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.99)
_MAX_NAMED_BINS = 12
_MIN_CATEGORY_ROWS = 3


class Bins(Struct, frozen=True):
    """A number's edges, or a category's bin for each code. A date is only present or missing."""

    name: str
    edges: tuple[float, ...] = ()
    of_code: bytes | None = None
    # The categories that have their own bin; for a text, what is binned.
    labels: tuple[str, ...] = ()

    def bin_of(self, values: Floats) -> Ints:
        """Return the bin of each value."""
        missing = np.isnan(values)
        if self.of_code is None:
            return np.where(missing, MISSING, np.searchsorted(self.edges, values))
        table = np.append(np.frombuffer(self.of_code, np.uint8), MISSING)
        return table[np.where(missing, -1, values).astype(np.int64)]

    def median(self, shares: Floats) -> float:
        """Interpolate a number's median from the shares of its bins. Other kinds give NaN."""
        below = np.cumsum(shares[:MISSING])
        if not self.edges:
            return np.nan
        return float(np.interp(below[-1] / 2, below[: len(self.edges)], self.edges))

    def values_in(self, bins: Ints, random: np.random.Generator) -> Floats:
        """Draw a value from each of these bins. A date's is missing, as its range is not kept."""
        values = np.full(len(bins), np.nan)
        for bin_index in set(bins.tolist()) - {MISSING}:
            rows = np.flatnonzero(bins == bin_index)
            if self.of_code is not None:
                codes = np.flatnonzero(np.frombuffer(self.of_code, np.uint8) == bin_index)
                values[rows] = random.choice(codes, len(rows))
            elif self.edges:
                lower, upper = np.take(self.edges, [bin_index - 1, bin_index], mode="clip")
                share = random.random(len(rows))
                values[rows] = (1 - share) * lower + share * upper
        return values

    @property
    def is_text(self) -> bool:
        """Whether the values are a text's scores."""
        return self.of_code is None and bool(self.labels)

    @property
    def ranges(self) -> list[tuple[int, int]]:
        """The ranges of bins to test, as first and last: each category bin, or each tail."""
        if self.of_code is not None:
            return [(index, index) for index in range(MISSING)]
        top = len(self.edges)
        return [*((0, last) for last in range(top)), *((first + 1, top) for first in range(top))]


def choose_bins(spec: Input, values: Floats) -> Bins:
    """Choose bins that cover both the bulk of a column and its tails."""
    name, known = spec.column.name, values[np.isfinite(values)]
    if spec.column.kind == "category":
        return _category_bins(spec, known.astype(np.int64))
    if spec.column.kind == "text":
        return structs.replace(number_bins(name, known), labels=("whose words score",))
    # New dates are always later, so only the share of missing ones is checked.
    return Bins(name) if spec.column.kind == "date" else number_bins(name, known)


def number_bins(name: str, values: Floats) -> Bins:
    """Put edges between the values, so that a change of float format cannot move a value across."""
    if not len(values):
        return Bins(name)
    distinct, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    margin = np.abs(distinct[[0, -1]]).max() * 1e-3 or 1e-9
    with np.errstate(over="ignore"):
        below, above = np.nan_to_num([distinct[0] - margin, distinct[-1] + margin])
    between = [below, *(distinct[1:] / 2 + distinct[:-1] / 2), above]
    # The commonest value is set apart, or a column of mostly zeros would have no other edge.
    commonest = int(counts.argmax())
    chosen = {0, commonest, commonest + 1, len(distinct)}
    if len(distinct) > 1:
        chosen.update(np.quantile(inverse[inverse != commonest], _QUANTILES, method="lower") + 1)
    return Bins(name, tuple(float(between[index]) for index in sorted(chosen)))


def _category_bins(category: Input, codes: Ints) -> Bins:
    levels = category.levels
    counts = np.bincount(codes, minlength=len(levels))
    if "" in levels:
        counts[levels.index("")] = 0
    # Very rare categories share the bin of unseen categories, since equally rare categories in new
    # rows will be unseen.
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= _MIN_CATEGORY_ROWS)]
    named = order[order < len(category.common_levels)][:_MAX_NAMED_BINS]
    pooled = order[~np.isin(order, named)]
    of_code = np.full(len(levels), MISSING, np.uint8)
    of_code[named] = np.arange(len(named))
    before = np.cumsum(counts[pooled]) - counts[pooled]
    of_code[pooled] = _MAX_NAMED_BINS + before * (MISSING - _MAX_NAMED_BINS) // max(
        counts[pooled].sum(), 1
    )
    labels = tuple(levels[code] for code in named)
    return Bins(category.column.name, of_code=of_code.tobytes(), labels=labels)
