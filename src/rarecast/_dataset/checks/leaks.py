"""Finding columns that give the answer away, as those written after the outcome do."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._core.hashing import draw
from rarecast._core.time.duration import DAY
from rarecast._core.time.zones import clock_of
from rarecast._dataset.sample import Sample
from rarecast._features.encodings import level_indices
from rarecast._features.inputs import Schema
from rarecast._findings.columns import LEAKING_COLUMNS, LEAKING_DIFFERENCE
from rarecast._metrics.ranking import pairs_won

_MAX_ROWS_PER_CLASS, _MAX_TEXTS_PER_CLASS, _MAX_CHARACTERS = 15_000, 1000, 2000
_MIN_EVENTS, _MIN_CERTAIN_EVENTS, _BINS_PER_CLASS = 10, 20, 12
_PAIR_ROWS, _MAX_PAIRED, _MAX_DATES = 2000, 40, 5
_AUC, _CERTAIN, _NEARLY_ALL = 0.995, 0.99, 0.9
# The share of the events that must be certain. A sound number may well be certain at its extreme,
# so its ranges need more than single values do.
_SHARE_OF_VALUES, _SHARE_OF_RANGES = 0.2, 0.8
# Where events are common, some are bound to be certain, so a larger share of them must be. From
# `_MAX_RATE` up, certain events are not taken for a leak.
_COMMON_RATE, _SHARE_IF_COMMON, _MAX_RATE = 0.2, 0.5, 1 / 3


def leak_findings(
    sample: Sample, schema: Schema, frame: pl.DataFrame, exposure: Column | None = None
) -> list[Finding]:
    """Refuse the columns that predict the label almost perfectly. ``frame`` holds the sample."""
    rows, labels = _labels_of(sample)
    if labels is None:
        return []
    event, leaking = labels.event, []
    columns = np.ascontiguousarray(sample.matrix[rows].T)
    for feature, values in zip(schema.inputs, columns, strict=True):
        name = feature.column.name
        if feature.levels:
            leaks = labels.follow_values(level_indices(values, len(feature.levels)))
            if feature.had_missing:  # a cell that is filled afterwards may have any of many values
                is_empty = frame[name].is_null().to_numpy()[rows]
                leaks = leaks or labels.follow_values(is_empty.astype(np.int64))
        else:
            leaks = _number_leaks(values, labels)
        if feature.column.kind == "date":  # as where only the events lack a time of day
            local = clock_of(feature.column.zones).reading(np.rint(values * DAY))
            leaks = leaks or _number_leaks(local % DAY, labels)
        if feature.column.kind == "text":
            leaks = leaks or _words_leak(frame[name].alias("").filter(rows), event)
        if leaks and feature.column != exposure:
            leaking.append(f'"{name}"')
    if not leaking:
        return _pair_findings(columns, schema, labels)
    return [LEAKING_COLUMNS(names=", ".join(leaking), is_one=len(leaking) == 1)]


def leaking_numbers(sample: Sample, names: Sequence[str], columns: NDArray[Any]) -> list[str]:
    """Name the columns of numbers that predict the sample's labels almost perfectly."""
    rows, labels = _labels_of(sample)
    pairs = zip(names, columns, strict=True)
    return [name for name, values in pairs if labels and _number_leaks(values[rows], labels)]


def _labels_of(sample: Sample) -> tuple[Bools, "_Labels | None"]:
    """Return the rows to examine, and their labels unless one class has too few."""
    rows, probability = sample.subsample(_MAX_ROWS_PER_CLASS, _MAX_ROWS_PER_CLASS)
    event = sample.targets.event[rows]
    if min(event.sum(), (~event).sum()) < _MIN_EVENTS:
        return rows, None
    half = (draw(sample.seed, "leak check", sample.targets.unit[rows]) < 0.5).astype(np.int64)
    return rows, _Labels(event, 1 / probability, half)


def _pair_findings(columns: Floats, schema: Schema, labels: "_Labels") -> list[Finding]:
    """Refuse a leak in the time between two dates, or between numbers that are often equal."""
    step = 1 + len(labels.event) // _PAIR_ROWS
    some, event = columns[:, ::step], labels.event[::step]
    class_rows = np.bincount(event, minlength=2).clip(1)
    for kind in ("date", "number"):
        indices = [j for j, column in enumerate(schema.columns) if column.kind == kind]
        for a, b in combinations(indices[:_MAX_PAIRED], 2):
            shares = np.bincount(event, some[a] == some[b], 2) / class_rows
            may_leak = (kind == "date" and b in indices[:_MAX_DATES]) or np.ptp(shares) > 0.5
            with np.errstate(invalid="ignore", over="ignore"):
                if may_leak and _number_leaks(columns[a] - columns[b], labels):
                    first, second = (schema.columns[j].name for j in (a, b))
                    return [LEAKING_DIFFERENCE(first=first, second=second)]
    return []


