"""The features that the learners get: a base, and those that the pilot shows to be worth adding."""

from dataclasses import replace

import numpy as np

from rarecast._dataset.prepare import PreparedData
from rarecast._dataset.sample import Sample
from rarecast._features.calendar import calendar_features, features_relative_to, uninformative_dates
from rarecast._features.combinations import random_combinations
from rarecast._features.crosses import Cross, cross_feature, find_crosses
from rarecast._features.discovery import (
    PilotResiduals,
    find_group_residuals,
    find_pairs,
    log_ratios,
)
from rarecast._features.encodings import Encoding
from rarecast._learners.base import FINE_BINS
from rarecast._training.features.fold_data import (
    FeatureSpec,
    encoding_rows,
)
from rarecast._training.pilot import MAX_EVENTS, PilotFit

_MIN_DISTINCT = 20
_EVENTS_PER_LEVEL, _MAX_LEVELS = 40, 150
_NON_EVENTS_FOR_CROSSES = 30_000  # more than the pilot has, as each level of a cross has few rows
_MAX_SHAPE_ROWS = 100_000
_MAX_CROSS_LEVELS = 50_000
_BINS_IN_ALL = 3000  # or one for each of the pilot's events, if that is more


def base_spec(data: PreparedData, max_levels: int, has_shapes: bool = False) -> FeatureSpec:
    """Return the inputs, calendar features, and encodings of the categories with many levels."""
    matrix, targets = data.uniform_sample.matrix, data.uniform_sample.targets
    levels = tuple(len(feature.levels) for feature in data.schema.inputs)
    if data.exposure:  # a level's rate rests on its few largest rows, and so is a noisy encoding
        max_levels = max(max_levels, min(targets.event.sum() // _EVENTS_PER_LEVEL, _MAX_LEVELS))
    high_cardinality = [(index, count) for index, count in enumerate(levels) if count > max_levels]
    if (time := data.time_input) is None:
        calendar = calendar_features(data.schema, matrix)
        dates = uninformative_dates(data.schema, matrix, targets.event, targets.group)
    else:  # new rows are later than any that the model has seen, so it learns no date itself
        calendar = features_relative_to(time, data.schema, matrix)
        kinds = [column.kind for column in data.schema.columns]
        dates = [j for j, kind in enumerate(kinds) if j == time or kind == kinds[time] == "date"]
        dates = dates if calendar or len(dates) < len(kinds) else []
    stride = -(-len(matrix) // _MAX_SHAPE_ROWS)
    return FeatureSpec(
        levels,
        tuple(derived for derived in calendar if not has_shapes or len(derived.operands) == 1),
        tuple(encoding for category in high_cardinality for encoding in _rate_and_count(*category)),
        (*dict(high_cardinality), *dates, *(j for j in [data.exposure_input] if j is not None)),
        monotone=data.monotone,
        shape_rows=matrix[::stride] if has_shapes else None,
    )


def with_discovered_features(data: PreparedData, spec: FeatureSpec, pilot: PilotFit) -> FeatureSpec:
    """Add the ratios, differences and group residuals that explain the pilot's errors."""
    sample, split_counts = pilot.sample, pilot.split_counts
    log_odds = pilot.model.log_odds(sample.matrix, sample.fold_ids) - np.log(sample.keep_rate)
    residuals = PilotResiduals(log_odds, sample.targets.event, sample.weights())
    numbers = sorted(_quantities(data, sample), key=lambda j: -split_counts[j])
    everything = np.ones(len(log_odds), np.bool_)
    pairs, residuals = find_pairs(encoding_rows(sample, (), everything, 0), residuals, numbers)
    # A ratio may help only as a group residual, such as a unit price against its product's median.
    chosen = {pair.operands for pair in pairs}
    ratios = [r for r in log_ratios(sample.matrix, numbers) if r.operands not in chosen]
    candidates = dict(enumerate([*pairs, *ratios], start=spec.width))
    rows = encoding_rows(sample, (*spec.derived, *candidates.values()), everything, 0)
    group_residuals = find_group_residuals(rows, residuals, [*candidates, *numbers], spec.levels)

    needed = {encoding.number for encoding in group_residuals}
    kept = [j for j, feature in candidates.items() if feature in pairs or j in needed]
    new_index: dict[int | None, int] = {j: new for new, j in enumerate(kept, start=spec.width)}
    return replace(
        spec,
        derived=(*spec.derived, *(candidates[j] for j in kept)),
        encodings=(
            *spec.encodings,
            *(replace(e, number=new_index.get(e.number, e.number)) for e in group_residuals),
        ),
    )


def with_coarse_bins(spec: FeatureSpec, pilot: PilotFit) -> FeatureSpec:
    """Give the numbers fewer bins, if they have so many that trying them is most of a fit."""
    numbers = tuple(j for j, levels in enumerate(spec.levels) if not levels)
    bins = sum(min(len(np.unique(pilot.sample.matrix[:, j])), FINE_BINS) for j in numbers)
    is_wide = bins > max(_BINS_IN_ALL, pilot.sample.targets.event.sum())
    return replace(spec, coarse=numbers) if is_wide else spec


def with_combinations(
    data: PreparedData, spec: FeatureSpec, pilot: PilotFit, sample: Sample
) -> FeatureSpec:
    """Add random sums and products of numbers, as many as a bag of this sample can afford."""
    uses = {j: float(pilot.split_counts[j]) for j in _quantities(data, pilot.sample)}
    rows = int(sample.drawn_by(0).sum())
    return replace(
        spec, combinations=random_combinations(pilot.sample.matrix, uses, rows, sample.seed)
    )


def _quantities(data: PreparedData, sample: Sample) -> list[int]:
    """Return the numbers that have enough distinct values for arithmetic."""
    return [
        j
        for j, column in enumerate(data.schema.columns)
        if column.kind == "number"
        and j not in (data.time_input, data.exposure_input)
        and j not in data.monotone  # a ratio or a sum can turn round, or go missing, as it grows
        and len(np.unique(sample.matrix[:, j])) >= _MIN_DISTINCT
    ]


def screen_crosses(data: PreparedData, spec: FeatureSpec, pilot: PilotFit) -> list[Cross]:
    """Return the pairs and triples of categories that explain the pilot's errors."""
    uses = np.pad(pilot.split_counts, (0, len(spec.encodings)))
    for index, encoding in enumerate(spec.encodings, spec.width):
        uses[encoding.category] += uses[index]
    categories = sorted(np.flatnonzero(spec.levels).tolist(), key=lambda j: -uses[j])
    if len(categories) < 2:
        return []
    chosen, _ = data.uniform_sample.subsample(MAX_EVENTS, _NON_EVENTS_FOR_CROSSES)
    sample = data.uniform_sample.take(chosen)
    # The split's own folds keep periods apart, so a burst of events is not taken for a pattern.
    rows = replace(
        encoding_rows(sample, (), np.ones(chosen.sum(), np.bool_), 0),
        matrix=np.asfortranarray(sample.matrix),
        folds=np.unique(sample.fold_ids, return_inverse=True)[1],
    )
    log_odds = pilot.model.log_odds(sample.matrix, sample.fold_ids)
    return find_crosses(rows, log_odds, sample.weights(), {j: spec.levels[j] for j in categories})


def with_crosses(
    data: PreparedData, spec: FeatureSpec, crosses: list[Cross], sample: Sample
) -> FeatureSpec:
    """Add each cross as a category that learners see only through its encodings.

    Its levels are those of every row that an encoding may be fitted on, so an unknown level is
    encoded like a known one without rows. If those are too many, they come from a uniform sample:
    the event-rich one would leak the label.
    """
    for cross in crosses:
        feature = cross_feature(sample.matrix, cross)
        if len(feature.table) > _MAX_CROSS_LEVELS:
            feature = cross_feature(data.random_rows(_MAX_CROSS_LEVELS).matrix, cross)
        spec = replace(
            spec,
            derived=(*spec.derived, feature),
            encodings=(*spec.encodings, *_rate_and_count(spec.width, len(feature.table))),
            excluded=(*spec.excluded, spec.width),
        )
    return spec


def _rate_and_count(category: int, levels: int) -> tuple[Encoding, Encoding]:
    return Encoding("target", category, levels), Encoding("count", category, levels)
