"""The data behind every report, which a model file also stores."""

from typing import Any, Literal

from msgspec import Struct

from rarecast._core.arrays import Bools, Floats
from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._core.label import Classes
from rarecast._core.text import percentage
from rarecast._core.time.delays import DelayCurve
from rarecast._evaluation.at_risk.results import TimeAtRisk
from rarecast._evaluation.money.totals import ActionOutcome, Cost
from rarecast._metrics.scores import Scored
from rarecast._thresholds.refit_map import RefitMap

# What was evaluated: any model's predictions; a Model, in its own report; a Model, on new rows;
# a new model for each period; a Model, period by period.
Subject = Literal["predictions", "own report", "model", "backtest", "monitoring"]
Sampling = Literal["none", "uniform", "guided"]
Basis = Literal["given", "test", "out-of-fold"]
Check = Literal["ranking", "level", "floor", "queue"]  # what a period is tested for
CalibrationVerdict = Literal["sound", "too few", "too high", "too low", "slope"]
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


class Estimate(Struct, frozen=True):
    """One metric of one model. Where it is undefined, ``reason`` says why."""

    model: str
    metric: str
    estimate: float | None
    lower: float | None = None
    upper: float | None = None
    method: str | None = None
    reason: str | None = None

    @property
    def bounded(self) -> tuple[float | None, float | None, float | None]:
        """The estimate, and the ends of its interval."""
        return self.estimate, self.lower, self.upper


class Comparison(Struct, frozen=True):
    """A metric of one model minus that of the baseline, on the same rows."""

    model: str
    baseline: str
    metric: str
    difference: float | None
    lower: float | None = None
    upper: float | None = None
    p_value: float | None = None


class Overlap(Struct, frozen=True):
    """The weight of the events that a model and the baseline catch, on the same rows."""

    model: str
    baseline: str
    both: float
    only_model: float
    only_baseline: float
    neither: float


class Segment(Struct, frozen=True):
    """The estimates for the rows that share one value of ``by``."""

    segment: str
    rows: int
    events: int | None
    estimates: tuple[Estimate, ...]
    calibration: dict[str, CalibrationVerdict] = {}  # by model, for those that give probabilities


class Disparity(Struct, frozen=True):
    """A rate in one segment, minus or divided by the same rate in another segment."""

    model: str
    metric: str
    measure: Literal["difference", "ratio"]
    # "extremes" compares the highest and the lowest; "segment" compares one with the largest.
    scope: Literal["extremes", "segment"]
    segment: str
    reference: str
    estimate: float | None
    lower: float | None
    upper: float | None


class RiskBand(Struct, frozen=True):
    """About a tenth of the rows, by score."""

    threshold: float  # its lowest score
    rows: int
    events: int
    predicted: float | None
    observed: float
    lower: float | None
    upper: float | None
    lift: float | None
    event_share: float | None
    recall: float | None  # the recall of this band and the riskier bands together


class Period(Struct, frozen=True):
    """The estimates for the rows of one period. An empty or skipped period has no estimates."""

    start: float | str | None  # a time, or a column's value; None for the rows that lack it
    rows: int
    events: int
    estimates: tuple[Estimate, ...] = ()
    basis: Literal["observed", "expected"] = "observed"
    partial: bool = False  # whether some of its rows are beyond the table's end, or were trained on
    faults: tuple[Check, ...] = ()
    trained: tuple[Estimate, ...] = ()  # in a back-test: the figures of its model's own report

    @property
    def is_skipped(self) -> bool:
        """Whether the period has rows that were not measured. Its events are then not counted."""
        return bool(self.rows and not self.estimates)


class Timeline(Struct, frozen=True):
    """A report's periods, in order."""

    column: Column  # a time column, or one whose values name the periods
    every: str | None  # the periods' length; None where a column names them
    periods: tuple[Period, ...]
    count: int  # the number of periods; if there are very many, not all are listed
    checked: tuple[Check, ...] = ()  # what at least one period had enough rows to test
    faults: tuple[Check, ...] = ()  # the faults of all the periods together

    @property
    def measured(self) -> int:
        """The number of periods that were not skipped."""
        return self.count - sum(period.is_skipped for period in self.periods)


class DetectedChange(Struct, frozen=True):
    """Something that differed from training, in the periods from ``first`` to ``last``."""

    kind: ChangeKind
    first: int  # `first` and `last` are indices among the timeline's starts
    last: int
    ongoing: bool  # whether it lasts until the latest period that could be checked
    remedy: Remedy
    detail: str  # what was seen, as a clause
    column: str | None = None
    effect: float | None = None  # for a column's change: its mean absolute effect on the log-odds


