"""Checks on a training table for problems that would make its results misleading."""

import numpy as np
import polars as pl

from rarecast._core.column import Column, Roles
from rarecast._core.finding import Finding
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
from rarecast._findings.columns import UNIT_CHANGED
from rarecast._findings.labels import EVENT_RATE_MOVES, EVENTS_RECUR
from rarecast._findings.models import ROWS_UNUSED, VALIDATION_NOT_FORWARD
from rarecast._history.needs import is_rescaled, usual_sizes
from rarecast._metrics.association import p_value_of_periods
from rarecast._rows.row_key import RowKey
from rarecast._rows.targets import Targets
from rarecast._tables.names import listed

_MANY_RECURRING = 0.1
_NEARLY_FINAL = 0.8
_STRETCHES, _MANY_VALUES = 24, 50
_PERIODS, _LARGE_RATIO, _SIGNIFICANCE = 5, 1.5, 0.001


def table_findings(
    sample: Sample, frame: pl.DataFrame, schema: Schema, roles: Roles, split: Split
) -> list[Finding]:
    """Look for leaking columns, near copies and an event rate that moves with time."""
    findings = leak_findings(sample, schema, frame, roles.exposure) + near_copy_findings(
        sample, schema
    )
    if sample.targets.event.mean() < 0.5:
        findings += class_weight_findings(sample.targets.event, sample.targets.weight, roles.weight)
    if roles.time:
        findings += _unit_findings(sample, schema, roles.time)
    if roles.time and not split.forward:
        findings.append(VALIDATION_NOT_FORWARD(time=roles.time.name))
    if isinstance(split, GroupTimeSplit) and (unused := sample.fold_ids == UNUSED).any():
        share = np.average(unused, weights=sample.rows_represented())
        findings.append(ROWS_UNUSED(share=percentage(share)))
    if roles.time and not roles.time_at_risk:  # later rows have had less time for an event
        findings += _rate_drift(sample, roles.time.name)
    return findings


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
    return [UNIT_CHANGED(names=listed(changed), time=time.name)] if changed else []


def backtest_findings(rows: Targets, key: RowKey | None, period: Duration | None) -> list[Finding]:
    """Refuse a back-test whose periods share the customers that training found to recur."""
    if key is None or period is None:
        return []
    events = pl.DataFrame({"group": rows.group, "time": rows.time}).filter(rows.event)
    since_first = pl.col("time") - pl.col("time").min().over("group")
    share = events.select((since_first >= period.length).mean()).item()
    if share < _MANY_RECURRING:
        return []
    return [EVENTS_RECUR(names=listed(column.name for column in key.columns), share=share)]


def _rate_drift(sample: Sample, name: str) -> list[Finding]:
    if (reported := sample.targets.reported) is not None:  # young rows have few events yet
        sample = sample.take(reported >= min(_NEARLY_FINAL, reported.max()))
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
    return [EVENT_RATE_MOVES(time=name, rates=", ".join(map(percentage, rate)))]
