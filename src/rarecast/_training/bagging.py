"""Fitting each learner on each fold's bag, and blending those that earn their place."""

from collections.abc import Sequence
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
from rarecast._training.fold_data import FeatureSpec, FittedBag, FoldData
from rarecast._training.stacking import Blend, fit_blend

_TRIAL_FOLDS = 2
_EVENTS_TO_JUDGE = 300
_LEAST_WORTH = 3e-4  # the share of the loss that a learner must save


@dataclass(frozen=True)
class Bagged:
    """The model of each validated fold, and the members of the final model."""

    by_fold: dict[int, FittedBag]
    final: list[FittedBag]
    weights: dict[str, float]  # of every learner that was tried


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
) -> Bagged:
    """Fit and blend. The fold models are the final bags, unless time or ``n_bags`` rules it out."""
    source, split = data.source, data.split
    mapping_rows = np.isin(sample.targets.position, data.mapping_rows.targets.position)

    def run(stage: str, tasks: list[_FitTask]) -> list[Fit]:
        fits = source.runner.map(partial(_fit, sample), tasks)
        return list(tracked(source.progress, stage, fits, len(tasks)))

    def prepare(folds_and_bags: list[tuple[int | None, int]]) -> list[FoldData]:
        return list(
            source.runner.map(
                partial(_fold_data, sample, spec, split, mapping_rows), folds_and_bags
            )
        )

    # Latest first: under time, those have the most to learn from.
    folds = list(reversed(split.validated))
    fold_data_of = dict(zip(folds, prepare([(fold, fold) for fold in folds]), strict=True))
    selection = _LearnerSelection(sample, fold_data_of, list(learners))
    stages = {"Trying learners": folds[:_TRIAL_FOLDS], "Fitting bags": folds[_TRIAL_FOLDS:]}
    for stage, batch in (stages if len(learners) > 1 else {"Fitting bags": folds}).items():
        selection.drop_idle()
        tasks = [
            _FitTask(each, fold_data_of[fold]) for each in selection.learners for fold in batch
        ]
        selection.enter(batch, run(stage, tasks))
    if tasks := selection.unfinished():
        selection.extend(tasks, run("Finishing bags", tasks))
    blend = selection.blend()
    kept = [
        (each, float(w)) for each, w in zip(selection.learners, blend.weights, strict=True) if w > 0
    ]
    kept = kept or [(selection.learners[0], 0.0)]

    def member(fold_data: FoldData, bags: Sequence[BagModel]) -> FittedBag:
        bag = weighted_sum(bags, [weight for _, weight in kept], blend.intercept)
        return FittedBag(bag, fold_data.tables, fold_data.of_mapping_rows)

    by_fold = {
        fold: member(fold_data_of[fold], [selection.model(each, fold) for each, _ in kept])
        for fold in split.validated
    }
    final = list(by_fold.values())
    if split.forward or n_bags not in (None, len(folds)):
        whole = prepare([(None, bag) for bag in range(n_bags or len(folds))])
        tasks = [
            _FitTask(each, fold_data, selection.steps(each))
            for fold_data in whole
            for each, _ in kept
        ]
        refits = zip(tasks, run("Refitting on all training rows", tasks), strict=True)
        fitted = [refit.model(task.steps or 1) for task, refit in refits]
        final = [member(each, fitted[each.bag * len(kept) :][: len(kept)]) for each in whole]
    weights = {each.name: 0.0 for each in learners} | {each.name: w for each, w in kept}
    return Bagged(by_fold, final, weights)


def _fold_data(
    sample: Sample,
    spec: FeatureSpec,
    split: Split,
    mapping_rows: Bools,
    fold_and_bag: tuple[int | None, int],
) -> FoldData:
    fold, bag = fold_and_bag
    with one_blas_thread():
        return FoldData.of(sample, spec, split.train_mask(sample.fold_ids, fold), bag, mapping_rows)


def _validation(sample: Sample, fold_data: FoldData) -> TrainingSet:
    return fold_data.examples(
        sample, (sample.fold_ids == fold_data.bag) & sample.drawn_by(fold_data.bag)
    )