class ColumnDrift(Struct, frozen=True):
    """One column in each period: its population stability index, and whether it had moved."""

    column: str
    psi: tuple[float | None, ...]  # None in an empty period
    moved: tuple[bool, ...]


class MeasuredPeriods(Struct, frozen=True):
    """The figures that a verdict needs, on the labelled rows of some periods together."""

    first: int
    last: int
    estimates: tuple[Estimate, ...]


class Monitoring(Struct, frozen=True):
    """What monitoring adds to a timeline, which has a period of each basis for each start."""

    changes: tuple[DetectedChange, ...]  # the most urgent first
    drift: tuple[ColumnDrift, ...]  # the columns whose changes move the scores most come first
    checked: tuple[ChangeKind, ...]  # the kinds of change that there were enough rows to test for
    # The estimates of the model's own report, to draw beside the periods' estimates.
    training: tuple[Estimate, ...] = ()
    seen: int = 0  # how many of the first periods hold rows that the model was trained or tuned on
    selected: tuple[int, ...] = ()  # the periods whose labelled rows are unlike the rest
    symptoms: tuple[DetectedChange, ...] = ()  # these follow from a change, and have no finding
    # Where a "yes" must hold: the latest stretch, all the periods, and those of each moved column.
    measured: tuple[MeasuredPeriods, ...] = ()


class Pairs(Struct, frozen=True, eq=False):
    """A bounded sample of a regression's rows, for its charts."""

    actual: Floats
    predicted: Floats


class Shape(Struct, frozen=True, eq=False):
    """A column's effect on the log-odds at some of its values. The training rows' mean is 0."""

    column: Column
    values: Floats  # as the model encodes them; NaN is missing
    labels: tuple[str, ...]  # the names of a category's values, the commonest first
    effect: Floats
    share: Floats  # the share of the training rows that are nearest to each value
    special: Bools  # whether each value is a special code or a point mass, and not on the curve
    exact: bool  # whether the effect is the same in every row; if not, `effect` is its mean


class CalibrationCurve(Struct, frozen=True, eq=False):
    """A calibration that bends, over the range of the training rows' scores, in log-odds."""

    before: Floats
    after: Floats


class Training(Struct, frozen=True, kw_only=True):
    """How a model was trained: the data, the split, and what was chosen."""

    rows: int  # the rows that have a label
    inputs: int
    weight: str | None  # `weight`, `group` and `time` name the columns that had those roles
    group: str | None
    time: str | None
    test_rows: int
    folds: int
    forward: bool  # whether validation ran forward in time
    seed: int
    versions: dict[str, str]
    learners: dict[str, float]  # each learner's weight in the blend; 0 if it was dropped
    sampling: Sampling
    keep_rate: float
    bags: int
    derived_features: tuple[str, ...]
    calibration: str
    calibration_shape: Literal["level", "sigmoid", "beta"]  # what "auto" chose
    entities: tuple[str, ...] = ()
    history_features: tuple[str, ...] = ()
    label_delay: str | None = None
    refitted: bool = False  # whether the model was fitted again after the test, with the test rows
    refitted_threshold: float | None = None
    refit_map: RefitMap | None = None


class Retuning(Struct, frozen=True):
    """One call of retune."""

    rule: str
    calibration: str  # the method in force afterwards
    refitted: bool = False  # whether the calibration was fitted again
    # Before and after, if retuning moved the event rate.
    event_rates: tuple[float, float] | None = None
    options: dict[str, Any] = {}  # the keywords that were given
    fingerprint: str | None = None  # the fingerprint of the rows that were given

    def __str__(self) -> str:
        changes = [f"calibration {self.calibration}"] if self.refitted else []
        if self.event_rates:
            before, after = map(percentage, self.event_rates)
            changes.append(f"event rate moved from {before} to {after}")
        return "; ".join([*changes, f"threshold rule {self.rule}"])


class Recipe(Struct, frozen=True):
    """What it takes to train a model again. What an earlier release did not record is absent."""

    options: dict[str, Any] = {}  # the keywords of train
    versions: dict[str, str] = {}
    fingerprint: str | None = None
    rows: int | None = None  # with or without a label
    columns: dict[str, str] = {}  # the kind of each column that the fingerprint covers
    reading: dict[str, Any] = {}  # the keywords of scan_table that were given
    related_columns: dict[str, list[str]] = {}  # by related table


class Provenance(Struct, frozen=True):
    """Where a report's figures come from. A report shows it in words, as ``origin``."""

    data: str | None = None  # the table's name
    target: str | None = None
    training: Training | None = None
    retunings: tuple[Retuning, ...] = ()
    test_table: str | None = None  # given to `compare`
    # The keep rate that the probabilities were corrected for.
    negative_keep_rate: float | None = None
    text: dict[str, str] = {}  # all that the first release stored
    recipe: Recipe | None = None
    # By a store's identity: the number of the last record that the model was trained or tuned on.
    stores: dict[str, int] = {}