@dataclass(frozen=True)
class _Labels:
    """Labels in two halves. Each half is predicted from the other half's event rates, by bin."""

    event: Bools
    rows_represented: Floats
    half: Ints

    def follow_values(self, bins: Ints) -> bool:
        """Say whether some values stand for the event, or make many of the events certain."""
        risk = self._risks(bins)
        return (
            self._are_ranked_by(risk)
            or self._are_marked(risk > 0.5, _NEARLY_ALL, _NEARLY_ALL)
            or self._are_marked(risk >= _CERTAIN, _SHARE_OF_VALUES, _CERTAIN)
        )

    def follow_ranges(self, bins: Ints) -> bool:
        """Say whether the ranges of a number all but separate the classes."""
        risk = self._risks(bins)
        return self._are_ranked_by(risk) or self._are_marked(
            risk >= _CERTAIN, _SHARE_OF_RANGES, _CERTAIN
        )

    @property
    def _rate(self) -> float:
        return float(np.average(self.event, weights=self.rows_represented))

    def _risks(self, bins: Ints) -> Floats:
        cells, size = 2 * bins + self.half, 2 * (bins.max() + 1)
        events = np.bincount(cells, self.rows_represented * self.event, size)
        rows = np.bincount(cells, self.rows_represented, size)
        risks = (events + 1e-3 * events.sum() / rows.sum()) / (rows + 1e-3)
        return np.asarray(risks[cells ^ 1])

    def _are_ranked_by(self, risk: Floats) -> bool:
        of_events, of_others = np.sort(risk[self.event]), risk[~self.event]
        return pairs_won(of_events, of_others) / (len(of_events) * len(of_others)) >= _AUC

    def _are_marked(self, marked: Bools, recall: float, precision: float) -> bool:
        caught, weight = marked & self.event, self.rows_represented
        if self._rate >= _COMMON_RATE:
            recall = max(recall, _SHARE_IF_COMMON)
        if caught.sum() < max(_MIN_CERTAIN_EVENTS, recall * self.event.sum()):
            return False
        # In a thin sample, a few events with no non-event among them prove little.
        needed = max(precision * weight[marked].sum(), 3 * weight[~self.event].max())
        return bool(weight[caught].sum() >= needed and self._rate < _MAX_RATE)


def _number_leaks(values: Floats, labels: _Labels) -> bool:
    """Test a number's ranges, and then its frequent values, such as 0 or missing."""
    cuts = [
        np.sort(values[rows])[:: 1 + rows.sum() // _BINS_PER_CLASS]
        for rows in (labels.event, ~labels.event)
    ]
    edges, counts = np.unique(np.concatenate([*cuts, [np.inf]]), return_counts=True)
    below = edges.searchsorted(values).clip(max=len(edges) - 1)
    at_edge = (edges[below] == values) | (np.isnan(edges[below]) & np.isnan(values))
    if labels.follow_ranges(2 * below + at_edge):
        return True
    is_frequent = at_edge & (counts[below] > 1)
    return bool(is_frequent.any()) and labels.follow_values((below + 1) * is_frequent)


def _words_leak(texts: pl.Series, event: Bools) -> bool:
    """Say whether nearly every event has one of a few words that the non-events lack."""
    of_events, of_others = (_words(texts.filter(rows)) for rows in (event, ~event))
    in_events, in_others = (words.explode().drop_nulls() for words in (of_events, of_others))
    telling = [
        word
        for word, count in in_events.value_counts().iter_rows()
        if count >= max(_MIN_EVENTS, _SHARE_OF_VALUES * len(of_events))
        and (in_others == word).sum() <= (1 - _CERTAIN) * len(of_others) * event.mean()
    ]
    told = sum(not set(telling).isdisjoint(words) for words in of_events.to_list())
    return told >= _NEARLY_ALL * len(of_events)


def _words(texts: pl.Series) -> pl.Series:
    """Return the distinct words of each of some evenly spaced texts."""
    some = texts.gather_every(1 + len(texts) // _MAX_TEXTS_PER_CLASS).fill_null("")
    return (
        some.str.slice(0, _MAX_CHARACTERS).str.to_lowercase().str.extract_all(r"\w+").list.unique()
    )
