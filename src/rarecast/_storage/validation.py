"""Checks on a decoded model. The kernels test no bounds, so every index is tested here."""

from collections.abc import Iterator
from datetime import MAXYEAR

import numpy as np
from msgspec import Struct, structs

from rarecast._calibration.calibration_map import CalibrationMap
from rarecast._core.column import Column
from rarecast._core.time.delays import DelayCurve
from rarecast._core.time.duration import DAY, Duration
from rarecast._core.time.zones import Clock, clock_of
from rarecast._drift.bins import BINS
from rarecast._drift.reference import DriftReference
from rarecast._evaluation.results import Evidence, Shape
from rarecast._features.derivation import CYCLES, OPERATIONS, VARIADIC, Derived
from rarecast._features.inputs import MAX_SPELLING_CHARACTERS, MAX_SPELLINGS, Schema
from rarecast._features.text.terms import BUCKETS
from rarecast._history.related.periods import is_period
from rarecast._history.spec import HistorySpec, RelatedSpec
from rarecast._history.statistics import STATISTICS, HistoryFeature
from rarecast._metrics.scores import Scored
from rarecast._model.artifact import Artifact
from rarecast._model.component import (
    LARGEST_EFFECT,
    is_bounded,
    is_piecewise_linear,
    is_within,
    require,
)
from rarecast._model.ensemble import MAX_BAGS, Ensemble
from rarecast._model.trees.component import Trees
from rarecast._model.trees.traversal import MAX_CATEGORY_BITS, bitset_lengths
from rarecast._thresholds.decisions import Decision
from rarecast._thresholds.rules import FLOORS

MAX_FEATURES = 100_000
_MAX_UNITS, _MAX_UNIT_CHARACTERS, _MAX_ZONES = 100, 32, 100  # of one column


def validate(artifact: Artifact) -> None:
    """Raise ValueError, with the cause, for the first fault."""
    model = artifact.model
    width = len(model.schema.inputs) + len(model.derived)
    require(width <= MAX_FEATURES, f"it has over {MAX_FEATURES:,} features")
    for column in set(_columns_in(artifact)):
        _check_column(column)
    _check_schema(model.schema)
    for index, derived in enumerate(model.derived, len(model.schema.inputs)):
        _check_derived(derived, index)
    _check_ensemble(model.ensemble, width)
    _check_calibration(model.calibration)
    _check_decision(model.decision)
    _check_times_at_risk(artifact)
    require(model.classes.negative != model.classes.positive, "its two labels are the same")
    if model.history:
        _check_history(model.history, model.schema)
    require(
        all(len(j.columns) == len(j.names) and j.on.kind == "category" for j in model.joins),
        "a join lacks its names or its key",
    )
    if model.reference:
        _check_reference(model.reference, Schema(model.schema.inputs[: model.own_inputs]))
    if artifact.roles and artifact.roles.time:
        _check_delay(artifact.roles.label_delay, artifact.roles.time)
    _check_delay_curve(artifact.roles.delays if artifact.roles else None)
    _check_delay_curve(artifact.evidence.labelling.delays if artifact.evidence else None)
    for scored in filter(None, (artifact.held_out, artifact.test, artifact.judged)):
        _check_scored(scored)
    for provenance in (
        artifact.record.provenance,
        artifact.evidence and artifact.evidence.provenance,
    ):
        if provenance and provenance.training and provenance.training.refit_map:
            tested, saved = structs.astuple(provenance.training.refit_map)
            is_whole = len(tested) == len(saved) > 0 and np.isfinite([tested, saved]).all()
            require(is_whole, "its map between thresholds is out of range")
    require(artifact.prevalence is None or 0 < artifact.prevalence < 1, "a rate is out of range")
    record, tuned_on = artifact.record, artifact.tuning.events if artifact.tuning else None
    for sketch in filter(None, (record.events, record.event_groups, *record.event_parts, tuned_on)):
        require(len(sketch.bits) and 0 <= sketch.repeated <= 1, "its row sketch is out of range")
    for shape in (
        *artifact.record.shapes,
        *(artifact.evidence.explanation.shapes if artifact.evidence else ()),
    ):
        _check_shape(shape)
    if artifact.evidence:
        _check_evidence(artifact.evidence)