class Decisions(Struct, frozen=True):
    """How each model decides which rows to flag, and what its errors cost."""

    rule: str | None = None  # the baseline's, as it was asked for
    thresholds: dict[str, float | None] = {}  # None where no one threshold decides
    other_rules: dict[str, str] = {}  # of the models whose rule is not `rule`
    fallback_rules: dict[str, str] = {}  # in force where the rows could not support the rule
    costs: tuple[Cost, ...] = ()
    actions: tuple[ActionOutcome, ...] = ()


class Contrast(Struct, frozen=True):
    """How several models differ on the same rows."""

    comparisons: tuple[Comparison, ...] = ()
    lead: Comparison | None = None  # the best model minus the runner-up
    overlaps: tuple[Overlap, ...] = ()
    fit_seconds: dict[str, float] = {}  # set by `compare` alone


class Breakdown(Struct, frozen=True):
    """The figures of each segment, and the gaps between them."""

    column: str | None = None
    segments: tuple[Segment, ...] = ()
    disparities: tuple[Disparity, ...] = ()


class Corroboration(Struct, frozen=True):
    """What a "yes" must also agree with, beside the estimates on all the rows."""

    trained: tuple[Estimate, ...] = ()  # what each model did on earlier rows
    latest: tuple[Estimate, ...] = ()  # on the latest rows alone, where the rows have times
    latest_from: str | None = None  # when those rows start, in words
    unlabelled_share: float = 0.0  # of the rows that should have had a label


class Labelling(Struct, frozen=True):
    """What the figures allow for: labels that come late, and outcomes that a decision hid."""

    delays: DelayCurve | None = None
    time: Column | None = None  # in whose unit the delays are
    blocked: int = 0
    audited: int = 0
    hidden_share: float = 0.0  # of the rows, for whose outcomes no audited row stands


class CurveData(Struct, frozen=True, eq=False):
    """What each model's curves are drawn from."""

    scored: dict[str, Scored] = {}  # pooled, for a classifier
    # The mean score of the rows in each entry of `scored`, if it is condensed.
    mean_scores: dict[str, Floats] = {}
    bands: dict[str, tuple[RiskBand, ...]] = {}  # the riskiest first
    pairs: dict[str, Pairs] = {}  # for a regression


class Explanation(Struct, frozen=True, eq=False):
    """What the columns do to a model's log-odds."""

    importance: dict[str, float] = {}  # by column: its mean absolute effect
    shapes: tuple[Shape, ...] = ()  # of the most important columns, after calibration
    calibration_curve: CalibrationCurve | None = None  # if it bends, which the shapes cannot show


class Evidence(Struct, frozen=True, eq=False, kw_only=True):
    """Everything known about one or more models on one set of rows, in sections.

    Unless a comment says otherwise, a section's dicts are keyed by model.
    """

    task: Literal["classification", "regression"]
    subject: Subject = "predictions"
    basis: Basis = "given"
    rows: int
    events: int | None = None
    classes: Classes | None = None
    confidence_level: float = 0.95
    estimates: tuple[Estimate, ...] = ()
    findings: tuple[Finding, ...] = ()
    decisions: Decisions = Decisions()
    contrast: Contrast = Contrast()
    breakdown: Breakdown = Breakdown()
    corroboration: Corroboration = Corroboration()
    labelling: Labelling = Labelling()
    at_risk: TimeAtRisk | None = None
    curves: CurveData = CurveData()
    explanation: Explanation = Explanation()
    timeline: Timeline | None = None
    monitoring: Monitoring | None = None
    provenance: Provenance = Provenance()
    # These are as the user typed them, for the commands that a page offers. None is stored.
    model_file: str | None = None
    data_file: str | None = None
    data_options: dict[str, Any] = {}  # how the command line was told to read and weigh that file
    names_are_files: bool = False  # whether each of several models is named by its path

    @property
    def is_refitted(self) -> bool:
        """Whether the figures are of a tested model, and a refitted one was saved in its place."""
        training, is_own = self.provenance.training, self.subject == "own report"
        return bool(training and training.refitted and is_own and self.basis == "test")

    @property
    def saved_thresholds(self) -> dict[str, float | None]:
        """The thresholds that the models use. After a refit, ``decisions`` has the tested one."""
        tested = self.decisions.thresholds
        if self.provenance.training and self.is_refitted:
            return dict.fromkeys(tested, self.provenance.training.refitted_threshold)
        return tested

    def find(self, metric: str) -> Estimate | None:
        """Return the first model's estimate of a metric."""
        return next((estimate for estimate in self.estimates if estimate.metric == metric), None)
