"""Checks on a training table for problems that would make its results misleading."""

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.column import Roles
from rarecast._core.finding import Finding
from rarecast._core.hashing import draw, hash_rows
from rarecast._core.text import percentage
from rarecast._dataset.sample import Sample
from rarecast._dataset.split import UNUSED, Split
from rarecast._features.encodings import level_indices
from rarecast._features.inputs import Schema
from rarecast._metrics.association import p_value_of_periods

_MAX_ROWS_PER_CLASS = 15_000
_MIN_EVENTS = 10
_LEAK_AUC = 0.985
_LEAK_PURITY, _LEAK_SHARE = 0.99, 0.2
_MANY_DUPLICATES = 0.1
_PERIODS, _LARGE_RATIO, _SIGNIFICANCE = 5, 1.5, 0.001


def table_findings(sample: Sample, schema: Schema, roles: Roles, split: Split) -> list[Finding]:
    """Look for leaking columns, repeated rows and an event rate that moves with time."""
    findings = _leaks(sample, schema) + _duplicates(sample)
    if roles.time and not split.forward:
        message = (
            f'The training events share one value of "{roles.time.name}", so validation could not '
            "run forward in time and used random folds."
        )
        findings.append(Finding("validation-not-forward", "warning", message))
    if roles.group and (unused := sample.fold_ids == UNUSED).any():
        message = (
            f"About {percentage(np.average(unused, weights=sample.rows_represented()))} of the "
            "rows neither train nor test: their groups run across the start of the test period, "
            "and a group stays on one side. To train on every row, set test_size=0."
        )
        findings.append(Finding("rows-unused", "info", message))
    return findings + (_rate_drift(sample, roles.time.name) if roles.time else [])


def _leaks(sample: Sample, schema: Schema) -> list[Finding]:
    rows, probability = sample.subsample(_MAX_ROWS_PER_CLASS, _MAX_ROWS_PER_CLASS)
    event = sample.targets.event[rows]
    if event.sum() < _MIN_EVENTS:
        return []
    half = (draw(sample.seed, "leak check", sample.targets.unit[rows]) < 0.5).astype(np.int64)
    columns, findings = np.ascontiguousarray(sample.matrix[rows].T), []
    for each, values in zip(schema.inputs, columns, strict=True):
        bins = (
            level_indices(values, len(each.levels))
            if each.levels
            else _quantile_bins(values, event)
        )
        if _predicts_label(bins, event, 1 / probability, half):
            message = (
                f'The column "{each.column.name}" nearly gives the answer away on its own. If it '
                "is not known until after the outcome, the figures here will not hold in use: "
                "leave it out with ignore (--ignore)."
            )
            findings.append(Finding("leakage", "warning", message))
    return findings


def _quantile_bins(values: Floats, event: Bools) -> Ints:
    """Bin a number at each class's quantiles. Each edge, and missing, gets a bin of its own."""
    cuts = [np.sort(values[rows])[:: 1 + rows.sum() // 12] for rows in (event, ~event)]
    edges = np.unique(np.concatenate([*cuts, [np.inf]]))
    below = edges.searchsorted(values)
    at_edge = edges.take(below, mode="clip")
    return np.asarray(2 * below + ((at_edge == values) | (np.isnan(at_edge) & np.isnan(values))))


def _predicts_label(bins: Ints, event: Bools, rows_represented: Floats, half: Ints) -> bool:
    """Say whether the bins' event rates predict the label almost perfectly, out of sample.

    Each half of the rows is predicted from the other. A leak shows as a ROC AUC near 1, or as bins
    that hold only events and cover a large share of them.
    """
    shape = 2 * (bins.max() + 1)
    events = np.bincount(2 * bins + half, rows_represented * event, shape)
    rows = np.bincount(2 * bins + half, rows_represented, shape)
    rate = events.sum() / rows.sum()
    risks, order = np.unique((events + rate * 1e-3) / (rows + 1e-3), return_inverse=True)
    place = order[2 * bins + 1 - half]
    tied = np.bincount(place)
    risk, ranks = risks[place], (np.cumsum(tied) - tied / 2)[place]
    auc = 0.5 + (ranks[event].mean() - ranks[~event].mean()) / len(ranks)
    certain = risk >= _LEAK_PURITY
    covers_many_events = (certain & event).sum() >= max(_MIN_EVENTS, _LEAK_SHARE * event.sum())
    is_pure = (
        rows_represented[certain & event].sum() >= _LEAK_PURITY * rows_represented[certain].sum()
    )
    return bool(auc >= _LEAK_AUC or (covers_many_events and is_pure and rate < _LEAK_SHARE))


def _duplicates(sample: Sample) -> list[Finding]:
    """Count duplicates among the events, which are all in the sample, beyond those of chance."""
    events = sample.take(np.flatnonzero(sample.targets.event)[:_MAX_ROWS_PER_CLASS])
    # Copies within one group stay on one side of a split, and do no harm.
    keys = np.column_stack([hash_rows(events.matrix).view(np.int64), events.targets.unit])
    matrix = events.matrix[np.unique(keys, axis=0, return_index=True)[1]]
    shuffled = np.random.default_rng(0).permuted(matrix, axis=0)
    repeats, by_chance = (len(m) - len(np.unique(hash_rows(m))) for m in (matrix, shuffled))
    if repeats - by_chance < max(_MIN_EVENTS, _MANY_DUPLICATES * len(matrix)):
        return []
    other = "another row" if events.targets.group is None else "a row of another group"
    message = (
        f"{repeats / len(matrix):.0%} of the events repeat {other} exactly. Copies that fall "
        "on both sides of a split flatter the figures: remove them, or name a column that keeps "
        "them together in groups (--groups)."
    )
    return [Finding("duplicate-rows", "warning", message)]


def _rate_drift(sample: Sample, name: str) -> list[Finding]:
    time, event = sample.targets.time, sample.targets.event
    rows_represented = sample.rows_represented()
    assert time is not None
    shares = np.arange(1, _PERIODS) / _PERIODS
    ends = np.quantile(time, shares, weights=rows_represented, method="inverted_cdf")
    period = np.unique(ends.searchsorted(time), return_inverse=True)[1]
    weight = rows_represented * sample.weights()
    rate = np.bincount(period, weight * event) / np.bincount(period, weight)
    is_large = rate.max() >= _LARGE_RATIO * rate.min()
    if not is_large or p_value_of_periods(period, event, sample.targets.cluster) > _SIGNIFICANCE:
        return []
    message = (
        f'The event rate moves with "{name}": {", ".join(map(percentage, rate))} from '
        "the earliest rows to the latest. Probabilities may be off in the next period too, and a "
        "floor on the threshold may not hold, so evaluate on new rows and retune."
    )
    return [Finding("event-rate-drift", "warning", message)]
