"""Judging the input issues of scored rows: what deserves a warning, and what stops the work."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
from msgspec import structs

from rarecast._core.arrays import Floats
from rarecast._core.finding import Finding
from rarecast._core.text import text_key
from rarecast._drift.bins import BINS, MISSING
from rarecast._drift.costs import cost_fault
from rarecast._drift.faults import Fault, column_counts, count_faults, fault_findings
from rarecast._drift.findings import unknown_cell_findings
from rarecast._drift.input_issues import InputIssues
from rarecast._features.inputs import time_of_day
from rarecast._features.ranges import Range, Ranges
from rarecast._findings.refusals import Allowed, enforce, unless_refused
from rarecast._findings.row_faults import FAR_NUMBER
from rarecast._findings.scoring import (
    CATEGORY_RENAMED,
    COST_BROKEN,
    MOSTLY_MISSING,
    MOSTLY_UNSEEN,
    NO_KNOWN_WORD,
    RANGE_LEFT,
)
from rarecast._model.model import FrozenModel
from rarecast._tables.names import quoted
from rarecast._tables.table import Batch

MIN_LOST_ROWS = 20  # fewer rows say nothing about the column's source
_MAX_ERROR = 0.1  # the mean change in the log-odds, over all the rows, from losing a column
_MANY_RARE_LEVELS = 20
_MIN_SHIFTED = 0.05  # of the rows
_STRETCHES, _STRETCH_ROWS = 20, 200  # the most stretches of costs, and the least rows in each
_TRIAL_ROWS = 256
_TRIAL_DAYS = (18_000, 22_000)  # from 1970. The drift reference keeps no range of dates.


def judge_inputs(
    model: FrozenModel, issues: InputIssues, allow: Allowed = frozenset(), has_nulls: bool = False
) -> list[Finding]:
    """Return the findings on the rows' cells, or raise DataError if the scores cannot be given.

    An output that ``has_nulls`` stops for faulty rows only if every row is faulty.
    """
    if not (issues.faults or issues.unseen or issues.missing or issues.shifted):
        return list(issues.reading)
    has_nulls = has_nulls and issues.undecided < issues.rows
    refusals = lost_columns(model, issues)
    issues = structs.replace(issues, unseen=_unexpected(model, issues.unseen))
    findings = [
        *fault_findings(issues.faults, issues.rows, allow, has_nulls),
        *refusals,
        *unless_refused([*issues.reading, *unknown_cell_findings(issues)], refusals),
    ]
    return enforce(findings, allow)


def _unexpected(model: FrozenModel, unseen: dict[str, int]) -> dict[str, int]:
    """Leave out the categories with many rare values, in which new ones are ordinary."""
    rare = {
        feature.column.name: feature.rare + len(feature.pooled) for feature in model.schema.inputs
    }
    return {name: count for name, count in unseen.items() if rare[name] <= _MANY_RARE_LEVELS}


def lost_columns(model: FrozenModel, issues: InputIssues) -> list[Finding]:
    """Refuse rows in many of which an important column is unknown, empty or out of its range."""
    findings = _shifted_findings(model, issues)
    for entry, counts, examples in (
        (MOSTLY_UNSEEN, issues.unseen, issues.examples),
        (MOSTLY_MISSING, issues.missing, {}),
    ):
        lost = {name: n for name, n in counts.items() if _is_lost(model, name, n, issues.rows)}
        if lost:
            findings.append(entry(counts=column_counts(lost, issues.rows, examples)))
    return findings


def _shifted_findings(model: FrozenModel, issues: InputIssues) -> list[Finding]:
    if not issues.shifted:
        return []
    costs = set(map(text_key, model.decision.parsed.cost_columns))
    many = max(MIN_LOST_ROWS, _MIN_SHIFTED * issues.rows)
    numbers = [
        _beyond(name, limits, count)
        for name, limits in model.cost_ranges.items()
        if (count := issues.shifted.get(name, 0)) >= many
    ]
    texts, renamed = {}, {}
    for index, feature in enumerate(model.schema.inputs):
        name, count = feature.column.name, issues.shifted.get(feature.column.name, 0)
        is_cost = text_key(name) in costs
        if count < many or not (is_cost or _error_without(model, index) > _MAX_ERROR):
            continue
        if feature.levels:
            renamed[name] = count
        elif not feature.scorer:
            numbers.append(_beyond(name, feature.range, count))
        elif _share_like(model, index, feature.scorer.intercept) < 0.5:
            texts[name] = count
    findings = [RANGE_LEFT(counts="; ".join(numbers))] if numbers else []
    if texts:
        findings.append(NO_KNOWN_WORD(counts=column_counts(texts, issues.rows)))
    if renamed:
        counted = column_counts(renamed, issues.rows, issues.examples)
        findings.append(CATEGORY_RENAMED(counts=counted))
    return findings


def _beyond(name: str, limits: Range | None, count: int) -> str:
    low, high = Ranges([limits]).usual(0).tolist()
    sides = [f"below {low:,.10g}"] if low > -np.inf else []
    sides += [f"above {high:,.10g}"] if high < np.inf else []
    sides += ["0"] if limits and not limits.has_zeros and low <= 0 <= high else []
    return f"{quoted(name)} is {' or '.join(sides)} in {count:,} rows"


def _share_like(model: FrozenModel, index: int, value: float) -> float:
    """Return the share of training's rows that were in the bin of this value."""
    assert model.reference is not None
    [value_bin] = model.reference.column_bins[index].bin_of(np.array([value]))
    return float(model.reference.columns[0].shares(index)[value_bin])