def _fit(sample: Sample, task: _FitTask) -> Fit:
    seed = sample.seed * 1009 + task.fold_data.bag
    with one_blas_thread():
        train = task.fold_data.train(sample)
        if task.start is not None:
            so_far = Ensemble((task.start,)).log_odds(train.matrix)
            train, seed = replace(train, offset=train.offset + so_far), seed + 1
        return task.learner.fit(
            train, task.steps or _validation(sample, task.fold_data), seed % 2**31
        )


class _LearnerSelection:
    """The learners still in the running, and their fits on the folds so far."""

    def __init__(self, sample: Sample, fold_data_of: dict[int, FoldData], learners: list[Learner]):
        self.learners, self._lessons = learners, fold_data_of
        self._valid = {
            fold: _validation(sample, fold_data) for fold, fold_data in fold_data_of.items()
        }
        self._fits: dict[str, dict[int, Fit]] = {each.name: {} for each in learners}
        self._extended: dict[tuple[str, int], BagModel] = {}
        self._folds: list[int] = []

    def enter(self, folds: list[int], fits: list[Fit]) -> None:
        """Record fits, given learner by learner."""
        self._folds += folds
        remaining = iter(fits)
        for learner in self.learners:
            self._fits[learner.name].update(zip(folds, remaining, strict=False))

    def steps(self, learner: Learner, fold: int | None = None) -> int:
        """Return the best number of steps on the other folds, so that a fold stays unseen."""
        fits = self._fits[learner.name]
        curves = [fit.losses for k, fit in fits.items() if k != fold or len(fits) == 1]
        longest = max(map(len, curves))
        return 1 + int(np.argmin(sum(np.pad(c, (0, longest - len(c)), "edge") for c in curves)))

    def model(self, learner: Learner, fold: int) -> BagModel:
        """Return a learner's model for a fold."""
        own = self._fits[learner.name][fold].model(self.steps(learner, fold))
        return self._extended.get((learner.name, fold), own)

    def unfinished(self) -> list[_FitTask]:
        """Return the steps that are missing where a fold stopped before the others' best step.

        Without them, a fold's own labels would have chosen the length of its model.
        """
        return [
            _FitTask(learner, self._lessons[fold], missing, self.model(learner, fold))
            for learner in self.learners
            for fold, fit in self._fits[learner.name].items()
            if (missing := self.steps(learner, fold) - len(fit.losses)) > 0
        ]

    def extend(self, tasks: list[_FitTask], fits: list[Fit]) -> None:
        """Add the steps that `unfinished` asked for."""
        for task, fit in zip(tasks, fits, strict=True):
            assert task.start is not None
            both = [task.start, fit.model(task.steps or 1)]
            self._extended[task.learner.name, task.fold_data.bag] = weighted_sum(both, [1, 1], 0)

    def blend(self) -> Blend:
        """Weigh the learners."""
        if len(self._fits) == 1:
            return Blend(np.ones(1), 0.0, np.nan)
        return fit_blend(self._log_odds(), [self._valid[fold] for fold in self._folds])

    def drop_idle(self) -> None:
        """Drop, one by one, the learners that the blend would not miss, if enough events say so."""
        valid = [self._valid[fold] for fold in self._folds]
        if sum(fold.event.sum() for fold in valid) < _EVENTS_TO_JUDGE:
            return
        log_odds = self._log_odds()
        tolerated = fit_blend(log_odds, valid).loss * (1 + _LEAST_WORTH)
        while len(self.learners) > 1:
            rest = [np.delete(log_odds, index, axis=1) for index in range(len(self.learners))]
            losses = [fit_blend(others, valid).loss for others in rest]
            if min(losses) > tolerated:
                return
            log_odds = rest[np.argmin(losses)]
            del self.learners[np.argmin(losses)]

    def _log_odds(self) -> Floats:
        def scores(learner: Learner, fold: int) -> Floats:
            return Ensemble((self.model(learner, fold),)).log_odds(self._valid[fold].matrix)

        return np.column_stack(
            [np.concatenate([scores(each, fold) for fold in self._folds]) for each in self.learners]
        )
