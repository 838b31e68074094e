"""A cheap first model, which guides the sampling and shows what the features lack."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rarecast._core.arrays import Floats, Ints
from rarecast._features.calendar import calendar_features, idle_dates
from rarecast._features.discovery import Errors, find_departures, find_pairs, log_ratios
from rarecast._features.encodings import Encoding
from rarecast._learners.boosting import Boosting
from rarecast._scoring.predictor import Predictor
from rarecast._training.lesson import Layout, Lesson, sliced_rows
from rarecast._training.member import Member, averaged
from rarecast._training.sample import Sample
from rarecast._training.scores import log_odds_by_slot
from rarecast._training.study import Study

_LEARNER = Boosting("pilot", {"num_leaves": 10, "learning_rate": 0.2, "max_bin": 63})
_ROUNDS_AN_EVENT, _FEWEST_ROUNDS, _MOST_ROUNDS = 0.1, 10, 60
_FEWEST_DISTINCT = 20
_MOST_EVENTS = 10_000
_NON_EVENTS_AN_EVENT, _FEWEST_NON_EVENTS = 3, 5000


@dataclass(frozen=True)
class Guide:
    """Two models, each scoring the folds that taught the other.

    A pilot that remembered the rows it guides would keep them for their labels, and shift the
    level of every bag.
    """

    halves: dict[int, Predictor]

    def log_odds(self, matrix: Floats, slots: Ints) -> Floats:
        """Score training rows."""
        return log_odds_by_slot(self.halves, matrix, slots % 2)


@dataclass(frozen=True)
class Pilot:
    """A guide, with what its fitting showed."""

    guide: Guide
    sample: Sample  # what it learnt from
    usage: Floats  # how often it split on each shared feature


def plain_layout(study: Study, most_levels: int) -> Layout:
    """Return the inputs, the cycles of their dates, and encodings of their crowded categories."""
    matrix, outcomes = study.survey.matrix, study.survey.outcomes
    levels = tuple(len(each.levels) for each in study.schema.inputs)
    crowded = [(index, count) for index, count in enumerate(levels) if count > most_levels]
    return Layout(
        levels,
        tuple(calendar_features(study.schema, matrix)),
        tuple(Encoding(kind, *each) for each in crowded for kind in ("risk", "count")),
        (*dict(crowded), *idle_dates(study.schema, matrix, outcomes.event, outcomes.group)),
    )


def fit_pilot(study: Study, layout: Layout) -> Pilot:
    """Fit both halves on a thinned survey."""
    events = min(int(study.survey.outcomes.event.sum()), _MOST_EVENTS)
    rows, share = study.survey.thinned(
        events, max(_NON_EVENTS_AN_EVENT * events, _FEWEST_NON_EVENTS)
    )
    thin = study.survey.take(rows)
    event = thin.outcomes.event
    thin = replace(thin, uniform_rate=float(share[~event][0] / share[event][0]))
    rounds = int(np.clip(_ROUNDS_AN_EVENT * events, _FEWEST_ROUNDS, _MOST_ROUNDS))
    members = list(study.source.runner.map(partial(_fit_half, thin, layout, rounds), (0, 1)))
    used = np.concatenate([m.bag.forest.feature for m in members if m.bag.forest is not None])
    usage = np.bincount(layout.places[used], minlength=layout.width).astype(np.float64)
    return Pilot(
        Guide({half: averaged(layout, [m]) for half, m in enumerate(members)}), thin, usage
    )


def enriched(study: Study, layout: Layout, pilot: Pilot) -> Layout:
    """Add the combinations of columns that explain the pilot's errors."""
    sample, usage = pilot.sample, pilot.usage
    log_odds = pilot.guide.log_odds(sample.matrix, sample.slots) - np.log(sample.keep_rate)
    errors = Errors(log_odds, sample.outcomes.event, sample.weights())
    numbers = [
        j
        for j, column in enumerate(study.schema.columns)
        if column.kind == "number" and len(np.unique(sample.matrix[:, j])) >= _FEWEST_DISTINCT
    ]
    numbers.sort(key=lambda j: -usage[j])
    everything = np.ones(len(log_odds), np.bool_)
    pairs, errors = find_pairs(sliced_rows(sample, (), everything, 0), errors, numbers)
    # A unit price may say nothing until it is set beside its product's usual one.
    chosen = {pair.operands for pair in pairs}
    ratios = [r for r in log_ratios(sample.matrix, numbers) if r.operands not in chosen]
    measures = dict(enumerate([*pairs, *ratios], start=layout.width))
    rows = sliced_rows(sample, (*layout.derived, *measures.values()), everything, 0)
    departures = find_departures(rows, errors, [*measures, *numbers], layout.levels)

    needed = {each.number for each in departures}
    kept = [j for j, measure in measures.items() if measure in pairs or j in needed]
    place: dict[int | None, int] = {j: new for new, j in enumerate(kept, start=layout.width)}
    return replace(
        layout,
        derived=(*layout.derived, *(measures[j] for j in kept)),
        encodings=(
            *layout.encodings,
            *(replace(e, number=place.get(e.number, e.number)) for e in departures),
        ),
    )


def _fit_half(sample: Sample, layout: Layout, rounds: int, half: int) -> Member:
    lesson = Lesson.of(sample, layout, sample.slots % 2 != half, bag=0)
    return Member(_LEARNER.fit(lesson.train(sample), rounds, half).bag(rounds), lesson.tables)
