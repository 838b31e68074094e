"""A hazard for each cause, which says how much of its risk each row was followed for.

The expected number of a row's events is its cumulative hazard up to its duration. Divided by the
row's odds of an event within the horizon, that is a time at risk under which the learners' odds are
the odds within the horizon. Where events are rare, the level of the hazard cancels: the hazards say
when events happen and what competes with them, and the learners how common they are.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._dataset.prepare import PreparedData
from rarecast._dataset.sample import Sample
from rarecast._learners.base import COARSE_BINS, TrainingSet, one_blas_thread
from rarecast._learners.lightgbm.learner import LightGbmLearner
from rarecast._metrics.logistic import fit_logistic
from rarecast._metrics.survival import LifeTable
from rarecast._model.ensemble import Ensemble
from rarecast._rows.censoring import risk_bands_of

_LEARNER = LightGbmLearner(
    "hazard",
    {"num_leaves": 8, "learning_rate": 0.2, "num_iterations": 150, "early_stopping_round": 8},
    COARSE_BINS,
)
_PERIODS, _EVENTS_PER_PERIOD, _STEPS = (4, 8), 100, 32
_MAX_EVENTS, _MAX_OTHERS = 8000, 16_000
_MAX_LEVELS = 250
_MIN_ENDS = 20  # in each half of the rows; with fewer, a cause has one hazard for all
_ODDS = 0.05  # the learner's mean odds, low enough for its loss to be the Poisson deviance
_LOW_ODDS, _RIDGE = 1e-3, 1.0  # of the calibration
_SURE = 1 - 1e-6


@dataclass(frozen=True)
class _CauseHazard:
    """One cause's hazard: that of all the rows, times a row's relative hazard in each period."""

    table: LifeTable
    increments: Floats  # of the hazard of all the rows, at each time of the table
    halves: Sequence[Ensemble]  # each scores the folds that the other was fitted on
    # Turns a row's log relative hazards by period, as the trees give them, into calibrated ones.
    calibration: Floats | None = None

    def relative(self, features: Floats, half: Ints, periods: int) -> Floats:
        """Return the relative hazards, as rows by periods."""
        logs = np.zeros((len(features), periods))
        for index, model in enumerate(self.halves):
            matrix = np.pad(features[half == index], ((0, 0), (0, 1)))
            for period in range(periods):
                matrix[:, -1] = period
                logs[half == index, period] = model.log_odds(matrix)
        return np.exp(logs if self.calibration is None else logs @ self.calibration)

    def by_period(self, ends: Floats, duration: Floats) -> Floats:
        """Return the hazard of all the rows that each row lived through in each period."""
        passed = self.table.by(np.cumsum(self.increments), np.minimum(duration[:, None], ends))
        return np.diff(passed, prepend=0)

    def by_step(self, times: Floats) -> Floats:
        """Return the hazard between some times, on the scale whose exponential is survival."""
        hazard = np.cumsum(-np.log1p(-self.increments.clip(max=_SURE)))
        return np.diff(self.table.by(hazard, times), prepend=0)


@dataclass(frozen=True)
class Hazards:
    """The hazards of the event and of the competing causes, from some of the inputs."""

    inputs: Ints
    ends: Floats  # of the periods; the last is the horizon
    times: Floats  # the ends of shorter steps, among which are those
    causes: tuple[_CauseHazard, _CauseHazard]

    def __call__(self, sample: Sample) -> Sample:
        """Return a sample as the rows that the learners are given."""
        assert sample.targets.duration is not None
        relative = self._relative(sample)
        lived = self.causes[0].by_period(self.ends, sample.targets.duration)
        risk = self._incidence(*relative)[-1].clip(1e-300, _SURE)
        time_at_risk = (relative[0] * lived).sum(axis=1) * (1 - risk) / risk
        return sample.at_risk(np.ones(len(risk)), time_at_risk)

    def risks(self, sample: Sample) -> Floats:
        """Return the risk by each of `times`, had no row been censored, as times by rows."""
        return self._incidence(*self._relative(sample)).clip(max=_SURE)

    def _relative(self, sample: Sample) -> list[Floats]:
        features, half = sample.matrix[:, self.inputs], sample.fold_ids % 2
        return [cause.relative(features, half, len(self.ends)) for cause in self.causes]

    def _incidence(self, of_event: Floats, of_others: Floats) -> Floats:
        """Return the cumulative incidence of the event, as times by rows."""
        steps = zip(*(cause.by_step(self.times) for cause in self.causes), strict=True)
        survival, risks = np.ones(len(of_event)), [np.zeros(len(of_event))]
        for period, (own, competing) in zip(self.ends.searchsorted(self.times), steps, strict=True):
            hazard = own * of_event[:, period]
            total = (hazard + competing * of_others[:, period]).clip(1e-300)
            ended = -survival * np.expm1(-total)
            risks.append(risks[-1] + ended * hazard / total)
            survival = survival - ended
        return np.array(risks[1:])


def with_hazards(data: PreparedData) -> PreparedData:
    """Fit the hazards, and record when the training rows' events happen."""
    reader, sample = data.table.reader, data.uniform_sample
    if (follow_up := reader.roles.follow_up) is None:
        return data
    data.table.progress("Fitting the hazards", 0, 0)
    targets, own = sample.targets, sample.targets.weight
    assert targets.duration is not None
    assert targets.competes is not None
    own = np.ones(len(targets)) if own is None else own
    table = LifeTable.of(
        targets.duration, targets.event, targets.competes, own * sample.rows_represented()
    )
    periods = int(np.clip(targets.event.sum() // _EVENTS_PER_PERIOD, *_PERIODS))
    ends, times = (_cuts(table, count, follow_up.horizon) for count in (periods, _STEPS))
    times = np.unique([*ends, *times, *np.linspace(0, follow_up.horizon, 9)[1:]])
    levels = np.array([len(input_.levels) for input_ in data.schema.inputs])
    is_dated = [column.kind == "date" for column in data.schema.columns]
    inputs = np.flatnonzero((levels <= _MAX_LEVELS) & ~np.array(is_dated))
    inputs = inputs[inputs != data.time_input]
    rows, chance = sample.subsample(_MAX_EVENTS, _MAX_OTHERS)
    thinned, weight, causes = sample.take(rows), own[rows] / chance, []
    for ended, marks in ((table.events, targets.event), (table.competing, targets.competes)):
        cause = _CauseHazard(table, ended / table.at_risk, ())
        if np.bincount(thinned.fold_ids % 2, marks[rows], 2).min() >= _MIN_ENDS:
            periods_of = _PersonPeriods(thinned, weight, marks[rows], cause, ends, inputs, levels)
            halves = list(data.table.runner.map(periods_of.fit, (0, 1)))
            cause = periods_of.with_baseline(periods_of.calibrated(replace(cause, halves=halves)))
        causes.append(cause)
    hazards = Hazards(inputs, ends, times, (causes[0], causes[1]))
    risks = hazards.risks(thinned)
    of_bands = tuple(
        tuple(np.average(risks[:, band], 1, weight[band]).tolist())
        for band in risk_bands_of(risks[-1], weight)
    )
    follow_up = structs.replace(follow_up, times=tuple(times.tolist()), risks=of_bands)
    reader = replace(reader, roles=structs.replace(reader.roles, follow_up=follow_up))
    return replace(data, table=replace(data.table, reader=reader), as_learnt=hazards)


def _cuts(table: LifeTable, count: int, horizon: float) -> Floats:
    """Return the ends of stretches that have like shares of the events and of the risk.

    Under heavy censoring, few events are seen late, though much of the risk lies there.
    """
    passed = sum(x / x[-1] for x in (np.cumsum(table.events), table.aalen_johansen)) / 2
    return np.union1d(table.times[np.searchsorted(passed, np.arange(1, count) / count)], [horizon])


@dataclass(frozen=True)
class _PersonPeriods:
    """For one cause: a non-event for each period that a row entered, and an event for each end."""

    sample: Sample
    weight: Floats
    has_ended: Bools
    cause: _CauseHazard
    ends: Floats
    inputs: Ints
    levels: Ints

    def fit(self, half: int) -> Ensemble:
        """Fit the trees that score one half of the rows."""
        in_half = self.sample.fold_ids % 2 == half
        with one_blas_thread():
            fit = _LEARNER.fit(self._training_set(~in_half), self._training_set(in_half), half)
        return Ensemble((fit.model(int(fit.losses.argmin()) + 1),))

    def calibrated(self, cause: _CauseHazard) -> _CauseHazard:
        """Rescale the level and the trend of each row's log hazards, with a trend of their own.

        Trees shrink both, most of all in the late periods, where few events are seen. A row that
        fails early, if at all, would then get too much risk.
        """
        logs, count = np.log(self._relative(cause)), len(self.ends)
        middles = np.log((self.ends + np.append(0, self.ends[:-1])) / 2)
        lines = np.column_stack([np.ones(count), middles - middles.mean()])
        parts = np.linalg.pinv(lines).T  # from a row's logs to their level and their trend
        rows, periods, event, weight = self._entries(np.ones(len(logs), np.bool_))
        terms = ((logs @ parts)[rows, :, None] * lines[periods, None]).reshape(-1, 4)
        design = np.column_stack([np.eye(count)[periods], terms])
        offset = logs[rows, periods] + np.log(_LOW_ODDS)
        weight = np.where(event, weight, weight * _ODDS / _LOW_ODDS)
        slopes = fit_logistic(design, event, weight, offset, _RIDGE)[count:].reshape(2, 2)
        return replace(cause, calibration=np.eye(count) + parts @ slopes @ lines.T)

    def with_baseline(self, cause: _CauseHazard) -> _CauseHazard:
        """Divide each time's hazard by the mean relative hazard of the rows that remain (Breslow).

        The risky rows end first, and may be censored first, so the hazard of all the rows sinks.
        """
        duration, times = self.sample.targets.duration, cause.table.times
        assert duration is not None
        order = np.argsort(-duration, kind="stable")
        weight = self.weight[order, None]
        means = np.cumsum(self._relative(cause)[order] * weight, 0) / np.cumsum(weight, 0)
        remaining = (-duration[order]).searchsorted(-times, "right").clip(1)
        of_remaining = means[remaining - 1, self.ends.searchsorted(times)]
        return replace(cause, increments=cause.increments / of_remaining)

    def _relative(self, cause: _CauseHazard) -> Floats:
        sample = self.sample
        return cause.relative(sample.matrix[:, self.inputs], sample.fold_ids % 2, len(self.ends))

    def _entries(self, marked: Bools) -> tuple[Ints, Ints, Bools, Floats]:
        """Return the row, the period, the label and the weight of each entry of some rows."""
        duration = self.sample.targets.duration
        assert duration is not None
        lived = self.cause.by_period(self.ends, duration) * marked[:, None]
        (rows, periods), ended = np.nonzero(lived), np.flatnonzero(self.has_ended & marked)
        factor = np.append(lived[rows, periods] / _ODDS, np.ones(len(ended)))
        rows = np.append(rows, ended)
        return (
            rows,
            np.append(periods, self.ends.searchsorted(duration[ended])),
            np.arange(len(rows)) >= len(rows) - len(ended),
            factor * self.weight[rows] / self.weight[ended].mean(),
        )

    def _training_set(self, marked: Bools) -> TrainingSet:
        rows, periods, event, weight = self._entries(marked)
        return TrainingSet(
            np.column_stack([self.sample.matrix[:, self.inputs][rows], periods]),
            np.append(self.levels[self.inputs], 0),
            event,
            weight,
            np.full(len(rows), np.log(_ODDS)),
        )