def _columns_in(value: object) -> Iterator[Column]:
    """Yield every column: of the inputs, the roles, the history, the rule and the report."""
    if isinstance(value, Column):
        yield value
    elif isinstance(value, Struct):
        for field in structs.astuple(value):
            yield from _columns_in(field)
    elif isinstance(value, tuple) and value and isinstance(value[0], Struct):
        for item in value:
            yield from _columns_in(item)


def _check_column(column: Column) -> None:
    is_date = column.zones is not None or column.unit or column.epoch
    require(column.kind == "date" or not is_date, "only dates have a zone or a unit")
    require(len(column.zones or ()) <= _MAX_ZONES, "a date has too many time zones")
    for zone in column.zones or ():
        clock_of((zone,))  # refuses a zone that this computer does not know
    require(100 <= column.last_year <= MAXYEAR, "a date's century is out of range")
    require(
        len(column.units) <= _MAX_UNITS
        and all(0 < len(unit) <= _MAX_UNIT_CHARACTERS for unit in column.units)
        and "".join(column.units).isprintable(),
        "a number's units are out of range",
    )


def _check_schema(schema: Schema) -> None:
    names = {column.name for column in schema.columns}
    require(0 < len(names) == len(schema.inputs), "it has no input, or two of one name")
    for feature in schema.inputs:
        column = feature.column
        require(len(set(feature.levels)) == len(feature.levels), "a category repeats a level")
        require(column.kind == "category" or not feature.levels, "only categories have levels")
        require(
            0 <= feature.rare <= len(feature.levels), "a category's rare levels are out of range"
        )
        require(
            feature.midnight_rows is None or (column.kind == "date" and feature.midnight_rows >= 0),
            "a date's rows at midnight are out of range",
        )
        require(0 <= feature.step < np.inf, "a number's step is out of range")
        require(feature.salt or not feature.pooled, "a category's hashes have no salt")
        spellings = feature.spellings or ()
        require(
            len(spellings) <= MAX_SPELLINGS and sum(map(len, spellings)) <= MAX_SPELLING_CHARACTERS,
            "a category has too many spellings",
        )
        require(
            (column.kind == "text") == bool(feature.scorer), "a text and a text model are unpaired"
        )
        if scorer := feature.scorer:
            is_valid = len(scorer.weights) == BUCKETS and np.isfinite(scorer.weights).all()
            is_valid = is_valid and 1 <= scorer.min_terms <= BUCKETS
            require(is_valid and is_bounded(scorer.intercept), "a text model is out of range")


def _check_times_at_risk(artifact: Artifact) -> None:
    model, roles = artifact.model, artifact.roles
    if exposure := model.exposure:
        _check_calibration(exposure.calibration)
        require(
            0 <= exposure.index < model.own_inputs
            and model.schema.columns[exposure.index].kind == "number"
            and 0 < exposure.usual < np.inf
            and len(exposure.knots)
            and is_piecewise_linear(exposure.knots, exposure.values),
            "its exposure is out of range",
        )
    require(not roles or bool(roles.exposure) == bool(exposure), "its exposure has no column")
    if roles and (follow_up := roles.follow_up):
        times, bands = np.array(follow_up.times), list(map(np.array, follow_up.risks))
        require(
            follow_up.duration.kind == "number"
            and follow_up.times[-1:] == (follow_up.horizon,)
            and bands
            and all(is_piecewise_linear(times, r) and is_within(r, 0, 1) and r[-1] for r in bands),
            "its horizon, or its risk over time, is out of range",
        )
    if artifact.evidence and (section := artifact.evidence.at_risk):
        lengths = [(len(band.predicted), len(band.observed)) for band in section.incidence]
        require(all(p == len(section.times) >= o for p, o in lengths), "its incidence is ragged")


def _check_delay_curve(delays: DelayCurve | None) -> None:
    if delays is None:
        return
    ages, shares = np.array(delays.ages), np.array(delays.shares)
    require(
        len(ages) == len(shares) > 0
        and is_within(ages, 0, np.inf)
        and (np.diff(ages) > 0).all()
        and (np.diff(shares) >= 0).all()
        and shares[0] > 0
        and shares[-1] == 1,
        "its curve of the labels' delays is out of range",
    )


