"""Checks on a decoded model. The kernels test no bounds, so every index is tested here."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import Struct, structs
from numpy.typing import ArrayLike, NDArray

from rarecast._calibration.calibration_map import CalibrationMap
from rarecast._drift.bins import BINS
from rarecast._drift.reference import DriftReference
from rarecast._evaluation.results import Evidence
from rarecast._features.derivation import Derived
from rarecast._features.inputs import Schema
from rarecast._metrics.scores import Scored
from rarecast._model.additive import LARGEST_EFFECT, Curve
from rarecast._model.artifact import Artifact
from rarecast._model.ensemble import BagModel
from rarecast._model.trees.arrays import CATEGORY, Forest, offsets
from rarecast._model.trees.traversal import MOST_CATEGORY_BITS, category_bits
from rarecast._thresholds.decisions import Decision
from rarecast._thresholds.rules import FLOORS, parse_rule

MOST_FEATURES = 100_000
MOST_BAGS = 10_000
_TWO_OPERANDS = ("deviation", "difference", "ratio", "log_ratio")


def validate(artifact: Artifact) -> None:
    """Raise ValueError, with the cause, for the first fault."""
    model = artifact.model
    _require(all(array.ndim == 1 for array in _arrays(artifact)), "an array is not a vector")
    width = len(model.schema.inputs) + len(model.derived)
    _require(width <= MOST_FEATURES, f"it has over {MOST_FEATURES:,} features")
    _check_schema(model.schema)
    for place, derived in enumerate(model.derived, len(model.schema.inputs)):
        _check_derived(derived, place)
    _require(0 < len(model.ensemble.bags) <= MOST_BAGS, f"it has no bag, or over {MOST_BAGS:,}")
    for bag in model.ensemble.bags:
        _check_bag(bag, width)
    bits = sum(int(category_bits(b.forest).sum()) for b in model.ensemble.bags if b.forest)
    _require(bits <= MOST_CATEGORY_BITS, "its category splits list codes that are too large")
    _check_calibration(model.calibration)
    _check_decision(model.decision)
    _require(model.classes.negative != model.classes.positive, "its two labels are the same")
    if model.profile:
        _check_profile(model.profile, model.schema)
    for scored in filter(None, (artifact.held_out, artifact.test)):
        _check_scored(scored)
    _require(artifact.prevalence is None or 0 < artifact.prevalence < 1, "a rate is out of range")
    for sketch in (
        each.events for each in (artifact.record, artifact.tuning) if each and each.events
    ):
        _require(len(sketch.bits) and 0 <= sketch.repeated <= 1, "its row sketch is out of range")
    if artifact.evidence:
        _check_evidence(artifact.evidence)


def _require(condition: object, cause: str) -> None:
    if not condition:
        raise ValueError(cause)


def _arrays(value: object) -> Iterator[NDArray[Any]]:
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, Struct):
        yield from _arrays(structs.astuple(value))
    elif isinstance(value, tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            if not isinstance(item, str | float):
                yield from _arrays(item)


def _within(values: ArrayLike, low: float, high: ArrayLike) -> bool:
    """Say whether low <= value < high throughout, which no NaN is."""
    values = np.asarray(values)
    return bool(np.all((values >= low) & (values < np.asarray(high))))


def _moderate(*values: ArrayLike) -> bool:
    return all(_within(each, -LARGEST_EFFECT, LARGEST_EFFECT) for each in values)


def _is_line(knots: NDArray[Any], values: NDArray[Any]) -> bool:
    rising = np.isfinite(knots).all() and (knots[1:] > knots[:-1]).all()
    return bool(rising) and len(knots) == len(values) and _moderate(values)


def _check_schema(schema: Schema) -> None:
    names = {column.name for column in schema.columns}
    _require(0 < len(names) == len(schema.inputs), "it has no input, or two of one name")
    for each in schema.inputs:
        column = each.column
        _require(len(set(each.levels)) == len(each.levels), "a category repeats a level")
        _require(column.kind == "category" or not each.levels, "only categories have levels")


def _check_derived(derived: Derived, place: int) -> None:
    count = 2 if derived.operation in _TWO_OPERANDS else 1
    _require(len(derived.operands) == count, "a derived feature has the wrong number of operands")
    _require(all(0 <= o < place for o in derived.operands), "an operand is not an earlier feature")
    needs_table = derived.operation in ("lookup", "deviation")
    _require(len(derived.table) or not needs_table, "a lookup has no table")


def _check_bag(bag: BagModel, width: int) -> None:
    _require(_moderate(bag.intercept), "an intercept is out of range")
    for term in bag.terms:
        _require(0 <= term.feature < width, "a term reads a feature that does not exist")
        _require(_moderate(term.values, term.missing), "a term's effect is out of range")
        if isinstance(term, Curve):
            _require(len(term.knots) > 0, "a curve has no knots")
            _require(_is_line(term.knots, term.values), "a curve's knots are out of order")
    if bag.forest:
        _check_forest(bag.forest, width)


def _check_forest(forest: Forest, width: int) -> None:
    count = int(forest.splits.sum(dtype=np.int64))
    by_split = (forest.parent, forest.feature, forest.reading, forest.threshold)
    _require(
        (forest.splits >= 0).all()
        and (forest.listed >= 0).all()
        and all(len(each) == count for each in (*by_split, forest.missing_stays, forest.listed))
        and len(forest.value) == len(forest.cover) == count + forest.n_trees
        and len(forest.codes) == forest.listed.sum(dtype=np.int64),
        "a forest's arrays disagree in length",
    )
    earlier = np.arange(count) - np.repeat(offsets(forest.splits)[:-1], forest.splits)
    _require(_within(forest.parent, 0, earlier + 1), "a split divides a leaf that does not exist")
    _require(_within(forest.feature, 0, width), "a split reads a feature that does not exist")
    _require(_within(forest.reading, 0, CATEGORY + 1), "a split is of an unknown kind")
    _require(not np.isnan(forest.threshold).any(), "a threshold is not a number")
    _require(not forest.listed[forest.reading != CATEGORY].any(), "a number's split lists codes")
    owner = np.repeat(np.arange(count), forest.listed)
    in_order = (forest.codes[1:] > forest.codes[:-1]) | (owner[1:] != owner[:-1])
    _require((forest.codes >= 0).all() and in_order.all(), "a split's codes are out of order")
    _require(_moderate(forest.value), "a leaf's value is out of range")
    _require(_within(forest.cover, 0, np.inf), "a leaf's row count is out of range")


def _check_calibration(calibration: CalibrationMap) -> None:
    _require(
        _moderate(calibration.intercept, calibration.slope, calibration.bend, calibration.knots)
        and _is_line(calibration.knots, calibration.values),
        "its calibration is out of range",
    )


def _check_decision(decision: Decision) -> None:
    rule = parse_rule(decision.rule)
    _require(decision.threshold is not None or rule.costs, "it has neither threshold nor costs")
    if design_effects := decision.design_effects:
        lengths = {len(design_effects.effects.get(floor, ())) for floor in FLOORS}
        _require(lengths == {len(design_effects.row_share)} != {0}, "its design effects are ragged")


def _check_profile(profile: DriftReference, schema: Schema) -> None:
    _require(len(profile.column_bins) == len(schema.inputs), "its profile is of other columns")
    sizes = [len(i.levels) if i.column.kind == "category" else None for i in schema.inputs]
    for bins, size in zip([*profile.column_bins, profile.score_bins], [*sizes, None], strict=True):
        codes = bins.of_code
        _require(
            (None if codes is None else len(codes)) == size
            and max(codes or b"\0") < BINS
            and len(bins.edges) < BINS - 1,
            "its profile has a bin that does not exist",
        )
    _require(len(profile.by_class) in (0, 2), "its profile is not of two classes")
    _require(profile.columns and profile.scores, "its profile has no counts")
    histograms = [(each, len(sizes)) for each in (*profile.columns, *profile.by_class)]
    for each, columns in [*histograms, *((scores.histogram, 1) for scores in profile.scores)]:
        _require(
            len(each.counts) == BINS * columns
            and _within(each.counts, 0, LARGEST_EFFECT)
            and _within([each.weight, each.weight_squared], 1 / LARGEST_EFFECT, LARGEST_EFFECT),
            "its profile's counts are out of range",
        )
    for scores in profile.scores:
        _require(_within([scores.mean, scores.flag_rate or 0], 0, 2), "a rate is out of range")


def _check_scored(scored: Scored) -> None:
    _require(len(set(map(len, _arrays(scored)))) == 1, "its held-out scores are ragged")
    _require(not np.isnan(scored.score).any(), "a held-out score is not a number")
    for amounts in (scored.counts, scored.weights, scored.squared_weights):
        _require(_within(amounts, 0, np.inf), "a held-out weight is out of range")


def _check_evidence(evidence: Evidence) -> None:
    _require(evidence.task == "classification", "its report is not of a classification")
    _require(evidence.estimates, "its report has no figures")
    _require(evidence.scored.keys() <= evidence.thresholds.keys(), "its report lacks a threshold")
    for scored in evidence.scored.values():
        _check_scored(scored)
