"""Training a model, comparing sampling strategies, and back-testing."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Any, Literal

from rarecast._api.like import taking_like
from rarecast._api.model import Model
from rarecast._api.report import Report
from rarecast._assessment.stores import with_store_seen
from rarecast._cluster import runner_for
from rarecast._core.errors import DataError, check_choice
from rarecast._core.finding import Finding, warn_of
from rarecast._core.label import Label
from rarecast._core.time.duration import Duration
from rarecast._dataset.stores import with_store_roles
from rarecast._evaluation.results import Evidence
from rarecast._findings.models import option_ignored
from rarecast._findings.refusals import Allow
from rarecast._findings.traits import RAISED_BY_TRAINING
from rarecast._history.related.relations import with_training_tables
from rarecast._learners.registry import LEARNERS
from rarecast._options import TrainOptions
from rarecast._render.progress import progress_display
from rarecast._tables.options import ReadOptions
from rarecast._tables.table import Table, open_table
from rarecast._thresholds.choose import require_floor
from rarecast._thresholds.rules import ThresholdRule
from rarecast._workflows.backtest import backtest as backtest_workflow
from rarecast._workflows.compare import compare as compare_workflow
from rarecast._workflows.train import train as train_workflow

_COMPARED_SHARE = 0.2
_MODEL_IS_KEPT = (
    " The fitted model is kept, and retune gives it another rule without training again: in "
    "Python, error.model.retune(threshold=...)."
)


@taking_like
def train(
    data: object,
    target: str | None = None,
    *,
    like: Model | None = None,
    pos_label: object = None,
    ignore: str | Iterable[str] = (),
    types: Mapping[str, str] | None = None,
    sample_weight: str | None = None,
    groups: str | None = None,
    time: str | None = None,
    entities: str | Iterable[str] = (),
    related: Mapping[str, Mapping[str, Any]] | None = None,
    label_delay: str | float | timedelta | None = None,
    label_time: str | None = None,
    blocked: str | None = None,
    logged: str | None = None,
    audited: str | None = None,
    exposure: str | None = None,
    duration: str | None = None,
    horizon: float | None = None,
    competing: Label | Iterable[Label] = (),
    by: str | None = None,
    learner: str = "auto",
    learner_params: Mapping[str, Any] | None = None,
    monotone: Mapping[str, int] | None = None,
    sampling: str = "auto",
    negatives_per_positive: float | Literal["auto"] = "auto",
    n_bags: int | Literal["auto"] = "auto",
    calibration: str = "auto",
    threshold: ThresholdRule = "f1",
    test_size: float | Literal["auto"] = "auto",
    refit: bool | Literal["auto"] = "auto",
    allow: Allow = (),
    random_state: int | None = 0,
    n_jobs: int | None = None,
    client: Any = None,
    progress: bool | Literal["auto"] = "auto",
) -> Model:
    """Train a model with true probabilities and a threshold, and measure it on unseen rows.

    Parameters
    ----------
    data
        A file, a folder or list of files, a `scan_table`, or a Polars, pandas or Arrow frame.
        Of a file, only the sampled rows are held in memory. A service's store supplies its related
        tables, and the roles ``label_time``, ``blocked``, ``logged`` and ``audited``.
    target
        The column with the two labels; or with counts, or with how each row ended: see
        ``exposure`` and ``duration``. Rows with no label are left out, and counted.
    like
        A model whose target, options and rule are used wherever this call gives none. Columns that
        its training lacked are ignored. ``ignore``, ``types``, ``related`` and ``allow`` add to its
        own.
    pos_label
        The event. By default it is 1, true or yes, or else the rarer label.
    ignore
        Columns not to learn from.
    types
        Kinds for some columns: "number", "category", "date", "time" or "text".
    sample_weight
        A column of sampling weights, for the fit, the calibration, the threshold and the metrics.
    groups
        A column whose rows stay on one side of every split.
    time
        A column of dates or numbers. Validation runs forward, and any test rows are the latest.
        The hour and calendar cycles of dates are learnt, and scoring then needs the column.
    entities
        Columns of things that recur, such as a card. Features are built from each one's earlier
        rows, and scoring then needs ``history``. They need ``time``.
    related
        Other tables, by name: {"logins": {"data": logins, "on": "customer", "time": "at"}}. "on" is
        a column of both tables, or a pair of ours and theirs, and may come from a table named
        earlier. With no "time", a table has one row for each key, and its columns are joined. With
        one, features are built from its strictly earlier rows. Scoring needs the tables kept.
    label_delay
        How long a label takes to be known: "7d", a timedelta, or a number in the unit of ``time``.
        Younger labels are not used, and every split keeps this gap. An entity's earlier labels
        become features only if it is given; 0 says that they are known at once.
    label_time
        In place of ``label_delay``: a column of when each label became known, empty where no event
        has been reported so far. Young rows are learnt from too, allowing for the events to come.
    blocked
        A column that is true where an earlier decision hid the outcome, as for a declined payment.
    logged
        A column of the probabilities that the model then in use gave. They stand in for the
        blocked rows' labels in the fit, and never in the figures.
    audited
        A column that is true where a row that would have been blocked was let through at random.
        Such rows stand for the blocked ones in the figures.
    exposure
        A column of each row's time at risk, such as the years insured. The target is then a count,
        or yes/no. The probability is that of at least one event in the row's exposure, and
        `Model.predict_table` also gives the ``rate`` of events for each unit of it.
    duration
        A column of the time to each row's event, or else to the end of its follow-up. The
        probability is then that of the event within ``horizon``. Scoring needs no duration.
    horizon
        The time within which an event counts, in the unit of ``duration``.
    competing
        The labels of other ends, which rule the event out. Every other label is censored.
    by
        A column for each of whose values the report gives the calibration, the flag rate and the
        error rates, and how they differ. It stays a feature unless it is in ``ignore`` too.
    learner
        "auto" blends several kinds of trees and an additive model; or "lightgbm", or "logistic".
        "additive" fits one readable shape for each column: see `Model.effects`.
    learner_params
        LightGBM's parameters, or ``{"C": ...}`` for the logistic learner.
    monotone
        For some numbers, 1 if the probability must never fall as that number grows, or -1 if it
        must never rise.
    sampling
        How a bag draws its non-events: "guided" by a pilot model, "uniform", or "none" to keep all.
    negatives_per_positive
        The non-events in a bag for each event. "auto" is 5, or more while a bag is small.
    n_bags
        The number of models averaged. "auto" keeps the model of each validation fold.
    calibration
        "auto", "sigmoid", "beta", "isotonic" or "none". The sampling correction always applies.
    threshold
        A number or a rule, such as "f1", "min_precision=0.8" or "cost_fp=5,cost_fn=100"; or a
        queue, such as "top=100,per=1d,one_per=card" for the 100 riskiest cards of each day.
        A dict gives each row the action of least expected cost, from each action's costs for a
        non-event and for an event: {"approve": [0, "15 + amount"], "block": [10, 0]}.
    test_size
        The share of rows that the report's figures are measured on; with 0 they are out of fold.
        "auto" is 0, or with ``time`` and 500 events or more, the latest fifth of the rows.
    refit
        False keeps the model that was tested. Otherwise it is fitted again, on every row.
    allow
        The codes of refusals to overrule, such as ``["leakage"]``. Each becomes a note.
    random_state
        The seed. The same data and seed give the same model, whatever ``n_jobs`` or ``client``.
    n_jobs
        Threads; by default, one for each core.
    client
        A Dask client whose workers can read ``data``.
    progress
        "auto" shows progress in a notebook. True shows it in a terminal too, and False nowhere.

    Returns
    -------
    Model

    Raises
    ------
    DataError
        If the result would be wrong. If only the floor of ``threshold`` cannot be promised, the
        error's ``model`` is the fitted model.

    Examples
    --------
    >>> import numpy as np, polars as pl, rarecast
    >>> amount, noise = np.random.default_rng(0).logistic(size=(2, 4000))
    >>> table = pl.DataFrame({"amount": amount, "fraud": amount + noise > 4})
    >>> model = rarecast.train(table, "fraud", learner="logistic", threshold="min_recall=0.8")
    >>> model.predict([{"amount": -2.0}, {"amount": 5.0}]).tolist()
    [False, True]
    """
    options = _checked(locals())
    return fit_model(*_training_table(data, options, related), n_jobs, client, progress, depth=3)


def compare(
    data: object,
    target: str,
    *,
    test: object = None,
    pos_label: object = None,
    ignore: str | Iterable[str] = (),
    types: Mapping[str, str] | None = None,
    sample_weight: str | None = None,
    groups: str | None = None,
    time: str | None = None,
    entities: str | Iterable[str] = (),
    related: Mapping[str, Mapping[str, Any]] | None = None,
    label_delay: str | float | timedelta | None = None,
    label_time: str | None = None,
    blocked: str | None = None,
    logged: str | None = None,
    audited: str | None = None,
    exposure: str | None = None,
    duration: str | None = None,
    horizon: float | None = None,
    competing: Label | Iterable[Label] = (),
    by: str | None = None,
    learner: str = "auto",
    learner_params: Mapping[str, Any] | None = None,
    monotone: Mapping[str, int] | None = None,
    sampling: str = "auto",
    negatives_per_positive: float | Literal["auto"] = "auto",
    n_bags: int | Literal["auto"] = "auto",
    calibration: str = "auto",
    threshold: ThresholdRule = "f1",
    test_size: float | Literal["auto"] = 0.2,
    allow: Allow = (),
    random_state: int | None = 0,
    n_jobs: int | None = None,
    client: Any = None,
    progress: bool | Literal["auto"] = "auto",
) -> Report:
    """Find out whether under-sampling helps on a table.

    One learner is fitted on "all rows"; "under-sampled" to 1:1; "under-bagged"; those bags
    "corrected"; and then "calibrated". They are tested on one split, beside the "default" model
    that `train` would return and a "constant". Each gets its own threshold under the rule.

    Parameters
    ----------
    test
        A table to test on, in place of a share of ``data``. The rest are as for `train`.

    Returns
    -------
    Report

    Examples
    --------
    >>> import numpy as np, polars as pl, rarecast
    >>> amount, noise = np.random.default_rng(0).logistic(size=(2, 4000))
    >>> table = pl.DataFrame({"amount": amount, "fraud": amount + noise > 4})
    >>> metrics = rarecast.compare(table, "fraud", learner="logistic").metrics
    >>> mean = dict(metrics.filter(metric="mean_probability").select("model", "estimate").rows())
    >>> mean["under-bagged"] > 3 * mean["corrected"]
    True
    """
    options = _checked(locals())
    if test is not None and test_size not in (0, _COMPARED_SHARE, "auto"):
        warn_of([option_ignored("test_size", "the rows of test (--test) are the test rows")])
    if test is not None or test_size == "auto":
        options = replace(options, test_size=_COMPARED_SHARE if test is None else 0)
    table, options = _training_table(data, options, related)
    test_table = None if test is None else _opened(test, options)
    runner = runner_for(client, n_jobs)
    with progress_display(progress) as show:
        evidence, read_findings = compare_workflow(table, test_table, options, runner, show)
    warn_of(dict.fromkeys([*read_findings, *findings_to_warn_of(evidence)]))
    return Report(evidence)


def backtest(
    data: object,
    target: str,
    *,
    time: str,
    every: str | float | timedelta,
    periods: int = 6,
    pos_label: object = None,
    ignore: str | Iterable[str] = (),
    types: Mapping[str, str] | None = None,
    sample_weight: str | None = None,
    groups: str | None = None,
    entities: str | Iterable[str] = (),
    related: Mapping[str, Mapping[str, Any]] | None = None,
    label_delay: str | float | timedelta | None = None,
    label_time: str | None = None,
    blocked: str | None = None,
    logged: str | None = None,
    audited: str | None = None,
    exposure: str | None = None,
    duration: str | None = None,
    horizon: float | None = None,
    competing: Label | Iterable[Label] = (),
    by: str | None = None,
    learner: str = "auto",
    learner_params: Mapping[str, Any] | None = None,
    monotone: Mapping[str, int] | None = None,
    sampling: str = "auto",
    negatives_per_positive: float | Literal["auto"] = "auto",
    n_bags: int | Literal["auto"] = "auto",
    calibration: str = "auto",
    threshold: ThresholdRule = "f1",
    test_size: float | Literal["auto"] = 0,
    refit: bool | Literal["auto"] = "auto",
    allow: Allow = (),
    random_state: int | None = 0,
    n_jobs: int | None = None,
    client: Any = None,
    progress: bool | Literal["auto"] = "auto",
) -> Report:
    """Find out what training again at the start of each period would have achieved.

    For each period, a model is trained on the rows and labels that were known before it, and
    scores that period. The report says whether the results hold up: whether each model did on its
    period what its own training had measured.

    Parameters
    ----------
    time
        A column of dates or numbers.
    every
        The length of a period: "1w", "1mo", a timedelta, or a number in the unit of ``time``.
        Periods follow the calendar, in UTC, and weeks start on Monday.
    periods
        How many to test: the latest whose labels are all older than ``label_delay``.
    test_size
        0 by default, since the period is the test. The rest are as for `train`.

    Returns
    -------
    Report
        Its ``metrics`` are of all the periods together, and its ``periods`` of each.
        `Report.scored_rows` gives every row of those periods with its probability and decision.

    Examples
    --------
    >>> import numpy as np, polars as pl, rarecast
    >>> amount, noise = np.random.default_rng(0).logistic(size=(2, 4000))
    >>> table = pl.DataFrame({"day": np.arange(4000) // 100, "amount": amount})
    >>> table = table.with_columns(fraud=amount + noise > 4)
    >>> report = rarecast.backtest(
    ...     table, "fraud", time="day", every=10, periods=2, learner="logistic",
    ...     threshold="top=5,per=1",
    ... )
    >>> report.periods.filter(metric="precision")["period"].to_list()
    [20.0, 30.0]
    """
    options, length = _checked(locals()), Duration.of("every", every)
    table, options = _training_table(data, options, related)
    runner = runner_for(client, n_jobs)
    with progress_display(progress) as show:
        evidence, replay = backtest_workflow(table, options, length, periods, runner, show)
    warn_of(findings_to_warn_of(evidence))
    return Report(evidence, replay)


def _checked(arguments: Mapping[str, Any]) -> TrainOptions:
    check_choice("learner", arguments["learner"], LEARNERS)  # only the classifier takes an object
    return TrainOptions.of(arguments)


def _opened(data: object, options: TrainOptions) -> Table:
    return open_table(data, ReadOptions(allow=options.allow))


def _training_table(
    data: object, options: TrainOptions, related: object
) -> tuple[Table, TrainOptions]:
    return with_store_roles(with_training_tables(_opened(data, options), related), options)


def fit_model(
    data: object,
    options: TrainOptions,
    n_jobs: int | None,
    client: Any = None,
    progress: bool | Literal["auto"] = False,
    depth: int = 2,
) -> Model:
    """Train, warn of the findings, and refuse a floor that cannot be promised."""
    runner = runner_for(client, n_jobs)
    with progress_display(progress) as show:
        table = _opened(data, options)
        artifact = with_store_seen(train_workflow(table, options, runner, show), table)
    warn_of(findings_to_warn_of(artifact.evidence), depth)
    model = Model(artifact)
    try:
        require_floor(model.report.findings, table.allow, _MODEL_IS_KEPT)
    except DataError as error:
        error.model = model
        raise
    return model


def findings_to_warn_of(evidence: Evidence | None) -> list[Finding]:
    """Return the findings of a training that are also raised as Python warnings."""
    return RAISED_BY_TRAINING.among(evidence.findings) if evidence else []