def _check_history(spec: HistorySpec, schema: Schema) -> None:
    filled = [Column(feature.name, "number") for feature in spec.all_features]
    last = list(schema.columns[len(schema.columns) - len(filled) :])
    require(last == filled, "its history features are not its last inputs")
    require(spec.time.kind in ("date", "number"), "its time is neither dates nor numbers")
    require(spec.knows_labels or not spec.uses_labels, "it has no label delay")
    _check_delay(spec.label_delay, spec.time)
    require(spec.target.kind == "category", "its history's labels are of the wrong kind")
    kinds = {(column.name, column.kind) for column in (*schema.columns, spec.time, *spec.sources)}
    names = [spec.target.name, *(name for name, _ in kinds)]
    require(len(set(names)) == len(names), "its history reads one column in two ways")
    counts = spec.entity_counts
    require(
        is_within([spec.min_past, spec.max_pause], 0, np.inf)
        and 0 <= spec.min_rows <= spec.rows < 2**63
        and (spec.min_past or not spec.min_rows)
        and all(0 <= share <= 1 for share in (spec.labelled_share, spec.event_rate))
        and 0 <= spec.deepest_lull <= 1
        and all(0 < count <= spec.rows for count in counts)
        and len(spec.sizes) in (0, len(spec.numbers))
        and all(0 <= low <= high for low, high in spec.sizes)
        and (len(counts) == len(spec.entities) or not (counts or spec.min_rows)),
        "its description of the training history is out of range",
    )
    for feature in spec.all_features:
        _check_history_feature(feature)
    for related in spec.related:
        _check_related(related, spec.time)


def _check_history_feature(feature: HistoryFeature) -> None:
    kinds: tuple[str | None, ...] = (feature.reads,)
    if feature.reads in ("times", "labels"):
        kinds = (None,) if feature.level is None else ("number", "category")
    require(
        feature.entity.kind == "category" and (feature.column and feature.column.kind) in kinds,
        "a history feature is of the wrong kind of column",
    )
    require(
        0 <= feature.recent < feature.window and 0 <= feature.prior_events <= feature.prior_rows,
        "a history feature's window or prior is out of range",
    )


def _check_related(related: RelatedSpec, time: Column) -> None:
    names = [column.name for column in (related.key, related.time, *related.columns)]
    require(
        related.time.kind == time.kind
        and related.key.kind == "category"
        and len(set(names)) == len(names)
        and all(is_period(period, time) for period in related.periods)
        and all(
            f.entity == related.on
            and f.reads != "labels"
            and not STATISTICS[f.statistic].reads_own_cell
            for f in related.features
        ),
        "a related table's columns are of the wrong kind",
    )
    usual = related.usual
    require(
        not related.features
        or (
            usual is not None
            and usual.max_pause > 0
            and all(f.name in usual.shares for f in related.features if f.column)
        ),
        "its description of a related table is out of range",
    )


def _check_delay(delay: str | float | None, time: Column) -> None:
    if delay is not None:
        require(Duration.of("its label delay", delay).value == delay, "its label delay is misspelt")
        Duration(delay).check("its label delay", time)


def _check_derived(derived: Derived, index: int) -> None:
    operation, table = derived.operation, derived.table
    counts = (2, 3) if operation in VARIADIC else (len(OPERATIONS[operation][1]),)
    require(len(derived.operands) in counts, "a derived feature has the wrong number of operands")
    require(all(0 <= o < index for o in derived.operands), "an operand is not an earlier feature")
    require(len(table) or operation not in ("lookup", "deviation"), "a lookup has no table")
    if operation in CYCLES and len(table):
        clock = Clock.from_table(table)
        is_ordered = len(table) % 2 and (np.diff(clock.changes) > 0).all()
        require(is_ordered and (np.abs(clock.offsets) < DAY).all(), "a clock is out of range")
    elif operation == "cross":
        is_rising = len(table) and np.isfinite(table).all() and (table[1:] > table[:-1]).all()
        require(is_rising, "a cross has no keys, or they are out of order")
    elif operation in VARIADIC:
        is_valid = np.isfinite(table) if operation == "sum" else np.abs(table) == 1
        require(
            len(table) == len(derived.operands) and is_valid.all(),
            "a sum or product lacks a valid coefficient for each operand",
        )


def _check_ensemble(ensemble: Ensemble, width: int) -> None:
    require(0 < len(ensemble.models) <= MAX_BAGS, f"it has no bag, or over {MAX_BAGS:,}")
    require(is_bounded([bag.intercept for bag in ensemble.models]), "an intercept is out of range")
    for component in ensemble.components:
        component.validate(width)
    forests = [
        component.forest for component in ensemble.components if isinstance(component, Trees)
    ]
    bits = sum(int(bitset_lengths(forest).sum()) for forest in forests)
    require(bits <= MAX_CATEGORY_BITS, "its category splits list codes that are too large")


