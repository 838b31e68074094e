"""Testing a way of training over the past, period by period."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any, Literal

from rarecast._api.report import Report
from rarecast._api.train import findings_to_warn_of, train_config
from rarecast._cluster import runner_for
from rarecast._core.errors import check_choice
from rarecast._core.finding import warn_of
from rarecast._core.refusals import Allow, allowed_codes
from rarecast._core.time.duration import Duration
from rarecast._dataset.config import DataConfig
from rarecast._learners.registry import LEARNERS
from rarecast._render.progress import terminal_progress
from rarecast._tables.options import ReadOptions
from rarecast._tables.table import open_table
from rarecast._workflows.backtest import backtest as backtest_workflow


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
    test_size: float | Literal["auto"] = 0,
    refit: bool | Literal["auto"] = "auto",
    allow: Allow = (),
    random_state: int | None = 0,
    n_jobs: int | None = None,
    client: Any = None,
    progress: bool = False,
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
    check_choice("learner", learner, LEARNERS)
    length = Duration.of("every", every)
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
    table = open_table(data, ReadOptions(allow=allowed_codes(allow)))
    runner = runner_for(client, n_jobs)
    with terminal_progress(progress) as show:
        evidence = backtest_workflow(table, data_config, config, length, periods, runner, show)
    warn_of(findings_to_warn_of(evidence))
    return Report(evidence)