def blank_zeros(model: FrozenModel, inputs: Floats) -> dict[str, int]:
    """Treat 0 as missing in columns that never come near it, such as an age; return the counts."""
    counts = {}
    for index, cells in model.ranges.no_readings(inputs).items():
        if (is_zero := cells & (inputs[:, index] == 0)).any():
            inputs[is_zero, index] = np.nan
            counts[model.schema.columns[index].name] = int(is_zero.sum())
    return counts


def rows_out_of_range(model: FrozenModel, inputs: Floats) -> Iterator[Fault]:
    """Mark the rows with a number that may be no reading, where that changes their score."""
    for index, cells in model.ranges.no_readings(inputs).items():
        rows = inputs[cells]
        as_reading = model.log_odds(rows)
        rows[:, index] = np.nan
        cells[cells] = np.abs(model.log_odds(rows) - as_reading) > _MAX_ERROR
        yield Fault(FAR_NUMBER.code, model.schema.columns[index].name, cells)


def with_cost_issues(
    model: FrozenModel, issues: InputIssues, costs: Mapping[str, Floats], batch: Batch, start: int
) -> tuple[InputIssues, list[Fault]]:
    """Add the costs that have left their range, and mark the rows whose cost is a new code."""
    shifted, faults = {}, []
    for name, values in costs.items():
        limits, cells = model.cost_limits(name), values[:, None]
        if name in model.cost_ranges and (count := limits.shifted(cells).get(0)):
            shifted[name] = count
        if (is_code := limits.no_readings(cells).get(0, False) & (values != 0)).any():
            faults.append(Fault(FAR_NUMBER.code, name, is_code))
    counts = count_faults(faults, batch, start) | issues.faults
    return structs.replace(issues, shifted=issues.shifted | shifted, faults=counts), faults


def broken_cost_findings(model: FrozenModel, costs: Mapping[str, Floats]) -> list[Finding]:
    """Refuse costs that are broken in a stretch of the rows, which are in the order of time."""
    findings = []
    for name, values in costs.items():
        limits = model.cost_limits(name)
        count = max(1, min(_STRETCHES, len(values) // _STRETCH_ROWS))
        for index, stretch in enumerate(np.array_split(values, count)):
            if detail := cost_fault(limits, stretch):
                findings.append(COST_BROKEN(column=name, share=index / count, detail=detail))
                break
    return findings


def _is_lost(model: FrozenModel, name: str, count: int, rows: int) -> bool:
    """Say whether a column has lost most of its values, and the scores depend on them."""
    if count < MIN_LOST_ROWS or not (model.reference and model.reference.columns):
        return False
    index = [column.name for column in model.schema.columns].index(name)
    usual = model.reference.columns[0].shares(index)[MISSING]  # missing, or too rare to recur
    excess = count / rows - usual
    return bool(excess > (1 - usual) / 2 and excess * _error_without(model, index) > _MAX_ERROR)


def relies_on_hour(model: FrozenModel, index: int) -> bool:
    """Say whether the scores would be wrong if a date lost its time of day."""
    column = model.schema.columns[index]
    error = _error_without(model, index, lambda days: days - time_of_day(days, column) / 86_400)
    return error > _MAX_ERROR


def _error_without(
    model: FrozenModel, index: int, left: Callable[[Floats], Floats | float] = lambda _: np.nan
) -> float:
    """Return the mean change in the log-odds of rows like training's, from losing an input.

    ``left`` takes the input's values, and returns what remains of them after the loss.
    """
    if not (model.reference and model.reference.columns):
        return 0.0
    random, histograms = np.random.default_rng(0), model.reference.columns[0]
    inputs = np.full((len(model.schema.inputs), _TRIAL_ROWS), np.nan).T  # as with no history
    for j, bins in enumerate(model.reference.column_bins):
        if model.schema.inputs[j].column.kind == "date":
            inputs[:, j] = random.uniform(*_TRIAL_DAYS, _TRIAL_ROWS)
        else:
            shares = histograms.shares(j)
            drawn = random.choice(BINS, _TRIAL_ROWS, p=shares / shares.sum())
            inputs[:, j] = bins.values_in(drawn, random)
    whole = model.calibration.log_odds(model.log_odds(inputs))
    inputs[:, index] = left(inputs[:, index])
    return float(np.abs(model.calibration.log_odds(model.log_odds(inputs)) - whole).mean())
