"""The weights by which rows with a known outcome stand for the censored ones.

They are inverse probabilities of censoring (Robins and Rotnitzky 1992), estimated within strata of
rows that are censored alike. In one stratum, the weighted share of events is the Aalen-Johansen
estimate. A stratum that stops short of the horizon is left out if others are like it. If not, its
events so far stand for those to come, at the pace of the training rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.column import FollowUp
from rarecast._metrics.statistic import Quantiles
from rarecast._metrics.survival import LifeTable
from rarecast._rows.strata import Ends, Strata, find_strata
from rarecast._rows.targets import Targets

# A stratum is followed for as long as this many rows, and this share of them, are uncensored.
_MIN_AT_RISK, _MIN_UNCENSORED = 10, 0.05
_LEAST_RISK, _MAX_POWER = 1e-6, 0.5
_MAX_LEFT_OUT, _FAR_RISKIER = 0.15, 2  # a share of the risk; and that over the share of the rows
_NEARLY, _ALIKE = 0.98, 1.3  # a share of the horizon; a ratio of mean probabilities
_BAND_EDGES = (0.4, 0.7, 0.9)
_MIN_PROGRESS = 0.15  # a stratum that is followed for less of its hazard than this is left out


class FollowedRows(NamedTuple):
    """Rows with all that may predict their censoring."""

    targets: Targets
    probability: Floats
    covariates: Sequence[Floats]
    period: Ints  # each has strata of its own


def progress(follow_up: FollowUp, risk: float, times: Floats | float) -> Floats:
    """Return the share of its hazard that a row of this risk has passed by some times."""
    hazards = -np.log1p(-np.array(follow_up.risks))
    levels = np.log([band[-1] for band in follow_up.risks])
    shares = [np.interp(np.log(risk), levels, by_band) for by_band in hazards.T / hazards[:, -1]]
    return np.asarray(np.interp(times, [0, *follow_up.times], [0, *shares]))


def risk_bands_of(risk: Floats, weight: Floats) -> list[Bools]:
    """Mark the rows of a few bands, from the safest. The riskier bands are the smaller."""
    band = Quantiles(risk, weight).edges(_BAND_EDGES).searchsorted(risk)
    return [band == index for index in range(band.max() + 1)]


@dataclass(frozen=True)
class _Stratum:
    """One stratum's censoring, up to the time to which it can be followed."""

    end: float
    risk: float  # its rows' mean probability
    times: Floats
    uncensored: Floats  # the chance of it just before each of those times
    # The factors that make the classes' weights add up. They are 0 if the stratum is left out.
    of_events: float = 1.0
    of_survivors: float = 1.0

    @classmethod
    def of(cls, rows: Targets, probability: Floats, follow_up: FollowUp) -> "_Stratum":
        assert rows.duration is not None
        assert rows.competes is not None
        assert rows.weight is not None
        if not len(rows):
            return cls(0.0, 0.5, np.zeros(1), np.ones(1), 0.0, 0.0)
        table = LifeTable.of(rows.duration, rows.event, rows.competes, rows.weight)
        remaining = np.cumsum(np.bincount(table.index)[::-1])[::-1]
        is_followed = (remaining >= _MIN_AT_RISK) | (table.uncensored > 1 / 2)
        is_followed &= table.uncensored >= _MIN_UNCENSORED
        last = int(np.count_nonzero(is_followed)) - 1
        # If every row that remains has ended, none was censored, and the outcome is known.
        is_over = last == len(table.times) - 1 and not table.censored[-1]
        end = follow_up.horizon if is_over else float(table.times[last])
        mean = float(np.average(probability, weights=rows.weight))
        stratum = cls(end, mean, table.times[: last + 1], table.uncensored[: last + 1])
        if end == follow_up.horizon:
            return stratum
        if progress(follow_up, mean, end) < _MIN_PROGRESS:
            return replace(stratum, of_events=0.0, of_survivors=0.0)
        weight = rows.weight * stratum.weights(rows, probability, follow_up) / rows.weight.sum()
        events, ended = weight @ rows.event, weight @ rows.competes
        risk, survivors = min(events, 1 - ended), weight.sum() - events - ended
        return replace(
            stratum,
            of_events=risk / events if risk > 0 else 1.0,
            of_survivors=max(1 - risk - ended, 0) / survivors if survivors > 0 else 1.0,
        )

    def weights(self, rows: Targets, probability: Floats, follow_up: FollowUp) -> Floats:
        assert rows.duration is not None
        assert rows.competes is not None
        if not self.of_events:
            return np.zeros(len(rows))
        index = self.times.searchsorted(rows.duration).clip(max=len(self.times) - 1)
        has_ended = (rows.event | rows.competes) & (rows.duration <= self.end)
        survives = (rows.duration >= self.end) & ~rows.event & ~has_ended
        # A row that is censored after the stratum's end may still have its event.
        to_come = np.where(rows.competes, 0, 1 - progress(follow_up, self.risk, rows.duration))
        factor = has_ended * np.where(rows.event, self.of_events, 1.0)
        if self.end < follow_up.horizon:  # an event so far stands for those of like rows to come
            risk = probability[rows.event].clip(_LEAST_RISK, 1 - _LEAST_RISK)
            passed = progress(follow_up, self.risk, self.end)
            factor[rows.event] *= risk / -np.expm1(passed * np.log1p(-risk))
        factor += survives * self.of_survivors * (1 - probability) ** to_come
        return np.asarray(factor / self.uncensored[index])


