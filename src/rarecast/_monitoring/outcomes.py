"""Changes that only labels can show: in the ranking, the base rate and the slope.

Events are compared with what the probabilities of the same rows expect. So neither a shift in the
inputs nor labels for the flagged rows alone can pass for a fault of the probabilities.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from statistics import NormalDist

import numpy as np
from scipy.special import ndtri

from rarecast._core.arrays import Bools, Floats
from rarecast._core.text import percentage
from rarecast._evaluation.classification import estimate_ranking
from rarecast._evaluation.model_checks import is_large_decay
from rarecast._evaluation.results import ChangeKind, Estimate, Remedy
from rarecast._metrics.tolerances import BASE_RATE, SLOPE, judge_slope
from rarecast._monitoring.causes import Diagnosis, Faults
from rarecast._monitoring.change_points import (
    EXACTLY_KNOWN,
    FALSE_ALARM_RATE,
    Landmark,
    Stretch,
    find_stretches,
)
from rarecast._monitoring.labelled import Z_OF_INTERVALS, LabelledPeriods, roc_auc_fall
from rarecast._monitoring.residuals import (
    EXPECTED,
    INFORMATION,
    OBSERVED,
    base_rate_contrast,
    bucket_dispersion,
    calibrated_sums,
    ratio,
    row_dispersion,
    separation_contrast,
    slope_sums,
)

_MIN_EVENTS = 10  # to test a slope or a ROC AUC on
_VANISHED = 1 / 3  # of the expected events; below this, labels are probably missing
_MATERIAL_DECAY = 0.1  # a share of the classes' separation, which is ROC AUC's normal quantile
_INTACT_SLOPE = 0.9  # a material decay of the model takes the slope below this


@dataclass(frozen=True)
class OutcomeSeries:
    """The tests of the labels, each at the same rate of false alarms over all the periods."""

    labelled: LabelledPeriods
    roc_aucs: Mapping[int, float]  # of each period whose labelled rows stand for all

    @property
    def checked(self) -> list[ChangeKind]:
        """What there are enough labels to test."""
        events = self.labelled.events(self.labelled.outcomes)
        kinds: dict[ChangeKind, object] = {
            "level": max(events, self.labelled.expected_events) >= _MIN_EVENTS,
            "ranking": events >= _MIN_EVENTS and self._has_both_classes.any(),
        }
        return [kind for kind, is_checked in kinds.items() if is_checked]

    def check(self, diagnosis: Diagnosis) -> None:
        """Add the changes in the ranking, the base rate and the slope, in that order."""
        # A decay of the ranking also lowers the slope, so one set of stretches serves both.
        separable = self._has_both_classes
        unusual = self._departures(separable, separation_contrast, diagnosis.landmarks("ranking"))
        slopes = {
            stretch: self.labelled.estimate("calibration_slope", stretch.periods)
            for stretch in unusual
            if self.labelled.events(stretch.periods) >= _MIN_EVENTS
        }
        diagnosis.add("ranking", self._decays(slopes), separable, self._describe_decay)

        has_rows = self._periods[:, EXPECTED].sum(axis=1) > 0
        landmarks = [*diagnosis.landmarks("level"), Landmark([s.first for s in slopes], None)]
        unusual = self._departures(has_rows, base_rate_contrast, landmarks)
        faults = self._base_rate_faults(unusual) or self._large_fault_throughout(has_rows)
        diagnosis.add("level", faults, has_rows, self._describe_base_rate)
        diagnosis.add("slope", _slope_faults(slopes), separable, self._describe_slope)

    def _decays(self, slopes: Mapping[Stretch, Estimate]) -> Faults:
        """Find the large falls of ROC AUC that its own interval, or that of the slope, confirms."""
        decays = {}
        for stretch, slope in slopes.items():
            before, now = self._roc_aucs(stretch)
            fall = roc_auc_fall(before, now)
            if fall.lower is None or not is_large_decay(before, now):
                continue
            if fall.lower > 0 or (slope.upper is not None and slope.upper < 1):
                decays[stretch] = (1 - _separation(now) / _separation(before)[0]) / _MATERIAL_DECAY
        return _steadied(decays)

    def _describe_decay(self, run: Stretch) -> tuple[Remedy, str]:
        """Blame the model, unless its probabilities expect the fall, as for cases more alike."""
        before, now = self._roc_aucs(run)
        is_expected = self._slope(run) > _INTACT_SLOPE and not self._was_tuned_after_decay()
        detail = f"ROC AUC fell from {before.estimate:.3f} to {now.estimate:.3f}"
        if self._has_swapped_labels(run):
            return "check the labels", detail
        return "watch" if is_expected else "train again", detail

    def _has_swapped_labels(self, run: Stretch) -> bool:
        """Say whether events became most of some periods' rows, and rank below the other rows."""
        labelled, swapped = self.labelled, []
        for index in labelled.outcomes.keys() & run.periods:
            half, sums = labelled.outcomes[index].log_odds.weights.sum() / 2, self._periods[index]
            if sums[OBSERVED].sum() > half > sums[EXPECTED].sum():
                swapped.append(index)
        upper = labelled.estimate("roc_auc", sorted(swapped)).upper  # None if all are events
        return labelled.events(swapped) >= _MIN_EVENTS and (upper is None or upper < 0.5)

    def _was_tuned_after_decay(self) -> bool:
        """Say whether retuning has restored the slope of a model that had decayed."""
        artifact = self.labelled.artifact
        first, rows = artifact.record.roc_auc, artifact.held_out
        if not (artifact.tuning and first and rows):
            return False
        return is_large_decay(first, estimate_ranking(rows)["roc_auc"])

    def _base_rate_faults(self, stretches: Sequence[Stretch], z: float = Z_OF_INTERVALS) -> Faults:
        faults, dispersion = {}, self.labelled.dispersion
        for stretch in stretches:
            # Half an event is added, so that none at all give a finite logarithm.
            observed, expected = (
                stretch.sums[part].sum() + dispersion / 2 for part in (OBSERVED, EXPECTED)
            )
            size, margin = math.log(observed / expected), z * math.sqrt(dispersion / observed)
            if BASE_RATE.judge(size, size - margin, size + margin) == "no":
                faults[stretch] = (
                    np.array([size, size - margin, size + margin]) / BASE_RATE.material
                )
        return _steadied(faults)

    def _large_fault_throughout(self, testable: Bools) -> Faults:
        """Test all the periods together. A calibration on few events may never have fitted."""
        whole = Stretch(tuple(np.flatnonzero(testable).tolist()), self._periods.sum(axis=0))
        if not whole.periods or abs(math.log(ratio(whole.sums))) < BASE_RATE.large:
            return {}
        return self._base_rate_faults([whole], -NormalDist().inv_cdf(FALSE_ALARM_RATE / 2))

    def _describe_base_rate(self, run: Stretch) -> tuple[Remedy, str]:
        weight = self.labelled.probabilities(run.periods).weights.sum()
        rate, mean = (percentage(run.sums[part].sum() / weight) for part in (OBSERVED, EXPECTED))
        detail = f"{rate} of the cases were events, where the model expected {mean}"
        least = 1 if run.first >= self.labelled.first_young else _VANISHED
        is_doubtful = ratio(run.sums) < least or self._has_swapped_labels(run)
        return "check the labels" if is_doubtful else "retune", detail

    def _describe_slope(self, run: Stretch) -> tuple[Remedy, str]:
        slope = self._slope(run)
        side = "less" if slope < 1 else "more"
        detail = f"the risks differed {side} than the model said (a slope of {slope:.2f}, not 1)"
        return "retune", detail

    def _slope(self, run: Stretch) -> float:
        return self.labelled.estimate("calibration_slope", run.periods).estimate or 0.0

    def _roc_aucs(self, run: Stretch) -> tuple[Estimate, Estimate]:
        return self.labelled.roc_auc_before(run.first), self.labelled.roc_auc(run.periods)

    def _departures(
        self,
        testable: Bools,
        contrast: Callable[[float, Floats, Floats], Floats],
        landmarks: Sequence[Landmark],
    ) -> list[Stretch]:
        """Find stretches with the series' dispersion, and confirm each with its own if larger.

        A burst that spans periods shows only in the dispersion of the whole stretch.
        """
        dispersion = self.labelled.dispersion
        segmentation = find_stretches(
            self._training, self._periods, testable, partial(contrast, dispersion), 1, landmarks
        )

        def confirmed(inside: Floats, outside: Floats) -> Floats:
            return contrast(max(dispersion, bucket_dispersion(inside)), inside, outside)

        return segmentation.departures(confirmed)

    @property
    def _has_both_classes(self) -> Bools:
        testable = self._periods[:, INFORMATION] > 0
        testable[list(self.roc_aucs)] = True
        return testable

    @cached_property
    def _periods(self) -> Floats:
        """Each period's sums. The trials of their joint ROC AUC are shared out by events."""
        labelled = self.labelled
        trials = _trials(labelled.roc_auc(self.roc_aucs)) * labelled.dispersion
        trials_an_event = trials / max(labelled.events(self.roc_aucs), 1)
        sums = np.zeros((len(labelled.buckets), 5))
        for index, period in labelled.outcomes.items():
            sums[index, :3] = slope_sums(labelled.calibrated(period.log_odds))
        for index, roc_auc in self.roc_aucs.items():
            sums[index, 3:] = np.array([roc_auc, 1]) * trials_an_event * labelled.events([index])
        return np.hstack([labelled.buckets, sums])

    @cached_property
    def _training(self) -> Floats:
        """The sums of the rows that calibrated the model, and of its first ROC AUC."""
        first = self.labelled.roc_auc_before(0)
        trials = _trials(first) * self.labelled.dispersion
        return np.append(self._calibration_sums(), [(first.estimate or 0) * trials, trials])

    def _calibration_sums(self) -> Floats:
        """Return the sums of the rows that set the calibration, at the new rows' dispersion."""
        labelled, artifact = self.labelled, self.labelled.artifact
        if artifact.held_out is None:  # an imported model is assumed to be exactly calibrated
            return calibrated_sums(EXACTLY_KNOWN, (0, EXACTLY_KNOWN, EXACTLY_KNOWN))
        rows = labelled.calibrated(artifact.held_out)
        effects = artifact.model.decision.design_effects
        # Training's bursts are taken to be like the new rows', unless its groups show larger ones.
        design_effect = max(
            labelled.dispersion / labelled.row_dispersion, effects.of_event_rate if effects else 1.0
        )
        scale = labelled.dispersion / (row_dispersion([rows]) * design_effect)
        return calibrated_sums(float(rows.weights @ rows.event), slope_sums(rows)) * scale