def _check_calibration(calibration: CalibrationMap) -> None:
    require(
        is_bounded(calibration.intercept, calibration.slope, calibration.bend, calibration.knots)
        and is_piecewise_linear(calibration.knots, calibration.values),
        "its calibration is out of range",
    )


def _check_decision(decision: Decision) -> None:
    rule = decision.parsed
    if rule.is_tallied:
        require(decision.threshold is None, "its rule allows no threshold")
        require(decision.time or not isinstance(rule.per, Duration), "its rule has no time column")
        rule.measured_on(decision.time)
    else:
        require(decision.threshold is not None or rule.costs, "it has neither threshold nor costs")
        has_none = rule.costs and rule.costs.threshold is None
        require(decision.threshold is None or not has_none, "its costs allow no threshold")
    if design_effects := decision.design_effects:
        lengths = {len(design_effects.effects.get(floor, ())) for floor in FLOORS}
        require(lengths == {len(design_effects.row_share)} != {0}, "its design effects are ragged")


def _check_reference(reference: DriftReference, schema: Schema) -> None:
    require(
        len(reference.column_bins) == len(schema.inputs), "its drift reference is of other columns"
    )
    sizes = [len(i.levels) if i.column.kind == "category" else None for i in schema.inputs]
    for bins, size in zip(
        [*reference.column_bins, reference.score_bins], [*sizes, None], strict=True
    ):
        codes = bins.of_code
        require(
            (None if codes is None else len(codes)) == size
            and max(codes or b"\0") < BINS
            and len(bins.edges) < BINS - 1,
            "its drift reference has a bin that does not exist",
        )
    require(reference.score_bins.edges, "its drift reference has no bins for the scores")
    require(len(reference.by_class) in (0, 2), "its drift reference is not of two classes")
    require(reference.columns and reference.scores, "its drift reference has no counts")
    histograms = [(counts, len(sizes)) for counts in (*reference.columns, *reference.by_class)]
    for histogram, columns in [
        *histograms,
        *((scores.histogram, 1) for scores in reference.scores),
    ]:
        require(
            len(histogram.counts) == BINS * columns
            and is_within(histogram.counts, 0, LARGEST_EFFECT)
            and is_within(
                [histogram.weight, histogram.weight_squared], 1 / LARGEST_EFFECT, LARGEST_EFFECT
            ),
            "its drift reference's counts are out of range",
        )
    for scores in reference.scores:
        require(is_within([scores.mean, scores.flag_rate or 0], 0, 2), "a rate is out of range")


def _check_shape(shape: Shape) -> None:
    lengths = {len(shape.values), len(shape.effect), len(shape.share), len(shape.special)}
    lengths |= {len(shape.labels)} if shape.column.kind == "category" else set()
    require(len(lengths) == 1 and len(shape.values), "a column's shape is ragged")
    require(is_bounded(shape.effect) and is_within(shape.share, 0, 2), "a shape is out of range")


def _check_scored(scored: Scored) -> None:
    require(
        len({len(array) for array in structs.astuple(scored) if array is not None}) == 1,
        "its held-out scores are ragged",
    )
    require(not np.isnan(scored.score).any(), "a held-out score is not a number")
    for amounts in (scored.counts, scored.weights, scored.squared_weights):
        require(is_within(amounts, 0, np.inf), "a held-out weight is out of range")


def _check_evidence(evidence: Evidence) -> None:
    if curve := evidence.explanation.calibration_curve:
        require(len(curve.before) == len(curve.after) > 0, "its calibration's curve is ragged")
        require(is_bounded(curve.before) and is_bounded(curve.after), "a curve is out of range")
    require(evidence.task == "classification", "its report is not of a classification")
    require(evidence.estimates, "its report has no figures")
    require(
        evidence.curves.scored.keys() <= evidence.decisions.thresholds.keys(),
        "its report lacks a threshold",
    )
    if timeline := evidence.timeline:
        Duration.of("its periods' length", timeline.every or 0)
        kind = float if timeline.column.kind in ("date", "number") else str
        starts = (period.start for period in timeline.periods if period.start is not None)
        require(all(isinstance(start, kind) for start in starts), "a period is of the wrong kind")
    for scored in evidence.curves.scored.values():
        _check_scored(scored)
