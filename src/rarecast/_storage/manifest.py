"""The structs of a model file's manifest, which docs/reference/model-format.md describes.

Each format only adds fields to the one before, so these structs read every format. They never
change with the classes that the program works with; conversion.py goes between the two. Never
rename, remove or reorder a field: files name them, and the first release's pickles give them by
position. A new field goes last, and its default gives older files the scores that they had.
"""

from typing import Any, Literal

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from rarecast._core.arrays import Bools, Floats, Ints

# docs/reference/model-format.md describes every struct, so none has a docstring.


def _empty() -> Any:
    return field(default_factory=lambda: np.empty(0))


class Column(Struct, frozen=True):
    name: str
    kind: Literal["number", "category", "date", "time", "text"]
    decimal: str | None = None
    thousands: str | None = None
    date_order: str | None = None
    missing: tuple[str, ...] | None = None
    cased: bool = False
    zeros: Literal["kept", "ignored", "distinct"] = "kept"
    exact: tuple[str, ...] = ()
    zones: tuple[str, ...] | None = None
    unit: Literal["d", "mo"] | None = None
    units: tuple[str, ...] = ()
    last_year: int = 2068
    boolean: bool = False
    epoch: Literal["serial", "s", "ms", "us", "ns"] | None = None
    labels: tuple[tuple[int, str], ...] = ()


class LabelColumns(Struct, frozen=True):
    time: Column | None = None
    lag: float = 0.0
    blocked: Column | None = None
    logged: Column | None = None
    audited: Column | None = None


class DelayCurve(Struct, frozen=True):
    ages: tuple[float, ...]
    shares: tuple[float, ...]
    events: int
    horizon: float
    pause: float = 0.0
    wait: float = 0.0


class FollowUp(Struct, frozen=True):
    duration: Column
    horizon: float
    competing: tuple[str, ...] = ()
    times: tuple[float, ...] = ()
    risks: tuple[tuple[float, ...], ...] = ()


class Roles(Struct, frozen=True):
    target: Column
    weight: Column | None = None
    group: Column | None = None
    time: Column | None = None
    entity: Column | None = None
    label_delay: str | float | None = None
    labels: LabelColumns = LabelColumns()
    delays: DelayCurve | None = None
    of_earlier_rows: tuple[Column, ...] = ()
    exposure: Column | None = None
    follow_up: FollowUp | None = None


class Classes(Struct, frozen=True):
    negative: bool | int | float | str
    positive: bool | int | float | str
    others: Literal["faults", "counts", "non-events"] = "faults"


class TextScorer(Struct, frozen=True):
    weights: NDArray[np.float32]
    intercept: float
    min_terms: int = 1


class Range(Struct, frozen=True):
    usual: tuple[float | None, float | None]
    near: tuple[float | None, float | None]
    readings: tuple[float | None, float | None]
    possible: tuple[float | None, float | None]
    has_zeros: bool


class Input(Struct, frozen=True):
    column: Column
    levels: tuple[str, ...] = ()
    had_missing: bool = False
    spellings: tuple[str, ...] | None = None
    spellings_dropped: bool = False
    scorer: TextScorer | None = None
    rare: int = 0
    pooled: tuple[str, ...] = ()
    salt: str = ""
    midnight_rows: int | None = None
    range: Range | None = None
    step: float = 0.0


class Schema(Struct, frozen=True):
    inputs: tuple[Input, ...]


class Derived(Struct, frozen=True):
    operation: Literal[
        "lookup", "deviation", "difference", "ratio", "log_ratio",
        "weekday", "day_of_year", "hour", "day", "cross", "sum", "product",
    ]  # fmt: skip
    operands: tuple[int, ...]
    table: Floats = _empty()


class Forest(Struct, frozen=True):
    splits: NDArray[np.int32]
    parent: NDArray[np.int32]
    feature: NDArray[np.int32]
    reading: NDArray[np.uint8]
    threshold: Floats
    missing_stays: Bools
    listed: NDArray[np.int32]
    codes: NDArray[np.int32]
    value: Floats
    cover: NDArray[np.float32]


class Curve(Struct, frozen=True, tag="curve"):
    feature: int
    knots: Floats
    values: Floats
    missing: float


class Levels(Struct, frozen=True, tag="levels"):
    feature: int
    values: Floats
    missing: float


class Bag(Struct, frozen=True):
    intercept: float
    forest: Forest | None = None
    terms: tuple[Curve | Levels, ...] = ()


class Ensemble(Struct, frozen=True):
    bags: tuple[Bag, ...]


class CalibrationMap(Struct, frozen=True):
    method: str = "none"
    intercept: float = 0.0
    slope: float = 1.0
    bend: float = 0.0
    knots: Floats = _empty()
    values: Floats = _empty()


