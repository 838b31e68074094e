"""The one shape of every result: what a report shows and a model file keeps."""

from typing import Literal

from msgspec import Struct

from rarecast._core.arrays import Floats
from rarecast._core.finding import Finding
from rarecast._core.label import Classes
from rarecast._metrics.scores import Scored

# What was judged: any model's predictions; a Model, in its own report; a Model, on new rows.
Subject = Literal["predictions", "own report", "model"]
Basis = Literal["given", "test", "out-of-fold"]


class Estimate(Struct, frozen=True):
    """One metric of one model. Where it is undefined, ``reason`` says why."""

    model: str
    metric: str
    estimate: float | None
    lower: float | None = None
    upper: float | None = None
    method: str | None = None
    reason: str | None = None


class Comparison(Struct, frozen=True):
    """A metric of one model less that of the baseline, on the same rows."""

    model: str
    baseline: str
    metric: str
    difference: float | None
    lower: float | None = None
    upper: float | None = None
    p_value: float | None = None


class Segment(Struct, frozen=True):
    """The estimates for the rows that share one value of ``by``."""

    segment: str
    rows: int
    events: int | None
    estimates: tuple[Estimate, ...]


class Cost(Struct, frozen=True):
    """The total cost of one model's errors under one way of deciding."""

    model: str
    policy: Literal["rule", "flag_nothing", "flag_everything", "cut_at_half"]
    total: float


class Pairs(Struct, frozen=True, eq=False):
    """A bounded sample of a regression's rows, for its charts."""

    actual: Floats
    predicted: Floats


class Evidence(Struct, frozen=True, eq=False, kw_only=True):
    """Everything known about one or more models on one set of rows. Dicts are keyed by model."""

    task: Literal["classification", "regression"]
    subject: Subject = "predictions"
    basis: Basis = "given"
    rows: int
    events: int | None = None
    classes: Classes | None = None
    confidence_level: float = 0.95
    threshold_rule: str | None = None
    fallback_rules: dict[str, str] = {}  # in force where the rows could not support the rule
    thresholds: dict[str, float | None] = {}  # None where costs differ by row
    estimates: tuple[Estimate, ...] = ()
    comparisons: tuple[Comparison, ...] = ()
    lead: Comparison | None = None  # the best model less the runner-up
    segments: tuple[Segment, ...] = ()
    segment_column: str | None = None
    costs: tuple[Cost, ...] = ()
    findings: tuple[Finding, ...] = ()
    scored: dict[str, Scored] = {}  # pooled; every classification curve derives from these
    mean_scores: dict[str, Floats] = {}  # of the rows in each entry of `scored`, if it is condensed
    pairs: dict[str, Pairs] = {}
    fit_seconds: dict[str, float] = {}  # set by `compare` alone
    importance: dict[str, float] = {}  # by column: its mean absolute effect on the log-odds
    origin: dict[str, str] = {}  # how the model was made: data, split, recipe, seed, versions
    model_file: str | None = None  # like the next, as the user named it; never stored in a model
    data_file: str | None = None

    def find(self, metric: str) -> Estimate | None:
        """Return the first model's estimate of a metric."""
        return next((each for each in self.estimates if each.metric == metric), None)
