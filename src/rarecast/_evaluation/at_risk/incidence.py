"""Predicted against observed cumulative incidence, in bands of risk."""

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._core.column import FollowUp
from rarecast._evaluation.at_risk.results import IncidenceBand, TimeAtRisk
from rarecast._metrics.survival import LifeTable
from rarecast._rows.censoring import is_censored, progress, risk_bands_of
from rarecast._rows.targets import Targets

_TIMES, _MIN_AT_RISK = 40, 10


def incidence_of(rows: Targets, probability: Floats, follow_up: FollowUp) -> TimeAtRisk:
    """Return each band's Aalen-Johansen curve, and its mean probability spread over time."""
    assert rows.duration is not None
    assert rows.competes is not None
    weight = np.ones(len(rows)) if rows.weight is None else rows.weight
    times, bands = np.linspace(0, follow_up.horizon, _TIMES + 1), []
    for members in reversed(risk_bands_of(probability, weight)):
        risk = float(np.average(probability[members], weights=weight[members]))
        duration, hazard = rows.duration[members], np.log1p(-probability[members])
        table = LifeTable.of(duration, rows.event[members], rows.competes[members], weight[members])
        followed = times[times <= np.sort(duration)[-_MIN_AT_RISK:][0]]
        predicted = [
            float(np.average(-np.expm1(hazard * passed), weights=weight[members]))
            for passed in progress(follow_up, risk, times)
        ]
        observed = table.by(table.aalen_johansen, followed).tolist()
        bands.append(
            IncidenceBand(float(probability[members].min()), tuple(predicted), tuple(observed))
        )
    return TimeAtRisk(
        follow_up.duration.name,
        horizon=follow_up.horizon,
        competing=follow_up.competing,
        censored_share=float(np.average(is_censored(rows, follow_up), weights=weight)),
        times=tuple(times.tolist()),
        incidence=tuple(bands),
    )
