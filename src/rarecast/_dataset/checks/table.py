"""Checks on a training table for problems that would make its results misleading."""

import numpy as np
import polars as pl

from rarecast._core.column import Column, Roles
from rarecast._core.finding import Finding
from rarecast._core.refusals import refusal
from rarecast._core.text import percentage
from rarecast._core.time.duration import Duration
from rarecast._dataset.checks.leaks import leak_findings
from rarecast._dataset.checks.near_copies import near_copy_findings
from rarecast._dataset.row_key import RowKey
from rarecast._dataset.sample import Sample
from rarecast._dataset.split import UNUSED, GroupTimeSplit, Split
from rarecast._dataset.targets import Targets
from rarecast._features.inputs import Schema
from rarecast._metrics.association import p_value_of_periods
from rarecast._tables.names import listed

_MANY_RECURRING = 0.1
# The events' weight over the non-events': where each class has one weight, and otherwise.
_CLASS_RATIO, _HEAVY_RATIO = 1.2, 4
_PERIODS, _LARGE_RATIO, _SIGNIFICANCE = 5, 1.5, 0.001


def table_findings(
    sample: Sample, frame: pl.DataFrame, schema: Schema, roles: Roles, split: Split
) -> list[Finding]:
    """Look for leaking columns, near copies and an event rate that moves with time."""
    findings = leak_findings(sample, schema, frame) + near_copy_findings(sample, schema)
    findings += _class_weight_findings(sample.targets, roles.weight)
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


def _class_weight_findings(rows: Targets, column: Column | None) -> list[Finding]:
    """Refuse weights that favour the events. Those that undo a sampling favour the non-events."""
    if column is None or rows.weight is None or not 0 < rows.event.mean() < 0.5:
        return []
    events, others = rows.weight[rows.event], rows.weight[~rows.event]
    is_by_class = not (np.ptp(events) or np.ptp(others))
    ratio, least = events.mean() / others.mean(), _CLASS_RATIO if is_by_class else _HEAVY_RATIO
    if ratio < least or np.median(events) < least * np.median(others):
        return []
    message = (
        f'In "{column.name}", an event weighs {ratio:.3g} times as much as a non-event. '
        "sample_weight says how many cases a row stands for, so class weights or costs would make "
        "the probabilities too high. Leave it out: rare events need no weights, and costs belong "
        "in the threshold rule (cost_fp, cost_fn)."
    )
    return [refusal("rebalanced-model", message)]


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
