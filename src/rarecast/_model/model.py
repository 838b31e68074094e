"""Everything that scoring needs: the steps from a row's inputs to its probability and decision."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct, structs
from numpy.typing import NDArray

from rarecast._calibration.calibration_map import CalibrationMap
from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.column import STRING_KINDS, Column
from rarecast._core.label import Classes
from rarecast._core.text import text_key
from rarecast._drift.reference import DriftReference, renamed_rows
from rarecast._features.derivation import Derived, Deriver, Feature, describe_features
from rarecast._features.inputs import Encoder, Input, Schema, text_codes
from rarecast._features.ranges import Range, Ranges, range_of
from rarecast._history.related.joins import Join, needed_columns
from rarecast._history.spec import HistorySpec
from rarecast._metrics.scores import Scored
from rarecast._model.attribution import ARITHMETIC, operand_shares
from rarecast._model.ensemble import Ensemble
from rarecast._model.exposure import Exposure
from rarecast._model.trees.arrays import CATEGORY
from rarecast._model.trees.component import Trees
from rarecast._thresholds.decisions import Decision

_FEW_ROWS = 16
_MOSTLY_WORDLESS = 0.8  # the share of texts that have no word with a weight


class Predictor(Struct, frozen=True, eq=False, dict=True):
    """Derived features and an ensemble: a function from encoded inputs to log-odds."""

    derived: tuple[Derived, ...]
    ensemble: Ensemble
    exposure: Exposure | None = None  # with one, the ensemble gives a log rate

    def __call__(self, inputs: Floats) -> Floats:
        """Return the log-odds of each row."""
        scores = self.ensemble.log_odds(self._deriver.extend(inputs))
        return self.exposure.log_odds(scores, inputs) if self.exposure else scores

    def contributions(
        self, inputs: Floats, *, exact: bool = False, scores: Floats | None = None
    ) -> tuple[float, Floats]:
        """Return a base, and the effect of each feature in each row."""
        features = self._deriver.extend(inputs)
        if self.exposure is None:
            return self.ensemble.contributions(features, exact=exact, scores=scores)
        scores = np.empty(len(inputs)) if scores is None else scores
        base, effects = self.ensemble.contributions(features, exact=exact, scores=scores)
        return self.exposure.credit(base, effects, scores, inputs), effects

    @cached_property
    def _deriver(self) -> Deriver:
        return Deriver.pack(self.derived)


class FrozenModel(Struct, frozen=True, eq=False, dict=True):
    """A fitted model, with its steps in order.

    Any number of threads may share one. It pickles without what it has prepared for scoring.
    """

    schema: Schema
    derived: tuple[Derived, ...]
    ensemble: Ensemble
    calibration: CalibrationMap
    decision: Decision
    classes: Classes
    reference: DriftReference | None = None
    history: HistorySpec | None = None  # its features are the last inputs
    # The columns of training whose values name entities, groups or periods.
    name_columns: tuple[Column, ...] = ()
    # LightGBM rounds a NumPy array of integers to float32, and an imported model may have been
    # trained on such values.
    rounds_integers: bool = False
    cost_ranges: dict[str, Range] = {}  # the ranges of the rule's cost columns that are not inputs
    joins: tuple[Join, ...] = ()  # the related tables with no time, which give some of `columns`
    exposure: Exposure | None = None

    @cached_property
    def own_inputs(self) -> int:
        """The number of inputs that a row holds itself. The rest come from history."""
        return len(self.schema.inputs) - len(self.history.all_features if self.history else ())

    @cached_property
    def columns(self) -> list[Column]:
        """The columns that the rows to score must have, once related tables are joined."""
        sources = (
            [self.history.time, *self.history.own_sources, *self.history.keys]
            if self.history
            else []
        )
        return list(dict.fromkeys([*self.schema.columns[: self.own_inputs], *sources]))

    @cached_property
    def joined_columns(self) -> dict[str, set[str]]:
        """By related table with no time: the columns that scoring and the rule need from it."""
        rule = self.decision.parsed
        names = [*(column.name for column in self.columns), *rule.cost_columns, *rule.name_columns]
        return needed_columns(self.joins, names)

    @cached_property
    def given_columns(self) -> list[Column]:
        """The columns that the rows to score must have before that."""
        keys = [join.on for join in self.joins if join.name in self.joined_columns]
        joined = {name for names in self.joined_columns.values() for name in names}
        by_name = {column.name: column for column in reversed([*self.columns, *keys])}
        return [
            by_name[name]
            for name in dict.fromkeys(c.name for c in (*self.columns, *keys))
            if name not in joined
        ]

    @cached_property
    def column_names(self) -> list[str]:
        """The names of `columns`, each once, and then of the features of other rows' columns.

        The inputs that a row holds itself come first.
        """
        names = [column.name for column in self.columns]
        if spec := self.history:
            names += [f.name for f in spec.features if f.column in spec.of_earlier_rows]
            names += [feature.name for table in spec.related for feature in table.features]
        return list(dict.fromkeys(names))

    @cached_property
    def string_inputs(self) -> list[tuple[int, Input]]:
        """The categories and texts, each with its index."""
        return [(j, e) for j, e in enumerate(self.schema.inputs) if e.column.kind in STRING_KINDS]

    @cached_property
    def timed_inputs(self) -> list[int]:
        """The dates whose hour is a feature, and which had a time of day in training."""
        hours = {feature.operands[0] for feature in self.derived if feature.operation == "hour"}
        inputs = enumerate(self.schema.inputs)
        return [j for j, input_ in inputs if j in hours and input_.midnight_rows is not None]

    @cached_property
    def ranges(self) -> Ranges:
        """The limits that the numbers of rows to score are held to."""
        return Ranges([input_.range for input_ in self.schema.inputs])

    def shifted_inputs(self, inputs: Floats) -> dict[str, int]:
        """Count the cells of numbers out of range, wordless texts and renamed categories."""
        counts = self.ranges.shifted(inputs)
        for j, input_ in self.string_inputs:
            if input_.scorer:
                wordless = int((inputs[:, j] == input_.scorer.intercept).sum())
                counts |= {j: wordless} if wordless > _MOSTLY_WORDLESS * len(inputs) else {}
            elif self.reference and (count := renamed_rows(self.reference, j, inputs[:, j])):
                counts[j] = count
        return {self.schema.inputs[j].column.name: count for j, count in counts.items()}

    def with_cost_ranges(self, rows: Scored) -> "FrozenModel":
        """Record the range of each cost column in labelled rows, unless the column is an input."""
        inputs, order = set(map(text_key, self.column_names)), [np.arange(len(rows.event))]
        costs = self.decision.parsed.by_column(rows.cost_cells)
        ranges = {
            name: limits
            for name, values in costs.items()
            if text_key(name) not in inputs and (limits := range_of(values, rows.event, order))
        }
        return structs.replace(self, cost_ranges=self.cost_ranges | ranges)

    def cost_limits(self, name: str) -> Ranges:
        """Return the range of a cost column, whether or not it is an input."""
        inputs = {text_key(input_.column.name): input_.range for input_ in self.schema.inputs}
        return Ranges([self.cost_ranges.get(name) or inputs.get(text_key(name))])

    @cached_property
    def encoder(self) -> Encoder:
        """What turns a frame's columns into the matrix of inputs."""
        return Encoder(self.schema)

    @cached_property
    def log_odds(self) -> Predictor:
        """The function from the matrix of inputs to log-odds before calibration."""
        return Predictor(self.derived, self.ensemble, self.exposure)

    @cached_property
    def features(self) -> list[Feature]:
        """The inputs, and then the derived features."""
        return describe_features(self.schema, self.derived)

    @cached_property
    def coded_inputs(self) -> list[int]:
        """The numbers that trees split as categories: codes that were imported without names."""
        split = {
            feature
            for bag in self.ensemble.models
            for component in bag.components
            if isinstance(component, Trees)
            for feature in np.unique(
                component.forest.feature[component.forest.split_type == CATEGORY]
            )
        }
        return [j for j, c in enumerate(self.schema.columns) if c.kind == "number" and j in split]

    @cached_property
    def _medians(self) -> Floats:
        """Each input's median in training, from its drift bins; NaN where the bins give none."""
        medians = np.full(len(self.schema.inputs), np.nan)
        if self.reference and self.reference.columns:
            for index, bins in enumerate(self.reference.column_bins):
                medians[index] = bins.median(self.reference.columns[-1].shares(index))
        return medians

    @cached_property
    def _shares(self) -> tuple[Ints, Ints, Floats]:
        """Each input that a derived feature comes from, that feature, and the input's share."""
        derived = list(enumerate(self.features))[len(self.schema.inputs) :]
        rows = [(j, index, share) for index, f in derived for j, share in f.sources.items()]
        sources, indexes, shares = np.array(rows, np.float64).reshape(-1, 3).T
        return sources.astype(np.int64), indexes.astype(np.int64), shares

    def rounded(self, array: NDArray[Any]) -> NDArray[Any]:
        """Return an array of rows to score, with its integers rounded if training's were."""
        is_rounded = self.rounds_integers and array.dtype.kind in "iu"
        return array.astype(np.float32).astype(np.float64) if is_rounded else array

    def own_cells(self, frame: pl.DataFrame, inputs: Floats, rows: Bools) -> Floats:
        """Return some rows' own cells as numbers, by which a training row is recognised."""
        cells = inputs[rows, : self.own_inputs]
        for index, column in enumerate(self.schema.columns):
            if column.kind == "text":
                cells[:, index] = text_codes(frame[column.name].alias("").filter(rows))
        return cells

    def probability(self, inputs: Floats) -> Floats:
        """Return the calibrated probabilities of encoded rows."""
        return self.calibration.apply(self.log_odds(inputs))

    def lacks_exposure(self, inputs: Floats) -> bool:
        """Say whether any of these encoded rows has no score for want of its exposure."""
        return self.exposure is not None and bool(self.exposure.lacking(inputs).any())

    def rates(self, log_odds: Floats, inputs: Floats) -> Floats | None:
        """Return the expected events for each unit of exposure, if the model has one."""
        return self.exposure.rate(log_odds, self.exposure.of(inputs)) if self.exposure else None

    def effects(
        self, inputs: Floats, *, exact: bool = False, scores: Floats | None = None
    ) -> tuple[float, Floats]:
        """Return a base, and each input's effect in each row.

        They add up to the log-odds before calibration, which are written to ``scores``. But an
        exposure is no reason for a risk, so it has an effect only among the ``exact`` ones.
        """
        base, effects = self.log_odds.contributions(inputs, exact=exact, scores=scores)
        if self.exposure and not exact:
            effects[:, self.exposure.index] = 0
        width = inputs.shape[1]
        # Not a matrix product, whose rounding would depend on the number of rows.
        if len(inputs) <= _FEW_ROWS and not exact:  # the same sums as below, in one call
            sources, indexes, fixed = self._shares
            np.add.at(effects.T, sources, fixed[:, None] * effects.T[indexes])
            return base, effects[:, :width]
        for index, derived in enumerate(self.derived, width):
            shares: Iterable[tuple[int, Floats | float]] = self.features[index].sources.items()
            operands = list(derived.operands)
            if exact and derived.operation in ARITHMETIC and max(operands) < width:
                by_row = operand_shares(derived, inputs[:, operands], self._medians[operands])
                shares = zip(operands, by_row.T, strict=True)
            for source, share in shares:
                effects[:, source] += share * effects[:, index]
        return base, effects[:, :width]

    def contributions(self, inputs: Floats, scores: Floats | None = None) -> tuple[float, Floats]:
        """Return a baseline, and the contribution of each of `column_names` in each row.

        They add up to the calibrated log-odds. The calibration never falls, so multiplying a row's
        effects by its mean slope keeps their signs and their order. ``scores`` is as in `effects`.
        """
        scores = np.empty(len(inputs)) if scores is None else scores
        base, effects = self.effects(inputs, exact=True, scores=scores)
        slope = self.calibration.mean_slope(base, scores)
        by_column = np.zeros((len(self.column_names), len(inputs)))
        by_column[: self.own_inputs] = effects.T[: self.own_inputs]
        of_history = self.history.all_features if self.history else ()
        for index, feature in enumerate(of_history, self.own_inputs):
            sources = [column.name for column in (feature.entity, feature.column) if column]
            sources = [feature.name] if feature.name in self.column_names else sources
            for name in sources:
                by_column[self.column_names.index(name)] += effects[:, index] / len(sources)
        return float(self.calibration.log_odds(np.array([base]))[0]), (by_column * slope).T