def _slope_faults(slopes: Mapping[Stretch, Estimate]) -> Faults:
    return _steadied(
        {
            stretch: np.log(np.array(slope.bounded, float).clip(0.01)) / SLOPE.material
            for stretch, slope in slopes.items()
            if judge_slope(*slope.bounded) == "no"
        }
    )


def _steadied(sizes: Mapping[Stretch, Floats]) -> Faults:
    """Give each fault its size, or the size of the one before it if their intervals overlap.

    ``sizes`` has each estimate, and the ends of its interval. A fault makes the tests noisier than
    they assume, so they cut it where nothing has changed.
    """
    faults: dict[Stretch, float] = {}
    for earlier, stretch in pairwise([None, *sizes]):
        assert stretch is not None
        own, other = sizes[stretch], sizes[earlier or stretch]
        is_alike = earlier and own.min() <= other.max() and other.min() <= own.max()
        faults[stretch] = faults[earlier] if earlier and is_alike else float(own[0])
    return faults


def _separation(roc_auc: Estimate) -> Floats:
    """Return the normal quantiles of a ROC AUC and of the ends of its interval."""
    return np.asarray(ndtri(np.array(roc_auc.bounded, float).clip(0.001, 0.999)))


def _trials(roc_auc: Estimate) -> float:
    """Return the number of binomial trials that give an interval as wide; 0 if it has none."""
    if roc_auc.lower is None or roc_auc.upper is None or roc_auc.lower == roc_auc.upper:
        return 0.0
    middle, margin = (roc_auc.upper + roc_auc.lower) / 2, (roc_auc.upper - roc_auc.lower) / 2
    return middle * (1 - middle) * (Z_OF_INTERVALS / margin) ** 2