class Clustering(Struct, frozen=True):
    row_share: tuple[float, ...]
    effects: dict[str, tuple[float, ...]]


class Decision(Struct, frozen=True):
    rule: str
    threshold: float | None
    promised: float | None = None
    clustering: Clustering | None = None
    time: Column | None = None
    cost_formulas: bool = False


class Bins(Struct, frozen=True):
    name: str
    edges: tuple[float, ...] = ()
    of_code: bytes | None = None
    labels: tuple[str, ...] = ()


class Histograms(Struct, frozen=True):
    counts: Floats
    weight: float
    weight_squared: float


class Scores(Struct, frozen=True):
    histogram: Histograms
    mean: float
    flag_rate: float | None


class Profile(Struct, frozen=True):
    column_bins: tuple[Bins, ...]
    columns: tuple[Histograms, ...]
    score_bins: Bins
    scores: tuple[Scores, ...]
    by_class: tuple[Histograms, ...] = ()


class HistoryFeature(Struct, frozen=True):
    name: str
    statistic: Literal[
        "count", "recency", "sum", "mean", "ratio", "deviation", "trend", "change", "share",
        "changed", "event_rate", "event_recency", "rows_since_event", "fraction", "min", "max",
        "last",
    ]  # fmt: skip
    entity: Column
    window: float
    column: Column | None = None
    recent: float = 0.0
    prior_events: float = 0.0
    prior_rows: float = 0.0
    level: str | None = None
    origin: float | None = None


class UsualRows(Struct, frozen=True):
    start: float
    min_past: float
    max_wait: float
    max_pause: float
    stretch: float
    min_rows: int
    keys: int
    known_share: float
    copied_share: float
    shares: dict[str, float]
    sizes: dict[str, tuple[float, float]]
    recent: tuple[float, float, float]
    active: tuple[float, float, float]
    keyless_share: float
    midnight_shares: tuple[float, float]
    hourly_share: float
    own_keyless_share: float = 1.0
    last_stretch: tuple[float, int] = (0.0, 0)


class RelatedSpec(Struct, frozen=True):
    name: str
    on: Column
    key: Column
    time: Column
    periods: tuple[str, ...] = ()
    features: tuple[HistoryFeature, ...] = ()
    codes: dict[str, tuple[float, ...]] = {}
    usual: UsualRows | None = None


class Join(Struct, frozen=True):
    name: str
    on: Column
    key: str
    columns: tuple[Column, ...]
    names: tuple[str, ...]
    matched_share: float = 1.0


class HistorySpec(Struct, frozen=True):
    time: Column
    target: Column
    label_delay: str | float | None
    features: tuple[HistoryFeature, ...] = ()
    zoned: bool | None = None
    min_past: float = 0.0
    max_pause: float = 0.0
    start: float | None = None
    rows: int = 0
    min_rows: int = 0
    entity_counts: tuple[int, ...] = ()
    labelled_share: float = 0.25
    event_rate: float = 1.0
    repeats_rows: bool = True
    sizes: tuple[tuple[float, float], ...] = ()
    codes: dict[str, tuple[float, ...]] = {}
    max_quiet: int | None = None
    known_shares: tuple[float, ...] = ()
    copied_events: float = 1.0
    blank_shares: tuple[tuple[float, float], ...] = ()
    labels: LabelColumns = LabelColumns()
    related: tuple[RelatedSpec, ...] = ()
    of_earlier_rows: tuple[Column, ...] = ()
    deepest_lull: float = 0.0


class Exposure(Struct, frozen=True):
    index: int
    usual: float
    knots: Floats
    values: Floats
    has_counts: bool
    calibration: CalibrationMap


class FrozenModel(Struct, frozen=True):
    schema: Schema
    derived: tuple[Derived, ...]
    ensemble: Ensemble
    calibration: CalibrationMap
    decision: Decision
    classes: Classes
    profile: Profile | None = None
    history: HistorySpec | None = None
    name_columns: tuple[Column, ...] = ()
    rounds_integers: bool = False
    cost_ranges: dict[str, Range] = {}
    joins: tuple[Join, ...] = ()
    exposure: Exposure | None = None


class Scored(Struct, frozen=True):
    score: Floats
    event: Bools
    weight: Floats | None = None
    weight_squared: Floats | None = None
    count: Ints | None = None
    group: Ints | None = None
    cost_fp: Floats | None = None
    cost_fn: Floats | None = None


class Finding(Struct, frozen=True):
    code: str
    level: Literal["info", "warning"]
    message: str
    model: str | None = None


