"""The drift reference, which summarises the training rows, and the test of new rows against it.

A change is reported only if it is both large and statistically significant. The first condition
prevents alarms over trivial changes in a long file, and the second over noise in a short one.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct, structs

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._drift.bins import Bins, choose_bins, number_bins
from rarecast._drift.statistics import (
    Change,
    Histograms,
    Shift,
    find_change,
    find_shift,
    find_tail_shift,
)
from rarecast._features.inputs import Schema, is_unseen
from rarecast._metrics.scores import Scored

C = TypeVar("C", bound=Change)

_MAX_BINNED_ROWS = 2048  # rows of a batch; enough to see any shift that counts as large
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_MIN_ROWS = 5
_MIN_RENAMED = 20  # rows


class ScoreSummary(Struct, frozen=True, eq=False):
    """The distribution of the held-out rows' probabilities."""

    histogram: Histograms
    mean: float
    flag_rate: float | None  # None where it depends on costs that were not kept


class DriftReference(Struct, frozen=True, eq=False):
    """Bins and their shares in the training data. It holds no rows.

    Weighted data has two of each summary, as new rows may be drawn like the table's rows or like
    the population that the weights stand for. A change must show against both.
    """

    column_bins: tuple[Bins, ...]
    columns: tuple[Histograms, ...]
    score_bins: Bins
    scores: tuple[ScoreSummary, ...]
    by_class: tuple[Histograms, ...] = ()  # the columns of the non-events, then of the events


@dataclass(frozen=True)
class DriftCounts:
    """Totals over new rows, which can be added across batches."""

    columns: Histograms
    scores: Histograms
    probability: float
    flagged: int | None  # None where the model's threshold or costs do not decide
    rows: int

    def __add__(self, other: "DriftCounts") -> "DriftCounts":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        sums: list[Any] = [None if total is None else total + more for total, more in pairs]
        return DriftCounts(*sums)


def build_reference(
    schema: Schema,
    matrix: Floats,
    probability: Floats,
    flagged: Bools | None,
    event: Bools,
    weight: Floats | None = None,
    group: Ints | None = None,
) -> DriftReference:
    """Summarise a uniform sample of the training rows, with their held-out probabilities."""
    # Bin shares are biased on the rows that chose the edges, so the other rows are counted.
    for_edges = np.random.default_rng(0).permutation(len(matrix)) < len(matrix) // 3
    bins = tuple(
        choose_bins(input_, matrix[for_edges, i]) for i, input_ in enumerate(schema.inputs)
    )
    weightings = [np.ones(len(matrix))] if weight is None else [np.ones(len(matrix)), weight]
    columns = [Histograms.of(bins, matrix[~for_edges].T, w[~for_edges]) for w in weightings]
    effective_rows = math.inf
    if group is not None:
        # A group's rows may move together, so the effective sample size is that of the groups. It
        # is halved to allow for the groups among the new rows too.
        sizes = np.unique(group, return_counts=True)[1]
        effective_rows = float(sizes.sum() ** 2 / (sizes @ sizes) / 2)
    scores = _summarise(Scored(probability, event, weight), flagged, effective_rows)
    classes = [~for_edges & ~event, ~for_edges & event]
    by_class = tuple(Histograms.of(bins, matrix[rows].T, weightings[-1][rows]) for rows in classes)
    return DriftReference(
        bins,
        tuple(
            histograms.with_max_rows(effective_rows) for histograms in columns if histograms.weight
        ),
        *scores,
        by_class if all(histograms.weight for histograms in by_class) else (),
    )


def at_event_rate(reference: DriftReference, rate: float) -> DriftReference:
    """Return the reference whose population has the same two classes, mixed at another rate."""
    if not reference.by_class:
        return reference
    (non_events, events), table = reference.by_class, reference.columns[0]
    mixed = non_events.scaled_to(1 - rate) + events.scaled_to(rate)
    return structs.replace(reference, columns=(table, mixed.with_max_rows(table.rows)))


