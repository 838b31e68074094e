"""Checks on a training table for problems that would make its results misleading."""

import numpy as np
import polars as pl

from rarecast._core.column import Column, Roles
from rarecast._core.finding import Finding
from rarecast._core.refusals import refusal
from rarecast._core.text import percentage
from rarecast._core.time.duration import Duration
from rarecast._dataset.checks.labels import (
    class_weight_findings,
)
from rarecast._dataset.checks.leaks import leak_findings
from rarecast._dataset.checks.near_copies import near_copy_findings
from rarecast._dataset.sample import Sample
from rarecast._dataset.split import UNUSED, GroupTimeSplit, Split
from rarecast._features.inputs import Schema
from rarecast._history.needs import is_rescaled, usual_sizes
from rarecast._metrics.association import p_value_of_periods
from rarecast._rows.row_key import RowKey
from rarecast._rows.targets import Targets
from rarecast._tables.names import listed

_MANY_RECURRING = 0.1
_STRETCHES, _MANY_VALUES = 24, 50
_PERIODS, _LARGE_RATIO, _SIGNIFICANCE = 5, 1.5, 0.001


def table_findings(
    sample: Sample, frame: pl.DataFrame, schema: Schema, roles: Roles, split: Split
) -> list[Finding]:
    """Look for leaking columns, near copies and an event rate that moves with time."""
    findings = leak_findings(sample, schema, frame) + near_copy_findings(sample, schema)
    if sample.targets.event.mean() < 0.5:
        findings += class_weight_findings(sample.targets.event, sample.targets.weight, roles.weight)
    if roles.time:
        findings += _unit_findings(sample, schema, roles.time)
    if roles.time and not split.forward:
        message = (
            f'The training events share one value of "{roles.time.name}", so validation cannot run '
            "forward in time, and random folds would not show how the model does on later rows. "
            "Give a finer time column, or leave out time (--time)."
        )
        findings.append(refusal("validation-not-forward", message))
    if isinstance(split, GroupTimeSplit) and (unused := sample.fold_ids == UNUSED).any():
        message = (
            f"About {percentage(np.average(unused, weights=sample.rows_represented()))} of the "
            "rows neither train nor test: their groups run across the start of the test period, "
            "and a group stays on one side. To train on every row, leave refit on."
        )
        findings.append(Finding("rows-unused", "info", message))
    return findings + (_rate_drift(sample, roles.time.name) if roles.time else [])


def _unit_findings(sample: Sample, schema: Schema, time: Column) -> list[Finding]:
    """Refuse the numbers whose unit changes at some time."""
    assert sample.targets.time is not None
    order = np.argsort(sample.targets.time, kind="stable")
    stretches = np.array_split(order, _STRETCHES)
    changed = []
    for column, values in zip(schema.columns, sample.matrix.T, strict=True):
        if column.kind == "number" and column != time:
            sizes = [usual_sizes(pl.Series(values[rows])) for rows in stretches]
            # The stretch between two that are compared may hold both units.
            jumps = np.flatnonzero([*map(is_rescaled, sizes, sizes[2:])])
            # A step that recurs is a season, and one among a few values is a rate or a price.
            if len(jumps) and np.ptp(jumps) < 2 and len(np.unique(values)) > _MANY_VALUES:
                changed.append(column.name)
    message = (
        f'The numbers in {listed(changed)} become many times as large or as small along "'
        f'{time.name}", all at once, as if their unit had changed. Convert them to one unit.'
    )
    return [refusal("mixed-units", message)] if changed else []


def backtest_findings(rows: Targets, key: RowKey | None, period: Duration | None) -> list[Finding]:
    """Refuse a back-test whose periods share the customers that training found to recur."""
    if key is None or period is None:
        return []
    events = pl.DataFrame({"group": rows.group, "time": rows.time}).filter(rows.event)
    since_first = pl.col("time") - pl.col("time").min().over("group")
    share = events.select((since_first >= period.length).mean()).item()
    if share < _MANY_RECURRING:
        return []
    message = (
        f"Rows that agree in {listed(column.name for column in key.columns)} nearly always have "
        f"the same label, and {share:.0%} of the events repeat one of an earlier period, so a "
        "back-test would reward a model for remembering them. Keep one row of each, or if their "
        "earlier labels are known in time, name their id in entities (--entities)."
    )
    return [refusal("duplicate-rows", message)]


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
