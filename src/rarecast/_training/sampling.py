"""The third pass: draw the non-events of every bag."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from rarecast._core.arrays import Floats, Ints
from rarecast._core.hashing import draw
from rarecast._core.odds import sigmoid
from rarecast._dataset.prepare import PreparedData
from rarecast._dataset.sample import Sample
from rarecast._dataset.split import Split
from rarecast._dataset.targets import Targets
from rarecast._features.inputs import Encoder
from rarecast._tables.table import Batch
from rarecast._training.pilot import Guide

_NON_EVENTS_AN_EVENT = 5
_FEWEST_NON_EVENTS = 15_000  # a bag this size is quick to fit, so nothing is gained by going lower
_FEWEST_TO_FIT = 20
_NOT_WORTH_THINNING = 0.7
_UNIFORM_SHARE = 0.2  # of a guided draw, so that rows the pilot thinks safe are still seen


@dataclass(frozen=True)
class Sampler:
    """The chance that a bag keeps a non-event: a floor, plus a multiple of the pilot's risk."""

    mean: float
    guide: Guide | None = None
    per_risk: float = 0.0

    def keep_rate(self, matrix: Floats, fold_ids: Ints) -> Floats:
        """Return each row's chance."""
        if self.guide is None:
            return np.full(len(fold_ids), self.mean)
        risk = sigmoid(self.guide.log_odds(matrix, fold_ids))
        return np.minimum(1, _UNIFORM_SHARE * self.mean + self.per_risk * risk)


def mean_keep_rate(data: PreparedData, negatives_per_positive: float | None) -> float:
    """Return kept non-events over all non-events."""
    event = data.survey.targets.event
    events, non_events = int(event.sum()), data.survey.rows_each()[~event].sum()
    if negatives_per_positive is not None:
        return float(min(1, max(negatives_per_positive * events, _FEWEST_TO_FIT) / non_events))
    rate = float(max(_NON_EVENTS_AN_EVENT * events, _FEWEST_NON_EVENTS) / non_events)
    return rate if rate < _NOT_WORTH_THINNING else 1.0


def guided_sampler(data: PreparedData, guide: Guide, mean_rate: float) -> Sampler:
    """Scale the pilot's risks so that the mean chance, after the cap at 1, is the one asked for."""
    from scipy.optimize import brentq

    others = data.survey.take(~data.survey.targets.event)
    risk, floor = (
        sigmoid(guide.log_odds(others.matrix, others.fold_ids)),
        _UNIFORM_SHARE * mean_rate,
    )
    power = brentq(lambda x: np.minimum(1, floor + np.exp(x) * risk).mean() - mean_rate, -50, 200)
    return Sampler(mean_rate, guide, float(np.exp(power)))


def draw_sample(data: PreparedData, sampler: Sampler, bags: int, *, for_encodings: bool) -> Sample:
    """Keep the training rows that any bag draws, and a uniform draw if encodings need one."""
    survey, in_any_bag = data.survey, 1 - (1 - sampler.mean) ** bags
    uniform_rate = max(survey.uniform_rate, in_any_bag) if for_encodings else 0.0
    choose = partial(_drawn, sampler, bags, uniform_rate, survey.seed)
    if survey.uniform_rate == 1:  # the survey holds every row
        return choose(survey.targets, survey.fold_ids, survey.matrix)
    summarise = partial(_sample_batch, Encoder(data.schema), data.split, choose)
    return data.source.scan("Sampling", data.schema.columns, summarise, Sample.concatenate)


def _sample_batch(
    encoder: Encoder,
    split: Split,
    choose: Callable[[Targets, Ints, Floats], Sample],
    targets: Targets,
    batch: Batch,
) -> Sample:
    return choose(targets, split.fold_ids(targets), encoder.matrix(batch.frame))


def _drawn(
    sampler: Sampler,
    bags: int,
    uniform_rate: float,
    seed: int,
    targets: Targets,
    fold_ids: Ints,
    matrix: Floats,
) -> Sample:
    uniform = targets.event | (draw(seed, "survey", targets.position) < uniform_rate)
    bag_rate = sampler.keep_rate(matrix, fold_ids)
    rows = Sample(targets, fold_ids, matrix, uniform, uniform_rate, seed, bag_rate)
    return rows.take(np.any([uniform, *map(rows.drawn_by, range(bags))], axis=0) & (fold_ids >= 0))
