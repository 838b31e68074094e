"""Refusing a few exposures or counts that lie far beyond the rest, and would move every rate."""

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._core.column import Roles
from rarecast._core.finding import Finding
from rarecast._core.text import plural
from rarecast._findings.labels import FAR_COUNTS, FAR_EXPOSURES
from rarecast._rows.targets import Targets

_FAR, _FAR_FEWER = 10, 15  # factors
_MATERIAL, _MIN_EVENTS = 0.03, 20  # a share of all the events; and their number
_FEW = 0.02  # a share of the rows


def far_value_findings(
    table: str, rows: Targets, represented: Floats, roles: Roles
) -> list[Finding]:
    """Check rows that may each represent several."""
    if roles.exposure is None or rows.exposure is None or rows.count is None:
        return []
    weight = represented * (1 if rows.weight is None else rows.weight)
    exposure, count, material = rows.exposure, rows.count, _MATERIAL * (weight @ rows.count)
    if rows.event.sum() < _MIN_EVENTS:
        return []

    # Long exposures are compared with the next longest, as events need not be proportional.
    median, long = np.quantile(exposure, [0.5, 0.9], weights=weight, method="inverted_cdf")
    is_far = exposure > _FAR * long
    is_far &= np.average(is_far, weights=represented) <= _FEW  # many are a kind of their own
    near = weight * ((exposure >= median) & ~is_far)
    far, least_events = weight * is_far, max(material, _MIN_EVENTS * weight[rows.event].mean())
    expected = far @ exposure * (near @ count) / (near @ exposure) if long else 0
    # A yes may stand for any number of events, so such rows can only show that they have few.
    is_saturated = count.max() <= 1 and far @ count > far.sum() / 3
    if expected > least_events and expected > _FAR_FEWER * far @ count and not is_saturated:
        far_rows, least = plural(round(represented @ is_far), "row"), exposure[is_far].min()
        return [FAR_EXPOSURES(table=table, column=roles.exposure.name, rows=far_rows, least=least)]

    top = np.sort(count)[::-1][: 4 + int(_FEW * rows.event.sum())]
    for last in np.flatnonzero(top[:-1] >= _FAR * top[1:])[-1:]:
        far, others = weight * (count >= top[last]), weight * (count < top[last])
        expected = far @ exposure * (others @ count) / (others @ exposure)
        if far @ count > max(material, _FAR * expected):
            counts = {
                "rows": plural(int(last) + 1, "row"),
                "least": top[last],
                "next": top[last + 1],
            }
            return [FAR_COUNTS(table=table, column=roles.target.name, **counts)]
    return []
