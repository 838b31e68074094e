"""Changes that only labels can show: in the base rate, the slope and the ranking.

Events are compared with what the probabilities of the same rows expect. So neither a shift in the
inputs nor labels for the flagged rows alone can pass for a fault of the model.
"""

from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from rarecast._core.arrays import Bools, Floats
from rarecast._core.text import percentage
from rarecast._evaluation.classification import estimate_metrics, estimate_ranking
from rarecast._evaluation.findings import BASE_RATE_RATIO, SLOPE_RATIO
from rarecast._evaluation.model_checks import is_large_decay, ranking_findings
from rarecast._evaluation.results import ChangeKind, DetectedChange, Estimate, Remedy
from rarecast._metrics.scores import Scored
from rarecast._model.artifact import Artifact
from rarecast._monitoring.change_points import EXACTLY_KNOWN, Stretch, find_stretches, runs
from rarecast._monitoring.figures import Outcomes
from rarecast._monitoring.residuals import (
    EXPECTED,
    INFORMATION,
    OBSERVED,
    base_rate_contrast,
    bucket_dispersion,
    calibrated_sums,
    period_dispersion,
    ratio,
    row_dispersion,
    slope_contrast,
    slope_sums,
)
from rarecast._monitoring.tally import BUCKETS

_MIN_EVENTS = 10  # to test a slope on
_VANISHED = 1 / 3  # of the expected events; below this, labels are probably missing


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
        events = sum(period.log_odds.events for period in self.outcomes.values())
        expected = self._periods[:, EXPECTED].sum() / self._row_dispersion if self.outcomes else 0
        kinds: dict[ChangeKind, object] = {
            "level": max(events, expected) >= _MIN_EVENTS,
            "ranking": events >= _MIN_EVENTS and self._periods[:, INFORMATION].any(),
        }
        return [kind for kind, is_checked in kinds.items() if is_checked]

    def changes(self) -> list[DetectedChange]:
        """Test everything, each at the same rate of false alarms over all the periods."""
        if not self.outcomes:
            return []
        return [*self._slope_changes(), *self._base_rate_changes()]

    def _base_rate_changes(self) -> Iterator[DetectedChange]:
        testable = self._periods[:, EXPECTED].sum(axis=1) > 0
        departures = self._departures(testable, base_rate_contrast)
        ratios = [ratio(stretch.sums) for stretch in departures]
        for sign in (1, -1):
            off = [
                stretch
                for stretch, r in zip(departures, ratios, strict=True)
                if r**sign > BASE_RATE_RATIO
            ]
            for run in runs(off, testable):
                weight = self._rows(run).weights.sum()
                rate, mean = (percentage(run.sums[s].sum() / weight) for s in (OBSERVED, EXPECTED))
                detail = f"{rate} of the cases were events, where the model expected {mean}"
                has_vanished = ratio(run.sums) < _VANISHED
                yield _change(
                    "level", run, "check the labels" if has_vanished else "retune", detail
                )

    def _slope_changes(self) -> Iterator[DetectedChange]:
        """Report a lower slope as a decay of the ranking if ROC AUC fell with it."""
        testable = self._periods[:, INFORMATION] > 0
        by_kind: dict[ChangeKind, list[Stretch]] = {"ranking": [], "slope": []}
        for stretch in self._departures(testable, slope_contrast):
            now = self._figures(stretch)
            before, slope = self._first_roc_auc(stretch), now["calibration_slope"].estimate
            if self._rows(stretch).events < _MIN_EVENTS or slope is None:
                continue
            if slope < 1 and before and "roc_auc" in now and is_large_decay(before, now["roc_auc"]):
                by_kind["ranking"].append(stretch)
            elif not 1 / SLOPE_RATIO <= slope <= SLOPE_RATIO:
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
        """Find stretches with the series' dispersion, and confirm each with its own if larger.

        A burst that spans periods shows only in the dispersion of the whole stretch.
        """
        dispersion = self._dispersion
        segmentation = find_stretches(
            self._training, self._periods, testable, partial(contrast, dispersion)
        )

        def confirmed(inside: Floats, outside: Floats) -> Floats:
            return contrast(max(dispersion, bucket_dispersion(inside)), inside, outside)

        return segmentation.departures(confirmed)

    def _rows(self, stretch: Stretch, without: Set[int] = frozenset()) -> Scored:
        within = (
            i for i in sorted(self.outcomes.keys() - without) if stretch.first <= i <= stretch.last
        )
        rows = Scored.concatenate([self.outcomes[i].log_odds for i in within])
        return self.artifact.model.calibration.apply_to(rows)

    def _figures(self, stretch: Stretch) -> dict[str, Estimate]:
        """Return the slope, and ROC AUC on the periods whose labelled rows stand for all."""
        slope = estimate_metrics(self._rows(stretch), ["calibration_slope"])
        if self.selected >= {i for i in self.outcomes if stretch.first <= i <= stretch.last}:
            return slope
        return slope | estimate_metrics(self._rows(stretch, self.selected), ["roc_auc"])

    def _first_roc_auc(self, stretch: Stretch) -> Estimate | None:
        """Return ROC AUC in the model's first report, or else in the periods before a stretch."""
        if self.artifact.record.roc_auc or min(self.outcomes) >= stretch.first:
            return self.artifact.record.roc_auc
        return self._figures(Stretch(0, stretch.first - 1, stretch.sums, False)).get("roc_auc")

    @cached_property
    def _periods(self) -> Floats:
        sums = np.zeros((self.count, 2 * BUCKETS + 3))
        for i, period in self.outcomes.items():
            sums[i] = *self.buckets[i].ravel(), *slope_sums(self._calibrated(period.log_odds))
        return sums

    @cached_property
    def _training(self) -> Floats:
        """The sums of the rows that set the calibration, scaled to the new rows' dispersion."""
        rows, effects = self.artifact.held_out, self.artifact.model.decision.design_effects
        if rows is None:  # an imported model is assumed to be exactly calibrated
            return calibrated_sums(EXACTLY_KNOWN, (0, EXACTLY_KNOWN, EXACTLY_KNOWN))
        rows = self._calibrated(rows)
        # Training's bursts are taken to be like the new rows', unless its groups showed larger
        # bursts.
        design_effect = max(
            self._dispersion / self._row_dispersion, effects.of_event_rate if effects else 1.0
        )
        scale = self._dispersion / (row_dispersion([rows]) * design_effect)
        events = float(rows.weights @ rows.event)
        return calibrated_sums(events, slope_sums(rows)) * scale

    @cached_property
    def _row_dispersion(self) -> float:
        return row_dispersion(
            [self._calibrated(period.log_odds) for period in self.outcomes.values()]
        )

    @cached_property
    def _dispersion(self) -> float:
        """The variance of a count of events over its mean. Weights and bursts both raise it."""
        periods = self._periods
        return max(self._row_dispersion, bucket_dispersion(periods), period_dispersion(periods))

    def _calibrated(self, log_odds: Scored) -> Scored:
        return log_odds.with_score(self.artifact.model.calibration.log_odds(log_odds.score))


def _change(kind: ChangeKind, run: Stretch, remedy: Remedy, detail: str) -> DetectedChange:
    return DetectedChange(kind, run.first, run.last, run.is_latest, remedy, detail)
