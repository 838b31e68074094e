"""Training a model, and comparing sampling strategies."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any, Literal

import numpy as np

from rarecast._api.model import Model
from rarecast._api.recipe import recipe_of
from rarecast._api.report import Report
from rarecast._cluster import runner_for
from rarecast._core.errors import DataError, check_choice
from rarecast._core.finding import Finding, option_ignored, warn_of
from rarecast._core.refusals import Allow, allowed_codes
from rarecast._dataset.config import DataConfig
from rarecast._evaluation.results import Evidence
from rarecast._learners.registry import LEARNERS, learners_for
from rarecast._render.progress import terminal_progress
from rarecast._tables.options import ReadOptions
from rarecast._tables.table import open_table
from rarecast._thresholds.choose import require_floor
from rarecast._thresholds.rules import parse_rule
from rarecast._training.config import TrainConfig
from rarecast._workflows.compare import compare as compare_workflow
from rarecast._workflows.train import train as train_workflow

# The findings that are also raised as Python warnings, as a program may never read the report.
_RAISED_AS_WARNINGS = (
    "option-ignored",
    "periods-skipped",
    "unlabelled-rows",
)

_MODEL_IS_KEPT = (
    " The fitted model is kept, and retune gives it another rule without training again: in "
    "Python, error.model.retune(threshold=...)."
)


def train(
    data: object,
    target: str,
    *,
    pos_label: object = None,
    ignore: str | Iterable[str] = (),
    types: Mapping[str, str] | None = None,
    sample_weight: str | None = None,
    groups: str | None = None,
    time: str | None = None,
    entities: str | Iterable[str] = (),
    label_delay: str | float | timedelta | None = None,
    by: str | None = None,
    learner: str = "auto",
    learner_params: Mapping[str, Any] | None = None,
    monotone: Mapping[str, int] | None = None,
    sampling: str = "auto",
    negatives_per_positive: float | Literal["auto"] = "auto",
    n_bags: int | Literal["auto"] = "auto",
    calibration: str = "auto",
    threshold: str | float = "f1",
    test_size: float | Literal["auto"] = "auto",
    refit: bool | Literal["auto"] = "auto",
    allow: Allow = (),
    random_state: int | None = 0,
    n_jobs: int | None = None,
    client: Any = None,
    progress: bool = False,
) -> Model:
    """Train a model with true probabilities and a threshold, and measure it on unseen rows.

    Parameters
    ----------
    data
        A file, a folder or list of files, a `scan_table`, or a Polars, pandas or Arrow frame.
        Of a file, only the sampled rows are held in memory.
    target
        The column with the two labels. Rows with no label are left out, and counted.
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
    label_delay
        How long a label takes to be known: "7d", a timedelta, or a number in the unit of ``time``.
        Younger labels are not used, and every split keeps this gap. An entity's earlier labels
        become features only if it is given; 0 says that they are known at once.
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
        Whether to draw progress bars.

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
    given = dict(locals())
    check_choice("learner", learner, LEARNERS)
    data_config = DataConfig.of(
        target,
        pos_label,
        ignore,
        types,
        sample_weight,
        groups,
        time,
        test_size,
        random_state,
        entities,
        label_delay,
        refit,
        by,
        monotone=monotone,
    )
    config = train_config(
        learner, learner_params, sampling, negatives_per_positive, n_bags, calibration, threshold
    )
    return fit_model(data, data_config, config, given, allow, n_jobs, client, progress)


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
    label_delay: str | float | timedelta | None = None,
    by: str | None = None,
    learner: str = "auto",
    learner_params: Mapping[str, Any] | None = None,
    monotone: Mapping[str, int] | None = None,
    sampling: str = "auto",
    negatives_per_positive: float | Literal["auto"] = "auto",
    n_bags: int | Literal["auto"] = "auto",
    calibration: str = "auto",
    threshold: str | float = "f1",
    test_size: float | Literal["auto"] = 0.2,
    allow: Allow = (),
    random_state: int | None = 0,
    n_jobs: int | None = None,
    client: Any = None,
    progress: bool = False,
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
    check_choice("learner", learner, LEARNERS)
    share = 0 if test is not None else 0.2 if test_size == "auto" else test_size
    if test is not None and test_size not in (0, 0.2, "auto"):
        warn_of([option_ignored("test_size", "the rows of test (--test) are the test rows")])
    data_config = DataConfig.of(
        target,
        pos_label,
        ignore,
        types,
        sample_weight,
        groups,
        time,
        share,
        random_state,
        entities,
        label_delay,
        by=by,
        monotone=monotone,
    )
    config = train_config(
        learner, learner_params, sampling, negatives_per_positive, n_bags, calibration, threshold
    )
    options = ReadOptions(allow=allowed_codes(allow))
    table = open_table(data, options)
    test_table = None if test is None else open_table(test, options)
    runner = runner_for(client, n_jobs)
    with terminal_progress(progress) as show:
        evidence, read_findings = compare_workflow(
            table, test_table, data_config, config, runner, show
        )
    warn_of(dict.fromkeys([*read_findings, *findings_to_warn_of(evidence)]))
    return Report(evidence)


def train_config(
    learner: object,
    learner_params: Mapping[str, Any] | None,
    sampling: str,
    negatives_per_positive: float | Literal["auto"],
    n_bags: int | Literal["auto"],
    calibration: str,
    threshold: str | float,
) -> TrainConfig:
    """Check the arguments that say how to make a model."""
    # A float32 would round differently from the value that the recipe records.
    if isinstance(negatives_per_positive, np.floating):
        negatives_per_positive = float(negatives_per_positive)
    return TrainConfig(
        learners_for(learner, learner_params),
        parse_rule(threshold),
        sampling,
        None if negatives_per_positive == "auto" else negatives_per_positive,
        None if n_bags == "auto" else n_bags,
        calibration,
        follows_level=calibration != "none",
    )


def fit_model(
    data: object,
    data_config: DataConfig,
    config: TrainConfig,
    given: Mapping[str, Any],
    allow: Allow,
    n_jobs: int | None,
    client: Any = None,
    progress: bool = False,
) -> Model:
    """Train with arguments that have been checked. The recipe takes some as they were ``given``."""
    runner = runner_for(client, n_jobs)
    with terminal_progress(progress) as show:
        table = open_table(data, ReadOptions(allow=allowed_codes(allow)))
        recipe = recipe_of(given, data_config, table)
        artifact = train_workflow(table, data_config, config, runner, show, recipe)
    warn_of(findings_to_warn_of(artifact.evidence), depth=2)
    model = Model(artifact)
    try:
        require_floor(model.report.findings, table.allow, _MODEL_IS_KEPT)
    except DataError as error:
        error.model = model
        raise
    return model


def findings_to_warn_of(evidence: Evidence | None) -> list[Finding]:
    """Return the findings of a training that are also raised as Python warnings."""
    return [f for f in evidence.findings if f.code in _RAISED_AS_WARNINGS] if evidence else []
