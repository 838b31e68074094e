"""The keep rates, and the pass over the table that draws the non-events of every bag."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rarecast._core.arrays import Floats, Ints
from rarecast._core.hashing import draw
from rarecast._core.odds import sigmoid
from rarecast._dataset.encoder import TrainingEncoder
from rarecast._dataset.prepare import PreparedData
from rarecast._dataset.sample import Sample
from rarecast._model.exposure import Exposure
from rarecast._rows.bound import Rows
from rarecast._scan import Collector, collect
from rarecast._training.pilot import PilotModel

_NON_EVENTS_PER_EVENT = 5
_MIN_NON_EVENTS = 15_000  # a bag this size is quick to fit, so nothing is gained by going lower
_MIN_REQUESTED_NON_EVENTS = 20
_MAX_AUTO_KEEP_RATE = 0.7
# The share of a guided sample that is drawn uniformly, so that rows that the pilot rates as safe
# are still drawn.
_UNIFORM_SHARE = 0.2


@dataclass(frozen=True)
class Sampler:
    """Gives keep rates: a constant, plus a multiple of the pilot's probability if it is guided."""

    mean: float
    pilot: PilotModel | None = None
    scale: float = 0.0
    exposure: Exposure | None = None

    def keep_rate(self, matrix: Floats, fold_ids: Ints) -> Floats:
        """Return each row's keep rate."""
        if self.pilot is None:
            return np.full(len(fold_ids), self.mean)
        probability = _probability(self.pilot, self.exposure, matrix, fold_ids)
        return np.minimum(1, _UNIFORM_SHARE * self.mean + self.scale * probability)


def mean_keep_rate(data: PreparedData, negatives_per_positive: float | str) -> float:
    """Return the fraction of the non-events that a bag keeps."""
    event = data.uniform_sample.targets.event
    events, non_events = int(event.sum()), data.uniform_sample.rows_represented()[~event].sum()
    if not isinstance(negatives_per_positive, str):
        return float(
            min(1, max(negatives_per_positive * events, _MIN_REQUESTED_NON_EVENTS) / non_events)
        )
    rate = float(max(_NON_EVENTS_PER_EVENT * events, _MIN_NON_EVENTS) / non_events)
    return rate if rate < _MAX_AUTO_KEEP_RATE else 1.0


def guided_sampler(data: PreparedData, pilot: PilotModel, mean_rate: float) -> Sampler:
    """Scale the pilot's probabilities so that the keep rates, capped at 1, have the given mean."""
    from scipy.optimize import brentq

    non_events = data.uniform_sample.take(~data.uniform_sample.targets.event)
    probability = _probability(pilot, data.exposure, non_events.matrix, non_events.fold_ids)
    minimum = _UNIFORM_SHARE * mean_rate
    log_scale = brentq(
        lambda x: np.minimum(1, minimum + np.exp(x) * probability).mean() - mean_rate, -50, 200
    )
    return Sampler(mean_rate, pilot, float(np.exp(log_scale)), data.exposure)


def _probability(
    pilot: PilotModel, exposure: Exposure | None, matrix: Floats, fold_ids: Ints
) -> Floats:
    scores = pilot.log_odds(matrix, fold_ids)
    return sigmoid(exposure.log_odds(scores, matrix) if exposure else scores)


def draw_sample(data: PreparedData, sampler: Sampler, bags: int, *, for_encodings: bool) -> Sample:
    """Keep the training rows that any bag draws, and a uniform sample if encodings need one."""
    rows, in_any_bag = data.uniform_sample, 1 - (1 - sampler.mean) ** bags
    uniform_rate = max(rows.uniform_rate, in_any_bag) if for_encodings else 0.0
    choose = partial(_keep_drawn_rows, sampler, bags, uniform_rate)
    if rows.uniform_rate == 1:  # the sample already holds every row
        return choose(rows)
    summarise = partial(_sample_batch, data.encoder, choose)
    collector = Collector(summarise, Sample.concatenate, data.schema.columns)
    return collect(data.table.rows, collector, "Sampling")


def _sample_batch(
    encoder: TrainingEncoder, choose: Callable[[Sample], Sample], rows: Rows
) -> Sample:
    return choose(encoder.rows(rows.batch.frame, rows.targets))


def _keep_drawn_rows(sampler: Sampler, bags: int, uniform_rate: float, rows: Sample) -> Sample:
    targets, fold_ids = rows.targets, rows.fold_ids
    uniform = targets.event
    if uniform_rate:
        uniform = uniform | (draw(rows.seed, "survey", targets.position) < uniform_rate)
    bag_rate = sampler.keep_rate(rows.matrix, fold_ids)
    rows = replace(rows, uniform=uniform, uniform_rate=uniform_rate, bag_rate=bag_rate)
    return rows.take(np.any([uniform, *map(rows.drawn_by, range(bags))], axis=0) & (fold_ids >= 0))