@dataclass(frozen=True)
class Censoring:
    """How the rows of one table were censored."""

    follow_up: FollowUp
    strata: Strata
    of_strata: Sequence[_Stratum]
    rakes: Floats  # for each period, a factor of the weights and a power of the probability

    @classmethod
    def of(
        cls, sample: FollowedRows, are_categories: Sequence[bool], periods: int, follow_up: FollowUp
    ) -> "Censoring":
        """Estimate it from a sample, whose weights stand for all the rows."""
        rows, probability, covariates, period = sample
        assert rows.weight is not None
        assert rows.duration is not None
        # Censoring matters most where the events are.
        weight = rows.weight * (1 + probability / np.average(probability, weights=rows.weight))
        ends = Ends(rows.duration, rows.event, is_censored(rows, follow_up), weight)
        strata = find_strata(
            [probability, *covariates], [False, *are_categories], ends, period, periods
        )
        members = _members(strata, sample)
        of_strata = [_Stratum.of(rows.take(m), probability[m], follow_up) for m in members]
        of_strata = _without_needless_extrapolation(of_strata, members, sample, follow_up.horizon)
        unraked = cls(follow_up, strata, of_strata, np.tile([1.0, 0.0], (periods, 1)))
        factors, rakes = unraked.weighted(sample).censoring, unraked.rakes.copy()
        assert factors is not None
        for index in {cut.stratum for cut in strata.cuts if cut.stratum < periods}:
            own = period == index
            rakes[index] = _rake(rows.weight[own], factors[own], probability[own])
        return replace(unraked, rakes=rakes)

    def unfollowed(self, sample: FollowedRows) -> str | None:
        """Name the rows that are left out, if the others cannot stand for them."""
        is_left_out = np.array([not stratum.of_events for stratum in self.of_strata])
        stratum = self.strata.of([sample.probability, *sample.covariates], sample.period)
        left_out = is_left_out[stratum]
        weight = sample.targets.weight
        assert weight is not None
        rows, risk = (np.average(left_out, weights=weight * x) for x in (1, sample.probability))
        if risk > max(_MAX_LEFT_OUT, _FAR_RISKIER * rows):
            return f"riskiest rows, which hold {risk:.0%} of the risk,"
        return "rows to be judged" if is_left_out.all() else None

    def weighted(self, rows: FollowedRows) -> Targets:
        """Return the rows' targets with their weights. A censored row has none."""
        weights = np.zeros(len(rows.targets))
        for stratum, members in zip(self.of_strata, _members(self.strata, rows), strict=True):
            if len(members):
                own = rows.targets.take(members), rows.probability[members]
                weights[members] = stratum.weights(*own, self.follow_up)
        factor, power = self.rakes[rows.period].T
        weights *= factor * rows.probability.clip(_LEAST_RISK) ** power
        return replace(rows.targets, censoring=weights)


def _without_needless_extrapolation(
    strata: Sequence[_Stratum], members: Sequence[Ints], sample: FollowedRows, horizon: float
) -> list[_Stratum]:
    """Leave out a period's strata that stop short, unless they are unlike those that do not.

    The training rows' pace is wrong for rows whose events come earlier or later. So recent rows are
    not judged while older ones can stand for them, nor if no row has reached the horizon.
    """
    rows, probability, _, period = sample
    assert rows.weight is not None
    assert rows.duration is not None
    is_short, is_left_out = np.zeros((2, len(rows)), np.bool_)
    reaches = rows.duration >= _NEARLY * horizon
    for stratum, own in zip(strata, members, strict=True):
        is_short[own] = stratum.end < _NEARLY * horizon
    for index in np.unique(period[is_short]):
        short, long = (rows.weight * (period == index) * marks for marks in (is_short, ~is_short))
        if long @ reaches:
            ratio = np.average(probability, weights=short) / np.average(probability, weights=long)
            is_left_out |= (short > 0) & (1 / _ALIKE < ratio < _ALIKE)
        elif not short @ reaches and short @ probability > _MAX_LEFT_OUT * long @ probability:
            is_left_out |= period == index
    return [
        replace(stratum, of_events=0.0, of_survivors=0.0) if is_left_out[own].any() else stratum
        for stratum, own in zip(strata, members, strict=True)
    ]


def _rake(weight: Floats, factors: Floats, probability: Floats) -> tuple[float, float]:
    """Make the weighted rows as many as all the rows, and as risky (Deville and Särndal 1992).

    Within a stratum the riskier rows may still leave first, and some strata are left out. The
    events at each probability stay in their ratio, so the calibration is not touched.
    """
    from scipy.optimize import brentq

    known, risk = weight * factors, probability.clip(_LEAST_RISK)
    if not known.any():
        return 1.0, 0.0

    def excess(power: float) -> float:
        return float(np.average(risk, weights=known * risk**power) - mean)

    mean, ends = np.average(risk, weights=weight), (-_MAX_POWER, _MAX_POWER)
    is_between = excess(ends[0]) < 0 < excess(ends[1])
    power = (
        brentq(excess, *ends, xtol=1e-6) if is_between else min(ends, key=lambda p: abs(excess(p)))
    )
    return weight.sum() / (known @ risk**power), power


def is_censored(rows: Targets, follow_up: FollowUp) -> Bools:
    """Mark the rows whose follow-up stopped before the horizon, with their outcome unknown."""
    assert rows.duration is not None
    assert rows.competes is not None
    return np.asarray((rows.duration < follow_up.horizon) & ~rows.event & ~rows.competes)


def _members(strata: Strata, rows: FollowedRows) -> list[Ints]:
    stratum = strata.of([rows.probability, *rows.covariates], rows.period)
    order = np.argsort(stratum, kind="stable")
    return np.split(order, np.cumsum(np.bincount(stratum, minlength=strata.count))[:-1])
