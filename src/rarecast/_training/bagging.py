"""Fitting each learner on each fold's bag, and blending the learners that lower the loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rarecast._core.arrays import Bools, Floats
from rarecast._core.runner import tracked
from rarecast._dataset.prepare import PreparedData
from rarecast._dataset.sample import Sample
from rarecast._dataset.split import Split
from rarecast._learners.base import Fit, Learner, TrainingSet, one_blas_thread
from rarecast._model.ensemble import BagModel, Ensemble, weighted_sum
from rarecast._training.features.fold_data import FeatureSpec, FittedBag, FoldData
from rarecast._training.stacking import Blend, fit_blend

_TRIAL_FOLDS = 2
_MIN_EVENTS_TO_DROP = 300
_MIN_LOSS_REDUCTION = 3e-4  # the share of the loss that a learner must save
# Combinations cost more to fit and to score. They are tried if the blend saves this share of the
# additive model's loss, and kept if they save this share of the blend's.
_MIN_INTERACTION, _MIN_GAIN_OF_COMBINATIONS = 0.04, 3e-3
_MIN_LOG_LIKELIHOOD_RATIO = 2.0  # with few events, saving those shares of the loss can be chance


@dataclass(frozen=True)
class BaggingResult:
    """The model of each validated fold, and the bag models of the final ensemble."""

    by_fold: dict[int, FittedBag]
    final: list[FittedBag]
    weights: dict[str, float]  # of every learner that was tried
    loss: float  # the blend's total on the validated folds; NaN for a single learner


@dataclass(frozen=True)
class _FitTask:
    learner: Learner
    fold_data: FoldData
    steps: int | None = None  # None: stop when the bag's own fold no longer improves
    start: BagModel | None = None  # a model to add the steps to


def fit_bags(
    data: PreparedData,
    sample: Sample,
    spec: FeatureSpec,
    learners: Sequence[Learner],
    n_bags: int | None,
) -> BaggingResult:
    """Fit and blend. The fold models form the ensemble, unless time or ``n_bags`` needs a refit."""
    table, split = data.table, data.split
    mapping_rows = np.isin(sample.targets.position, data.mapping_rows.targets.position)
    mapping_rows[len(mapping_rows) - sample.twins :] = False

    def run(stage: str, tasks: list[_FitTask]) -> list[Fit]:
        fits = table.runner.map(partial(_fit, sample), tasks)
        return list(tracked(table.progress, stage, fits, len(tasks)))

    def prepare(folds_and_bags: list[tuple[int | None, int]]) -> list[FoldData]:
        return list(
            table.runner.map(partial(_fold_data, sample, spec, split, mapping_rows), folds_and_bags)
        )

    # Latest first: in a split by time, those folds have the most training rows.
    folds = list(reversed(split.validated))
    fold_data_of = dict(zip(folds, prepare([(fold, fold) for fold in folds]), strict=True))
    selection = _LearnerSelection(sample, fold_data_of, run)
    selection.learners = [learner for learner in learners if not learner.takes_combinations]
    trials = [("Trying learners", [fold]) for fold in folds[:_TRIAL_FOLDS] if len(learners) > 1]
    for stage, batch in [*trials, ("Fitting bags", folds[len(trials) :])]:
        selection.drop_unhelpful()
        selection.fit(stage, selection.learners, batch)
    selection.finish(selection.learners)
    for learner in learners:
        if learner.takes_combinations and spec.combinations and selection.interactions_matter():
            selection.try_adding(learner)
    blend = selection.blend()
    kept = [
        (learner, float(w))
        for learner, w in zip(selection.learners, blend.weights, strict=True)
        if w > 0
    ]
    kept = kept or [(selection.learners[0], 0.0)]

    def blended(fold_data: FoldData, models: Sequence[BagModel]) -> FittedBag:
        model = weighted_sum(models, [weight for _, weight in kept], blend.intercept)
        return FittedBag(model, fold_data.fitted_encodings, fold_data.mapping_encodings)

    by_fold = {
        fold: blended(fold_data_of[fold], [selection.model(learner, fold) for learner, _ in kept])
        for fold in split.validated
    }
    final = list(by_fold.values())
    if split.forward or n_bags not in (None, len(folds)):
        refit_data = prepare([(None, bag) for bag in range(n_bags or len(folds))])
        tasks = [
            _FitTask(learner, fold_data, selection.steps(learner))
            for fold_data in refit_data
            for learner, _ in kept
        ]
        refits = zip(tasks, run("Refitting on all training rows", tasks), strict=True)
        fitted = [refit.model(task.steps or 1) for task, refit in refits]
        final = [
            blended(fold_data, fitted[fold_data.bag * len(kept) :][: len(kept)])
            for fold_data in refit_data
        ]
    weights = {learner.name: 0.0 for learner in selection.tried} | {
        learner.name: w for learner, w in kept
    }
    return BaggingResult(by_fold, final, weights, blend.loss)


def _fold_data(
    sample: Sample,
    spec: FeatureSpec,
    split: Split,
    mapping_rows: Bools,
    fold_and_bag: tuple[int | None, int],
) -> FoldData:
    fold, bag = fold_and_bag
    with one_blas_thread():
        return FoldData.of_fold(sample, spec, split, fold, bag, mapping_rows)


def _validation(sample: Sample, fold_data: FoldData) -> TrainingSet:
    return fold_data.training_set(sample, _is_validated(sample, fold_data.bag))


def _is_validated(sample: Sample, fold: int) -> Bools:
    return np.asarray((sample.fold_ids == fold) & sample.drawn_by(fold))


def _fit(sample: Sample, task: _FitTask) -> Fit:
    seed = sample.seed * 1009 + task.fold_data.bag
    fold_data = task.fold_data.for_learner(task.learner)
    with one_blas_thread():
        train = fold_data.train(sample)
        if task.start is not None:
            so_far = Ensemble((task.start,)).log_odds(train.matrix)
            train, seed = replace(train, offset=train.offset + so_far), seed + 1
        return task.learner.fit(train, task.steps or _validation(sample, fold_data), seed % 2**31)


class _LearnerSelection:
    """The learners that have not been dropped, and their fits on the folds so far."""

    def __init__(
        self,
        sample: Sample,
        fold_data_of: dict[int, FoldData],
        run: Callable[[str, list[_FitTask]], list[Fit]],
    ) -> None:
        self.learners: list[Learner] = []
        self.tried: list[Learner] = []
        self._sample, self._fold_data_of, self._run = sample, fold_data_of, run
        self._valid: dict[int, TrainingSet] = {}  # with the columns of every learner so far
        self._fits: dict[str, dict[int, Fit]] = {}
        self._extended: dict[tuple[str, int], BagModel] = {}
        self._scores: dict[tuple[str, int, int, bool], Floats] = {}  # of the validation rows

    def fit(self, stage: str, learners: list[Learner], folds: list[int]) -> None:
        """Fit these learners on these folds."""
        self.tried += [learner for learner in learners if learner.name not in self._fits]
        tasks = [
            _FitTask(learner, self._fold_data_of[fold]) for learner in learners for fold in folds
        ]
        for task, fit in zip(tasks, self._run(stage, tasks), strict=True):
            self._fits.setdefault(task.learner.name, {})[task.fold_data.bag] = fit
        for fold in folds:  # combinations come last, so the other learners' models can ignore them
            fold_data = self._fold_data_of[fold].for_learner(learners[-1])
            self._valid[fold] = _validation(self._sample, fold_data)

    def steps(self, learner: Learner, fold: int | None = None) -> int:
        """Return the best number of steps on the other folds, so that the fold stays held out."""
        fits = self._fits[learner.name]
        curves = [fit.losses for k, fit in fits.items() if k != fold or len(fits) == 1]
        longest = max(map(len, curves))
        return 1 + int(np.argmin(sum(np.pad(c, (0, longest - len(c)), "edge") for c in curves)))

    def model(self, learner: Learner, fold: int) -> BagModel:
        """Return a learner's model for a fold."""
        fitted = self._fits[learner.name][fold].model(self.steps(learner, fold))
        return self._extended.get((learner.name, fold), fitted)

    def finish(self, learners: list[Learner]) -> None:
        """Extend the fits that stopped before the other folds' best step.

        Without this, a fold's own labels would have chosen the length of its model.
        """
        tasks = [
            _FitTask(learner, self._fold_data_of[fold], missing, self.model(learner, fold))
            for learner in learners
            for fold, fit in self._fits[learner.name].items()
            if (missing := self.steps(learner, fold) - len(fit.losses)) > 0
        ]
        fits = self._run("Finishing bags", tasks) if tasks else []
        for task, fit in zip(tasks, fits, strict=True):
            assert task.start is not None
            both = [task.start, fit.model(task.steps or 1)]
            self._extended[task.learner.name, task.fold_data.bag] = weighted_sum(both, [1, 1], 0)

    def blend(self) -> Blend:
        """Fit the learners' weights in the blend."""
        if len(self._fits) == 1:
            return Blend(np.ones(1), 0.0, np.nan)
        return self._blend_of(self.learners, list(self._valid))

    def drop_unhelpful(self) -> None:
        """Drop, one by one, the learners that barely lower the loss, given enough events."""
        folds, valid = list(self._valid), list(self._valid.values())
        if not self._can_judge(folds):
            return
        log_odds = self._log_odds(self.learners, folds)
        tolerated = fit_blend(log_odds, valid).loss * (1 + _MIN_LOSS_REDUCTION)
        while len(self.learners) > 1:
            rest = [np.delete(log_odds, index, axis=1) for index in range(len(self.learners))]
            losses = [fit_blend(others, valid).loss for others in rest]
            if min(losses) > tolerated:
                return
            log_odds = rest[np.argmin(losses)]
            del self.learners[np.argmin(losses)]

    def interactions_matter(self) -> bool:
        """Say whether the blend is well ahead of each additive learner, on that learner's folds."""
        return all(
            self._is_better(
                self.learners, [learner], list(self._fits[learner.name]), _MIN_INTERACTION
            )
            for learner in self.tried
            if learner.is_additive
        )

    def try_adding(self, learner: Learner) -> None:
        """Add a learner of combinations to the finished blend, if it lowers the loss enough."""
        folds, more = list(self._valid), [*self.learners, learner]
        count = 1 if self._can_judge(folds[:1]) else _TRIAL_FOLDS
        trial, rest = folds[:count], folds[count:]

        def helps(on: list[int]) -> bool:
            return self._is_better(more, self.learners, on, _MIN_GAIN_OF_COMBINATIONS)

        self.fit("Trying sums and products", [learner], trial)
        if self._can_judge(trial) and not helps(trial):
            return
        self.fit("Fitting sums and products", [learner], rest)
        self.finish([learner])
        if helps(folds):
            self.learners = more

    def _can_judge(self, folds: list[int]) -> bool:
        return sum(int(self._valid[fold].event.sum()) for fold in folds) >= _MIN_EVENTS_TO_DROP

    def _is_better(
        self, challengers: list[Learner], incumbents: list[Learner], folds: list[int], share: float
    ) -> bool:
        """Say whether one blend saves this share of another's loss, and beyond chance."""
        new, old = (self._blend_of(learners, folds).loss for learners in (challengers, incumbents))
        return old - new >= max(share * old, _MIN_LOG_LIKELIHOOD_RATIO)

    def _blend_of(self, learners: list[Learner], folds: list[int]) -> Blend:
        if (cluster := self._sample.targets.cluster) is not None:
            cluster = np.concatenate([cluster[_is_validated(self._sample, fold)] for fold in folds])
        valid = [self._valid[fold] for fold in folds]
        return fit_blend(self._log_odds(learners, folds), valid, cluster)

    def _log_odds(self, learners: list[Learner], folds: list[int]) -> Floats:
        def scores(learner: Learner, fold: int) -> Floats:
            is_extended = (learner.name, fold) in self._extended
            key = learner.name, fold, self.steps(learner, fold), is_extended
            if key not in self._scores:
                model = Ensemble((self.model(learner, fold),))
                self._scores[key] = model.log_odds(self._valid[fold].matrix)
            return self._scores[key]

        return np.column_stack(
            [np.concatenate([scores(learner, fold) for fold in folds]) for learner in learners]
        )
