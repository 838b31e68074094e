"""Changes that only labels can show: in the level, the slope and the ranking.

Events are compared with what the probabilities of the same rows expect. So neither a shift in the
inputs nor labels for the flagged rows alone can pass for a fault of the model.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from rarecast._core.arrays import Bools, Floats
from rarecast._core.odds import sigmoid
from rarecast._core.text import percentage
from rarecast._evaluation.classification import estimate_metrics, estimate_ranking
from rarecast._evaluation.model_checks import is_large_decay, ranking_findings
from rarecast._evaluation.results import ChangeKind, DetectedChange, Estimate, Remedy
from rarecast._metrics.logistic import fit_logistic
from rarecast._metrics.scores import Scored
from rarecast._model.artifact import Artifact
from rarecast._monitoring.figures import Outcomes
from rarecast._monitoring.segmentation import EXACTLY_KNOWN, Stretch, runs, segment
from rarecast._monitoring.tally import BUCKETS

_MIN_EVENTS = 10  # to test a slope on
_LARGE_RATIO, _LARGE_SLOPE = 1.1, 1.25  # as in `evaluate`
_VANISHED = 1 / 3  # of the expected events; more likely they are unrecorded than that they ceased
_CLIPPED_AT = 2.5  # standard deviations of the events' log-odds; one odd event then counts little
# A period's sums are its events by bucket, its expected events by bucket, and then these: the
# score statistic of the slope, its derivative, and its variance in units of the dispersion.
_OBSERVED, _EXPECTED = slice(BUCKETS), slice(BUCKETS, 2 * BUCKETS)
_SCORE, _INFORMATION, _VARIANCE = range(2 * BUCKETS, 2 * BUCKETS + 3)


@dataclass(frozen=True)
class OutcomeSeries:
    """The periods that have labels, by their index among all the periods."""

    artifact: Artifact
    count: int  # of all the periods
    outcomes: Mapping[int, Outcomes]
    buckets: Mapping[int, Floats]
    selected: Set[int]  # the periods whose labelled rows are unlike the rest

    @property
    def checked(self) -> list[ChangeKind]:
        """What there are enough labels to test."""
        events = sum(each.log_odds.events for each in self.outcomes.values())
        expected = self._periods[:, _EXPECTED].sum() / self._row_dispersion if self.outcomes else 0
        kinds: dict[ChangeKind, object] = {
            "level": max(events, expected) >= _MIN_EVENTS,
            "ranking": events >= _MIN_EVENTS and self._periods[:, _INFORMATION].any(),
        }
        return [kind for kind, is_checked in kinds.items() if is_checked]

    def changes(self) -> list[DetectedChange]:
        """Test everything, each at the same rate of false alarms over all the periods."""
        if not self.outcomes:
            return []
        return [*self._slope_changes(), *self._level_changes()]

    def _level_changes(self) -> Iterator[DetectedChange]:
        testable = self._periods[:, _EXPECTED].sum(axis=1) > 0
        found = self._departures(testable, _level_contrast)
        ratios = [_ratio(each.sums) for each in found]
        for sign in (1, -1):
            off = [each for each, r in zip(found, ratios, strict=True) if r**sign > _LARGE_RATIO]
            for run in runs(off, testable):
                weight = self._rows(run).weights.sum()
                rate, mean = (
                    percentage(run.sums[s].sum() / weight) for s in (_OBSERVED, _EXPECTED)
                )
                detail = f"{rate} of the cases were events, where the model expected {mean}"
                has_vanished = _ratio(run.sums) < _VANISHED
                yield _change(
                    "level", run, "check the labels" if has_vanished else "retune", detail
                )

    def _slope_changes(self) -> Iterator[DetectedChange]:
        """Report a lower slope as a decay of the ranking if ROC AUC fell with it."""
        testable = self._periods[:, _INFORMATION] > 0
        by_kind: dict[ChangeKind, list[Stretch]] = {"ranking": [], "slope": []}
        for stretch in self._departures(testable, _slope_contrast):
            now = self._figures(stretch)
            before, slope = self._first_roc_auc(stretch), now["calibration_slope"].estimate
            if self._rows(stretch).events < _MIN_EVENTS or slope is None:
                continue
            if slope < 1 and before and "roc_auc" in now and is_large_decay(before, now["roc_auc"]):
                by_kind["ranking"].append(stretch)
            elif not 1 / _LARGE_SLOPE <= slope <= _LARGE_SLOPE:
                by_kind["slope"].append(stretch)
        whole = Stretch(min(self.outcomes), max(self.outcomes), np.zeros(0), True)
        for run in [whole] if self._decayed_before_tuning() else runs(by_kind["ranking"], testable):
            before, after = self._first_roc_auc(run), self._figures(run)["roc_auc"]
            assert before is not None
            detail = f"ROC AUC fell from {before.estimate:.3f} to {after.estimate:.3f}"
            yield _change("ranking", run, "train again", detail)
        for run in runs(by_kind["slope"], testable):
            slope = self._figures(run)["calibration_slope"].estimate or 0.0
            side = "less" if slope < 1 else "more"
            detail = (
                f"the risks differed {side} than the model said (a slope of {slope:.2f}, not 1)"
            )
            yield _change("slope", run, "retune", detail)

    def _decayed_before_tuning(self) -> bool:
        """Test ROC AUC itself, since retuning restores the slope of a model that has decayed."""
        first, rows = self.artifact.record.roc_auc, self.artifact.held_out
        if not (self.artifact.tuning and first and rows) or self.selected >= self.outcomes.keys():
            return False
        now = self._figures(Stretch(0, self.count, np.zeros(0), True))["roc_auc"]
        return all(ranking_findings(first, e, "") for e in (estimate_ranking(rows)["roc_auc"], now))

    def _departures(
        self, testable: Bools, contrast: Callable[[float, Floats, Floats], Floats]
    ) -> list[Stretch]:
        """Segment with one dispersion, and confirm each stretch with its own if that is larger.

        A burst that spans periods shows only in the dispersion of the whole stretch.
        """
        dispersion = self._dispersion
        found = segment(self._training, self._periods, testable, partial(contrast, dispersion))

        def confirmed(inside: Floats, outside: Floats) -> Floats:
            return contrast(max(dispersion, _bucket_dispersion(inside)), inside, outside)

        return found.departures(confirmed)

    def _rows(self, stretch: Stretch, without: Set[int] = frozenset()) -> Scored:
        within = (
            i for i in sorted(self.outcomes.keys() - without) if stretch.first <= i <= stretch.last
        )
        rows = Scored.concatenate([self.outcomes[i].log_odds for i in within])
        return rows.with_score(self.artifact.model.calibration.apply(rows.score))

    def _figures(self, stretch: Stretch) -> dict[str, Estimate]:
        """Return the slope, and ROC AUC on the periods whose labelled rows stand for all."""
        found = estimate_metrics(self._rows(stretch), ["calibration_slope"])
        if self.selected >= {i for i in self.outcomes if stretch.first <= i <= stretch.last}:
            return found
        return found | estimate_metrics(self._rows(stretch, self.selected), ["roc_auc"])

    def _first_roc_auc(self, stretch: Stretch) -> Estimate | None:
        """Return that of the model's first report, or else of the periods before a stretch."""
        if self.artifact.record.roc_auc or min(self.outcomes) >= stretch.first:
            return self.artifact.record.roc_auc
        return self._figures(Stretch(0, stretch.first - 1, stretch.sums, False)).get("roc_auc")

    @cached_property
    def _periods(self) -> Floats:
        sums = np.zeros((self.count, 2 * BUCKETS + 3))
        for i, each in self.outcomes.items():
            sums[i] = *self.buckets[i].ravel(), *_slope_sums(self._calibrated(each.log_odds))
        return sums

    @cached_property
    def _training(self) -> Floats:
        """The sums of the rows that set the calibration, scaled to the new rows' dispersion."""
        rows, effects = self.artifact.held_out, self.artifact.model.decision.design_effects
        if rows is None:  # an imported model's probabilities are taken at their word
            return _calibrated_sums(EXACTLY_KNOWN, (0, EXACTLY_KNOWN, EXACTLY_KNOWN))
        rows = self._calibrated(rows)
        # Its bursts are taken to be like those of the new rows, unless its groups showed larger.
        design_effect = max(
            self._dispersion / self._row_dispersion,
            effects.effects["min_precision"][-1] if effects else 1.0,
        )
        scale = self._dispersion / (_row_dispersion([rows]) * design_effect)
        events = float(rows.weights @ rows.event)
        return _calibrated_sums(events, _slope_sums(rows)) * scale

    @cached_property
    def _row_dispersion(self) -> float:
        return _row_dispersion([self._calibrated(each.log_odds) for each in self.outcomes.values()])

    @cached_property
    def _dispersion(self) -> float:
        """The variance of a count of events over its mean. Weights and bursts both raise it."""
        return max(self._row_dispersion, _bucket_dispersion(self._periods))

    def _calibrated(self, log_odds: Scored) -> Scored:
        return log_odds.with_score(self.artifact.model.calibration.log_odds(log_odds.score))