class Estimate(Struct, frozen=True):
    model: str
    metric: str
    estimate: float | None
    lower: float | None = None
    upper: float | None = None
    method: str | None = None
    reason: str | None = None


class Comparison(Struct, frozen=True):
    model: str
    baseline: str
    metric: str
    difference: float | None
    lower: float | None = None
    upper: float | None = None
    p_value: float | None = None


class Segment(Struct, frozen=True):
    segment: str
    rows: int
    events: int | None
    estimates: tuple[Estimate, ...]
    calibration: dict[str, Literal["sound", "too few", "too high", "too low", "slope"]] = {}


class Disparity(Struct, frozen=True):
    model: str
    metric: str
    measure: Literal["difference", "ratio"]
    scope: Literal["extremes", "segment"]
    segment: str
    reference: str
    estimate: float | None
    lower: float | None
    upper: float | None


class RiskBand(Struct, frozen=True):
    threshold: float
    rows: int
    events: int
    predicted: float | None
    observed: float
    lower: float | None
    upper: float | None
    lift: float | None
    event_share: float | None
    recall: float | None


Check = Literal["ranking", "level", "floor", "queue"]


class Period(Struct, frozen=True):
    start: float | str | None
    rows: int
    events: int
    estimates: tuple[Estimate, ...] = ()
    basis: Literal["observed", "expected"] = "observed"
    partial: bool = False
    faults: tuple[Check, ...] = ()
    trained: tuple[Estimate, ...] = ()


class Timeline(Struct, frozen=True):
    column: Column
    every: str | None
    periods: tuple[Period, ...]
    count: int
    checked: tuple[Check, ...] = ()
    faults: tuple[Check, ...] = ()


ChangeKind = Literal[
    "feed",
    "rows",
    "ranking",
    "level",
    "slope",
    "floor",
    "expected floor",
    "no alerts",
    "column",
    "alerts",
    "scores",
]
Remedy = Literal["mend the feed", "train again", "retune", "check the labels", "watch"]


class DetectedChange(Struct, frozen=True):
    kind: ChangeKind
    first: int
    last: int
    ongoing: bool
    remedy: Remedy
    detail: str
    column: str | None = None
    effect: float | None = None


class ColumnDrift(Struct, frozen=True):
    column: str
    psi: tuple[float | None, ...]
    moved: tuple[bool, ...]


class MeasuredPeriods(Struct, frozen=True):
    first: int
    last: int
    estimates: tuple[Estimate, ...]


class Monitoring(Struct, frozen=True):
    changes: tuple[DetectedChange, ...]
    drift: tuple[ColumnDrift, ...]
    checked: tuple[ChangeKind, ...]
    training: tuple[Estimate, ...] = ()
    seen: int = 0
    selected: tuple[int, ...] = ()
    symptoms: tuple[DetectedChange, ...] = ()
    measured: tuple[MeasuredPeriods, ...] = ()


class Overlap(Struct, frozen=True):
    model: str
    baseline: str
    both: float
    only_model: float
    only_baseline: float
    neither: float


class Cost(Struct, frozen=True):
    model: str
    policy: Literal["rule", "flag_nothing", "flag_everything", "cut_at_half", "one_action"]
    total: float
    action: str | None = None


class ActionOutcome(Struct, frozen=True):
    model: str
    action: str
    share: float
    cases: float
    events: float
    cost: float


class Pairs(Struct, frozen=True):
    actual: Floats
    predicted: Floats


class Shape(Struct, frozen=True):
    column: Column
    values: Floats
    labels: tuple[str, ...]
    effect: Floats
    share: Floats
    special: Bools
    exact: bool


class Corroboration(Struct, frozen=True):
    trained: tuple[Estimate, ...] = ()
    latest: tuple[Estimate, ...] = ()
    latest_from: str | None = None
    unlabelled_share: float = 0.0


class Labelling(Struct, frozen=True):
    delays: DelayCurve | None = None
    time: Column | None = None
    blocked: int = 0
    audited: int = 0
    hidden_share: float = 0.0


class CountBand(Struct, frozen=True):
    lowest: float
    highest: float
    rows: int
    exposure: float
    expected: float
    observed: float
    lower: float | None
    upper: float | None


class IncidenceBand(Struct, frozen=True):
    threshold: float
    predicted: tuple[float, ...]
    observed: tuple[float, ...]


class TimeAtRisk(Struct, frozen=True):
    column: str
    by_rate: tuple[CountBand, ...] = ()
    by_exposure: tuple[CountBand, ...] = ()
    horizon: float | None = None
    competing: tuple[str, ...] = ()
    censored_share: float = 0.0
    times: tuple[float, ...] = ()
    incidence: tuple[IncidenceBand, ...] = ()


class RefitMap(Struct, frozen=True):
    tested: Floats
    saved: Floats


