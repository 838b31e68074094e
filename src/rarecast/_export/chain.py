"""A model as a graph: its features, bag models, their average, the calibration and the decision."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from operator import and_

import numpy as np
from msgspec import structs

from rarecast._calibration.calibration_map import HIGHEST, LOWEST, CalibrationMap
from rarecast._core.column import Column
from rarecast._core.errors import UsageError
from rarecast._core.text import text_key
from rarecast._export.arithmetic import LARGEST, clip, softplus
from rarecast._export.features import FeatureNodes
from rarecast._export.graph import (
    Checked,
    Constant,
    Graph,
    Interpolation,
    Node,
    Read,
    TreeSum,
    call,
    in_order,
    total,
    where,
)
from rarecast._features.inputs import Schema
from rarecast._model.additive import AdditiveTerms, Curve
from rarecast._model.component import Component
from rarecast._model.ensemble import SATURATED, BagModel
from rarecast._model.exposure import LOG_COUNTS, SHORTEST, Exposure
from rarecast._model.model import FrozenModel
from rarecast._model.trees.arrays import CATEGORY, NUMBER, Forest
from rarecast._model.trees.component import Trees
from rarecast._tables.names import quoted
from rarecast._thresholds.costs import CostMatrix
from rarecast._thresholds.formulas import MAX_MAGNITUDE

# A threshold is often the very score of some rows, and an engine that adds in another order may
# put them a few bits below it. So log-odds within this much of the threshold count as on it.
_TIE = 1e-12
_SMALL_COUNT = 3e-3


def model_graph(model: FrozenModel, checks_ranges: bool = True) -> Graph:
    """Translate a model that `refusals` has let through."""
    features = FeatureNodes(model.schema.inputs, model.derived, checks_ranges)
    bags = [_bag_log_odds(bag, features) for bag in model.ensemble.models]
    log_odds = _logit_of_mean(bags) if bags[1:] else bags[0]
    is_scored, rate = _is_scored(model.schema, features), None
    if exposure := model.exposure:
        given = features[exposure.index]
        log_odds, rate = _with_exposure(log_odds, given, exposure)
        has_exposure = (given >= 0) & (given <= LARGEST)
        is_scored = is_scored & has_exposure if is_scored else has_exposure
    # Give no score to a row with an out-of-range cell. The library also checks whether that cell
    # changes the score, but that would take a second scoring.
    used = set(in_order(log_odds))
    if marks := [mark for x, mark in features.no_readings.items() if x in used]:
        has_readings = total(marks) < 1
        is_scored = is_scored & has_readings if is_scored else has_readings

    def calibrated(z: Node) -> Node:
        z = clip(_calibrated(z, model.calibration), LOWEST, HIGHEST)
        return where(is_scored, z) if is_scored else z

    probability = 1 / (call("exp", -calibrated(log_odds)) + 1)
    rate = where(is_scored, rate) if rate and is_scored else rate
    # A model with entities lists their columns even if it kept no feature of their history.
    own = {read.column.name for read in features.reads}
    reads = [*features.reads, *(Read(column) for column in model.columns if column.name not in own)]
    if model.decision.threshold is None:
        assert model.decision.parsed.costs is not None
        graph = _with_costs(reads, features, probability, model.decision.parsed.costs)
        return replace(graph, rate=rate)
    flagged = calibrated(log_odds + _TIE) >= _cut(model.decision.threshold)
    return Graph(tuple(reads), probability, flagged, rate=rate)


def _is_scored(schema: Schema, features: FeatureNodes) -> Node | None:
    """Mark the rows that are not empty and have no unreadable date; None if all are scored."""
    if not schema.may_be_empty:
        return total(features.filled) > 0
    dates = [features.filled[j] for j, c in enumerate(schema.columns) if c.unit or c.epoch]
    return total(dates) >= 0 if dates else None


def _bag_log_odds(bag: BagModel, features: FeatureNodes) -> Node:
    summands = [node for component in bag.components for node in _summands(component, features)]
    return total([*summands, Constant(bag.intercept)])


def _summands(component: Component, features: FeatureNodes) -> Iterator[Node]:
    if isinstance(component, Trees):
        yield _trees(component.forest, features)
    elif isinstance(component, AdditiveTerms):
        for term in component.terms:
            x = features[term.feature]
            if isinstance(term, Curve):
                yield Interpolation(x, term.knots, term.values, term.missing)
            else:
                yield features.by_code(x, term.values, term.missing)
    else:
        raise UsageError(
            "Cannot export this model: it holds a scikit-learn learner, which only Python can "
            'run. Train it with one of rarecast\'s own, such as learner="auto".'
        )


def _trees(forest: Forest, features: FeatureNodes) -> Node:
    if not len(forest.feature):
        return Constant(float(forest.leaf_value.sum()))
    pairs = np.column_stack([forest.feature, forest.split_type])
    used, index = np.unique(pairs, axis=0, return_inverse=True)
    tested, threshold = [], forest.threshold.copy()
    for position, (feature, split_type) in enumerate(used.tolist()):
        splits = index == position
        node, threshold[splits] = features.for_splits(feature, split_type, threshold[splits])
        tested.append(node)
    plain = np.where(forest.split_type == CATEGORY, CATEGORY, NUMBER).astype(np.uint8)
    changes = {"feature": index.astype(np.int32), "split_type": plain, "threshold": threshold}
    return TreeSum(structs.replace(forest, **changes), tuple(tested))


def _logit_of_mean(bags: list[Node]) -> Node:
    odds = [call("exp", clip(log_odds, -SATURATED, SATURATED)) for log_odds in bags]
    event = total([bag_odds / (bag_odds + 1) for bag_odds in odds])
    non_event = total([1 / (bag_odds + 1) for bag_odds in odds])
    return call("log", event / non_event)


def _calibrated(z: Node, calibration: CalibrationMap) -> Node:
    if len(calibration.knots):
        z = Interpolation(z, calibration.knots, calibration.values, np.nan)
    log_odds = z * calibration.slope + calibration.intercept
    if calibration.bend:
        log_odds += softplus(z) * calibration.bend
    return log_odds


def _with_exposure(log_rate: Node, given: Node, exposure: Exposure) -> tuple[Node, Node]:
    """Return the log-odds and the rate, as `Exposure` does."""
    shortest = SHORTEST * exposure.usual
    logs = call("log", where((given > shortest) & (given <= LARGEST), given, shortest))
    departure: Node = Constant(float(exposure.values[0]))
    if len(exposure.knots) > 1:
        departure = Interpolation(logs, exposure.knots, exposure.values, np.nan)
    log_count = clip(log_rate + logs + departure, *LOG_COUNTS)
    count = call("exp", log_count)
    # Engines lack expm1, so a small count takes a series. Neither branch may fail.
    small, large = clip(count, 1e-100, _SMALL_COUNT), clip(count, _SMALL_COUNT, SATURATED)
    of_small = log_count + small / 2 + small * small / 24
    of_large = count + call("log", 1 - call("exp", -large))
    log_rate = _calibrated(log_rate, exposure.calibration) + departure
    rate = call("exp", clip(log_rate, -SATURATED, SATURATED))
    return where(count < _SMALL_COUNT, of_small, of_large), rate


def _cut(threshold: float) -> float:
    """Return the least calibrated log-odds that the library flags, by bisection.

    Engines round exp differently. Comparing probabilities would let that decide for a whole step of
    an isotonic calibration, which can be exactly on the threshold, or one bit below it.
    """
    sigmoid, low, high = CalibrationMap().apply_one, LOWEST - 1, HIGHEST + 1
    while low < (middle := (low + high) / 2) < high:
        low, high = (low, middle) if sigmoid(middle) >= threshold else (middle, high)
    return high


def _with_costs(
    reads: list[Read], features: FeatureNodes, probability: Node, costs: CostMatrix
) -> Graph:
    """Give each row its cheapest action. A cost column that is no feature becomes an input."""
    values: dict[str, Node] = {read.column.name: read for read in reads}
    values |= {read.column.name: x for read, x in zip(features.reads, features.given, strict=True)}

    def cell(stated: str) -> Node:
        alike = [read.column for read in reads if text_key(read.column.name) == text_key(stated)]
        column = min(alike, key=lambda c: c.name != stated, default=Column(stated, "number"))
        if column.kind != "number":
            raise UsageError(
                f"Cannot export this model: its rule takes a cost from {quoted(stated)}, which it "
                f"reads as a {column.kind}. Retune it with a column of numbers, or a fixed cost."
            )
        if column.name not in values:
            reads.append(Read(column))
            values[column.name] = reads[-1]
        return values[column.name]

    cells = {name: cell(name) for name in costs.columns}
    least, *others = costs.expected(probability, cells)
    action: Node = Constant(0.0)
    for index, cost in enumerate(others, 1):  # as `CostMatrix.cheapest` does
        is_cheapest = cost <= least
        action, least = where(is_cheapest, index, action), where(is_cheapest, cost, least)
    are_usable = [abs(value) <= MAX_MAGNITUDE for value in cells.values()]
    action = where(reduce(and_, are_usable, probability >= 0), action)
    flagged = action > 0
    if are_usable:
        flagged = Checked(flagged, reduce(and_, are_usable), "a cost is missing or infinite")
    return Graph(tuple(reads), probability, flagged, action if costs.names else None, costs.names)
