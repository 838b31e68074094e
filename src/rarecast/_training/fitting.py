"""From a study and a recipe to a calibrated model with its threshold."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rarecast._calibration.fit import fit_calibration
from rarecast._core.errors import UsageError
from rarecast._core.findings import Finding
from rarecast._learners.foreign import Foreign
from rarecast._learners.logistic import Logistic
from rarecast._metrics.scored import Scored
from rarecast._scoring.frozen import FrozenModel
from rarecast._scoring.predictor import Predictor
from rarecast._thresholds.choose import decide
from rarecast._training.bagging import fit_bags
from rarecast._training.lesson import Layout
from rarecast._training.matching import Matched, Matching
from rarecast._training.member import Member, averaged, typical_log_odds
from rarecast._training.pilot import enriched, fit_pilot, plain_layout
from rarecast._training.sampling import Sampler, draw_sample, guided_sampler, mean_keep_rate
from rarecast._training.scores import Gatherer, Scorers, score_slots
from rarecast._training.settings import Recipe
from rarecast._training.study import Study

_MOST_LEVELS_SPLIT, _MOST_LEVELS_ONE_HOT = 40, 200
_FEWEST_TO_MATCH = 50


@dataclass(frozen=True)
class Fitted:
    """Bags that are yet to be calibrated, and how they were made."""

    layout: Layout
    by_fold: dict[int, Member]
    final: list[Member]
    sampling: str
    keep_rate: float
    weights: dict[str, float]

    def rescaled(self, slope: float, intercept: float) -> "Fitted":
        """Return the bags with a line applied to each one's log-odds."""
        by_fold = {k: member.rescaled(slope, intercept) for k, member in self.by_fold.items()}
        return replace(
            self, by_fold=by_fold, final=[m.rescaled(slope, intercept) for m in self.final]
        )

    @cached_property
    def fold_scorers(self) -> dict[int, Predictor]:
        """For each validated fold, the model that has not seen it."""
        return {k: averaged(self.layout, [m]) for k, m in self.by_fold.items()}


@dataclass(frozen=True)
class Finished:
    """A model, and the out-of-fold log-odds that set its calibration and threshold."""

    model: FrozenModel
    held_out: Scored
    findings: list[Finding]
    fold_scorers: Scorers


def fit(study: Study, recipe: Recipe) -> Fitted:
    """Make the features, draw the bags and fit them."""
    first, is_blend = recipe.learners[0], len(recipe.learners) > 1
    takes_offset = not isinstance(first, Foreign)
    if recipe.sampling == "guided" and not takes_offset:
        raise UsageError(
            f'sampling="guided" needs a learner that takes an offset, and {first.name} does not. '
            'Use "uniform" or "auto".'
        )
    rate = (
        1.0 if recipe.sampling == "none" else mean_keep_rate(study, recipe.negatives_per_positive)
    )
    guided = rate < 1 and takes_offset and recipe.sampling != "uniform"
    most_levels = _MOST_LEVELS_ONE_HOT if isinstance(first, Logistic) else _MOST_LEVELS_SPLIT
    layout, sampler = plain_layout(study, most_levels), Sampler(rate)
    if guided or is_blend:
        study.source.progress("Fitting a pilot model", 0, 0)
        pilot = fit_pilot(study, layout)
        sampler = guided_sampler(study, pilot.guide, rate) if guided else sampler
        layout = enriched(study, layout, pilot) if is_blend else layout
    bags = max(study.split.folds, recipe.n_bags or 0)
    sample = draw_sample(study, sampler, bags, for_encodings=bool(layout.encodings))
    bagged = fit_bags(study, sample, layout, recipe.learners, recipe.n_bags)
    sampling = "guided" if guided else "uniform" if rate < 1 else "none"
    return Fitted(layout, bagged.by_fold, bagged.final, sampling, rate, bagged.weights)


def finish(study: Study, fitted: Fitted, recipe: Recipe) -> Finished:
    """Calibrate and choose the threshold on all training rows: the sampled ones are biased."""
    reader = study.source.reader
    gatherer = Gatherer.of(np.sum(study.survey.rows_each()), reader)
    is_foreign = isinstance(recipe.learners[0], Foreign)
    if is_foreign and recipe.calibration != "none":
        fitted = _each_bag_calibrated(study, fitted, gatherer)
    predictor, bags = averaged(fitted.layout, fitted.final), fitted.fold_scorers
    scorers: Scorers = bags
    if not is_foreign:  # which may remember its rows, and then they say nothing of new ones
        scorers = _matched(study, fitted)
    held_out = score_slots(study, "Scoring held-out rows", scorers, gatherer)
    calibration = fit_calibration(held_out, recipe.calibration)
    probabilities = held_out.with_score(calibration.apply(held_out.score))
    decision, findings = decide(recipe.rule, probabilities, fallback=True, log_odds=held_out.score)
    model = FrozenModel(
        study.schema,
        predictor.derived,
        predictor.ensemble,
        calibration,
        decision,
        reader.classes,
    )
    return Finished(model, held_out, findings, scorers)


def _matched(study: Study, fitted: Fitted) -> Scorers:
    """Put each fold's scores on the final model's scale."""
    typical, split = study.matching_rows, study.split
    final = typical_log_odds(fitted.layout, fitted.final, typical.matrix)
    single = {
        fold: typical_log_odds(fitted.layout, [member], typical.matrix)
        for fold, member in fitted.by_fold.items()
    }
    if not split.forward:
        matching = Matching.of(np.concatenate(list(single.values())), final)
        return {fold: Matched(bag, matching) for fold, bag in fitted.fold_scorers.items()}
    scorers = {}
    for fold, bag in fitted.fold_scorers.items():
        # Later periods are left out, as a bag may be far off there. Its own period alone would not
        # do either: the final model remembers those rows and the bag does not.
        met = split.teaches(typical.slots, fold) | (typical.slots == fold)
        met |= met.sum() < _FEWEST_TO_MATCH
        scorers[fold] = Matched(bag, Matching.of(single[fold][met], final[met]))
    return scorers


def _each_bag_calibrated(study: Study, fitted: Fitted, gatherer: Gatherer) -> Fitted:
    """Calibrate before averaging, as an average lacks the exact zeros of a single forest."""
    held_out = score_slots(study, "Calibrating the bags", fitted.fold_scorers, gatherer)
    line = fit_calibration(held_out, "sigmoid")
    return fitted.rescaled(line.slope, line.intercept)