class CalibrationCurve(Struct, frozen=True):
    before: Floats
    after: Floats


class Training(Struct, frozen=True):
    rows: int
    inputs: int
    weight: str | None
    group: str | None
    time: str | None
    test_rows: int
    folds: int
    forward: bool
    seed: int
    versions: dict[str, str]
    learners: dict[str, float]
    sampling: Literal["none", "uniform", "guided"]
    keep_rate: float
    bags: int
    derived_features: tuple[str, ...]
    calibration: str
    calibration_shape: Literal["level", "sigmoid", "beta"]
    entities: tuple[str, ...] = ()
    history_features: tuple[str, ...] = ()
    label_delay: str | None = None
    refitted: bool = False
    refitted_threshold: float | None = None
    refit_map: RefitMap | None = None


class Retuning(Struct, frozen=True):
    rule: str
    calibration: str
    refitted: bool = False
    event_rates: tuple[float, float] | None = None
    options: dict[str, Any] = {}
    fingerprint: str | None = None


class Recipe(Struct, frozen=True):
    options: dict[str, Any] = {}
    versions: dict[str, str] = {}
    fingerprint: str | None = None
    rows: int | None = None
    columns: dict[str, str] = {}
    reading: dict[str, Any] = {}
    related_columns: dict[str, list[str]] = {}


class Provenance(Struct, frozen=True):
    data: str | None = None
    target: str | None = None
    training: Training | None = None
    retunings: tuple[Retuning, ...] = ()
    test_table: str | None = None
    negative_keep_rate: float | None = None
    text: dict[str, str] = {}
    recipe: Recipe | None = None
    stores: dict[str, int] = {}


class Evidence(Struct, frozen=True, kw_only=True):
    task: Literal["classification", "regression"]
    basis: Literal["given", "test", "out-of-fold"] = "given"
    rows: int
    events: int | None = None
    classes: Classes | None = None
    confidence_level: float = 0.95
    threshold_rule: str | None = None
    thresholds: dict[str, float | None] = {}
    estimates: tuple[Estimate, ...] = ()
    comparisons: tuple[Comparison, ...] = ()
    segments: tuple[Segment, ...] = ()
    costs: tuple[Cost, ...] = ()
    findings: tuple[Finding, ...] = ()
    scored: dict[str, Scored] = {}
    mean_scores: dict[str, Floats] = {}
    pairs: dict[str, Pairs] = {}
    fit_seconds: dict[str, float] = {}
    importance: dict[str, float] = {}
    origin: dict[str, str] = {}
    subject: Literal["predictions", "own report", "model", "backtest", "monitoring"] = "predictions"
    fallback_rules: dict[str, str] = {}
    lead: Comparison | None = None
    segment_column: str | None = None
    provenance: Provenance | None = None
    timeline: Timeline | None = None
    monitoring: Monitoring | None = None
    overlaps: tuple[Overlap, ...] = ()
    rules: dict[str, str] = {}
    disparities: tuple[Disparity, ...] = ()
    bands: dict[str, tuple[RiskBand, ...]] = {}
    shapes: tuple[Shape, ...] = ()
    corroboration: Corroboration = Corroboration()
    calibration_curve: CalibrationCurve | None = None
    labelling: Labelling = Labelling()
    actions: tuple[ActionOutcome, ...] = ()
    cost_formulas: bool = False
    at_risk: TimeAtRisk | None = None


class RowSketch(Struct, frozen=True):
    bits: NDArray[np.uint8]
    sampled: float
    repeated: float


class TrainingRecord(Struct, frozen=True):
    provenance: Provenance
    importance: dict[str, float] = {}
    findings: tuple[Finding, ...] = ()
    roc_auc: Estimate | None = None
    events: RowSketch | None = None
    shapes: tuple[Shape, ...] = ()
    sampled_rate: float | None = None
    event_groups: RowSketch | None = None
    event_parts: tuple[RowSketch, ...] = ()


class TuningRecord(Struct, frozen=True):
    events: RowSketch | None = None
    findings: tuple[Finding, ...] = ()


class Trained(Struct, frozen=True):
    model: FrozenModel
    evidence: Evidence | None = None
    held_out: Scored | None = None
    roles: Roles | None = None
    record: TrainingRecord | None = None
    test: Scored | None = None
    prevalence: float | None = None
    tuning: TuningRecord | None = None
    judged: Scored | None = None


# The last two occur only in the first release's pickles.


class ForeignBag(Bag, frozen=True, kw_only=True):
    encoder: Any
    classifier: Any
    places: Ints
    slope: float = 1.0


class ForeignEnsemble:
    bags: tuple[ForeignBag, ...]