def _change(kind: ChangeKind, run: Stretch, remedy: Remedy, detail: str) -> DetectedChange:
    return DetectedChange(kind, run.first, run.last, run.is_latest, remedy, detail)


def _calibrated_sums(events: float, slope_sums: tuple[float, float, float]) -> Floats:
    """Return the sums of rows that have as many events as expected."""
    return np.append(np.full(2 * BUCKETS, events / BUCKETS), slope_sums)


def _ratio(sums: Floats) -> float:
    return max(float(sums[_OBSERVED].sum() / sums[_EXPECTED].sum()), 1e-100)


def _row_dispersion(parts: Sequence[Scored]) -> float:
    """Return the dispersion of independent rows, given their log-odds."""
    events = sum(float(rows.weights @ rows.event) for rows in parts)
    if not events:
        squares, weight = np.sum(
            [(r.squared_weights.sum(), r.weights.sum()) for r in parts], axis=0
        )
        return float(squares / weight)
    squares = sum(rows.squared_weights @ (rows.event - sigmoid(rows.score)) ** 2 for rows in parts)
    # Were the probabilities far too high, their error would pass for chance.
    return float(min(squares, 2 * sum(r.squared_weights @ r.event for r in parts)) / events)


def _bucket_dispersion(sums: Floats) -> float:
    """Return the dispersion between buckets, about each row of sums' own level."""
    observed, expected = sums[:, _OBSERVED], sums[:, _EXPECTED]
    events = observed.sum(axis=1, keepdims=True)
    share = expected / expected.sum(axis=1, keepdims=True).clip(1e-300)
    freedom = float(events[:, 0] @ (1 - (share**2).sum(axis=1)))
    return float(((observed - events * share) ** 2).sum() / freedom) if freedom > 1e-9 else 0.0


