"""Recording each number's range and precision, which later rows are checked against."""

import numpy as np
from msgspec import structs

from rarecast._core.arrays import Floats
from rarecast._core.column import Roles
from rarecast._core.finding import Finding
from rarecast._dataset.sample import Sample
from rarecast._features.inputs import Schema
from rarecast._features.ranges import range_of, range_of_dates, range_of_exposures
from rarecast._features.special_values import missing_codes
from rarecast._findings.rules import COST_IS_A_CODE
from rarecast._rows.targets import Targets
from rarecast._thresholds.rules import Rule

# Rounded rows must still differ: together, their columns keep this many digits, and each has some.
_ROW_DIGITS, _MIN_DIGITS = 4.5, 1.5
_STEP_ROWS = 2000


def with_ranges(schema: Schema, sample: Sample, roles: Roles) -> Schema:
    """Give each number and date but the time its `range`, and each number its `step`."""
    targets, inputs, time = sample.targets, list(schema.inputs), roles.time
    orders = [order for order in (targets.position, targets.time) if order is not None]
    numbers = [j for j, c in enumerate(schema.columns) if c.kind == "number" and c != time]
    spreads = {j: spread for j in numbers if (spread := _unrounded_spread(sample.matrix[:, j]))}
    digits = max(_MIN_DIGITS, _ROW_DIGITS / max(len(spreads), 1))
    for j in numbers:
        is_percent = "%" in inputs[j].column.units
        inputs[j] = structs.replace(
            inputs[j],
            range=range_of(sample.matrix[:, j], targets.event, orders, is_percent),
            step=float(10 ** np.floor(np.log10(spreads[j]) - digits)) if j in spreads else 0.0,
        )
    for j, column in enumerate(schema.columns):
        if column.kind == "date" and column != time:
            inputs[j] = structs.replace(inputs[j], range=range_of_dates(sample.matrix[:, j]))
        elif column == roles.exposure:
            inputs[j] = structs.replace(inputs[j], range=range_of_exposures(sample.matrix[:, j]))
    return Schema(tuple(inputs))


def cost_code_findings(rule: Rule, rows: Targets) -> list[Finding]:
    """Refuse costs that are codes for no value, such as 9999999."""
    return [
        COST_IS_A_CODE(column=name, cost=codes[-1])
        for name, costs in rule.by_column(rows.cost_cells).items()
        if (codes := missing_codes(np.sort(costs)))
    ]


def _unrounded_spread(values: Floats) -> float:
    """Return the interquartile range of numbers that have digits to spare; else 0."""
    values = values[:: 1 + len(values) // _STEP_ROWS]
    values = values[np.abs(values) < 1e100]
    if not len(values) or (spread := np.ptp(np.quantile(values, [0.25, 0.75]))) < 1e-100:
        return 0.0
    in_steps = values / 10 ** np.floor(np.log10(spread) - 4)
    return 0.0 if np.allclose(in_steps, np.rint(in_steps), 0, 0.01) else float(spread)