def rescored(
    reference: DriftReference, probabilities: Scored, flagged: Bools | None
) -> DriftReference:
    """Return the reference of the same model under another calibration or threshold."""
    score_bins, scores = _summarise(probabilities, flagged, reference.scores[0].histogram.rows)
    return structs.replace(reference, score_bins=score_bins, scores=scores)


def _summarise(
    scored: Scored, flagged: Bools | None, effective_rows: float
) -> tuple[Bins, tuple[ScoreSummary, ...]]:
    sample = np.random.default_rng(0).choice(scored.score, 2000, p=scored.counts / scored.rows)
    bins = number_bins("probability", sample)
    unweighted = structs.replace(scored, weight=None, weight_squared=None)
    return bins, tuple(
        ScoreSummary(
            Histograms.of(
                (bins,), rows.score[None], rows.weights, rows.squared_weights
            ).with_max_rows(effective_rows),
            float(np.average(rows.score, weights=rows.weights)),
            None if flagged is None else float(np.average(flagged, weights=rows.weights)),
        )
        for rows in ([scored] if scored.weight is None else [unweighted, scored])
        if rows.weights.any()
    )


def drift_counts(
    reference: DriftReference, matrix: Floats, probability: Floats, flagged: Bools | None
) -> DriftCounts:
    """Count a batch. The histograms of a long batch come from a fixed, evenly spread sample."""
    rows = len(matrix)
    sample = np.arange(min(rows, _MAX_BINNED_ROWS))
    if rows > _MAX_BINNED_ROWS:  # an irrational stride cannot coincide with a cycle in the rows
        sample = np.sort((sample * _GOLDEN_RATIO % 1 * rows).astype(np.int64))
    weight = np.full(len(sample), rows / max(len(sample), 1))
    return DriftCounts(
        Histograms.of(reference.column_bins, matrix[sample].T, weight),
        Histograms.of((reference.score_bins,), probability[None, sample], weight),
        float(probability.sum()),
        None if flagged is None else int(np.count_nonzero(flagged)),
        rows,
    )


def renamed_rows(reference: DriftReference, index: int, codes: Floats) -> int:
    """Count a category's unseen values, if they have taken the place of a common level."""
    unseen = int(np.count_nonzero(is_unseen(codes)))
    if unseen < _MIN_RENAMED or not reference.columns:
        return 0
    bins = reference.column_bins[index]
    named = len(bins.labels)
    expected = reference.columns[0].shares(index)[:named] * len(codes)
    is_gone = np.bincount(bins.bin_of(codes), minlength=named)[:named] == 0
    is_renamed = (is_gone & (unseen / 2 < expected) & (expected < 2 * unseen)).any()
    return unseen if is_renamed else 0


@dataclass(frozen=True)
class Drift:
    """What has moved since training."""

    columns: tuple[Shift, ...] = ()
    scores: Change | None = None  # a change of the scores' mean, or a Shift into one tail
    alert_rate: Change | None = None


def detect_drift(reference: DriftReference, counts: DriftCounts) -> Drift:
    """Compare the columns, the scores and the alert rate of new rows with the reference."""
    if counts.rows < _MIN_ROWS:
        return Drift()

    def change(old: ScoreSummary, rate: float | None, total: float | None) -> Change | None:
        if rate is None or total is None:
            return None
        return find_change(rate, old.histogram.rows, total / counts.rows, counts.rows)

    columns = (
        against_all(find_shift(old, counts.columns, index, bins) for old in reference.columns)
        for index, bins in enumerate(reference.column_bins)
    )
    # Out-of-fold scores come from single bag models, so the ensemble's scores vary less even
    # without drift.
    scores = against_all(
        change(old, old.mean, counts.probability)
        or find_tail_shift(old.histogram, counts.scores, reference.score_bins)
        for old in reference.scores
    )
    alert_rate = against_all(change(old, old.flag_rate, counts.flagged) for old in reference.scores)
    return Drift(tuple(filter(None, columns)), scores, alert_rate)


def against_all(changes: Iterable[C | None]) -> C | None:
    """Return the last change, if there is one against every summary of the training rows."""
    listed = list(changes)
    return listed[-1] if listed and all(listed) else None