def _slope_sums(log_odds: Scored) -> tuple[float, float, float]:
    """Return the score test of the slope, with the level fitted to these rows (Cox 1958)."""
    score, event, weight = log_odds.score.clip(-30, 30), log_odds.event, log_odds.weights
    if event.all() or not event.any():
        return 0.0, 0.0, 0.0
    probability = sigmoid(score + fit_logistic(np.ones((len(score), 1)), event, weight, score))
    curvature = weight * probability * (1 - probability)
    centred = score - np.average(score, weights=curvature)
    limit = _CLIPPED_AT * np.sqrt(np.average(centred**2, weights=curvature))
    if limit < 1e-6:
        return 0.0, 0.0, 0.0
    term = centred.clip(-limit, limit)
    term -= np.average(term, weights=curvature)
    variance = (curvature @ term**2) * (weight @ probability) / curvature.sum()
    return weight @ (term * (event - probability)), curvature @ (term * centred), variance


def _level_contrast(dispersion: float, inside: Floats, outside: Floats) -> Floats:
    """Test two ratios of observed to expected events, as quasi-Poisson counts."""
    observed, expected = (
        np.stack([inside[:, part].sum(axis=1), outside[:, part].sum(axis=1)]).clip(1e-300)
        for part in (_OBSERVED, _EXPECTED)
    )
    common = expected * (observed.sum(axis=0) / expected.sum(axis=0))
    return np.asarray((observed * np.log(observed / common.clip(1e-300))).sum(axis=0) / dispersion)


def _slope_contrast(dispersion: float, inside: Floats, outside: Floats) -> Floats:
    """Test two slopes, each estimated by one Newton step from 1."""
    score, information, variance = np.stack([inside, outside]).T[_SCORE:]
    information = information.clip(1e-100)
    difference = np.diff(score / information, axis=1)[:, 0]
    spread = (variance.clip(1e-100) / information**2).sum(axis=1)
    return np.asarray(difference**2 / (2 * dispersion * spread))
