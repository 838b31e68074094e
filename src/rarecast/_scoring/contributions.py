"""The table of contributions: how much each column adds to each row's log-odds."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._core.arrays import Floats
from rarecast._core.runner import Threads
from rarecast._drift.faults import rows_with
from rarecast._drift.input_issues import InputIssues
from rarecast._model.model import FrozenModel
from rarecast._scoring.job import Job, RowRange
from rarecast._tables.table import Part


def contribution_table(
    job: Job, parts: Sequence[Part], threads: Threads
) -> tuple[pl.DataFrame, InputIssues]:
    """Return a column for each of the model's, and then the baseline."""
    results = threads.map(partial(_of_range, job), job.ranges(parts, threads))
    baselines, blocks, issues = zip(*results, strict=True)
    values = np.concatenate([block.T for block in blocks], axis=1).T
    return contribution_frame(job.model, baselines[0], values), sum(issues, InputIssues())


def contribution_frame(model: FrozenModel, baseline: float, values: Floats) -> pl.DataFrame:
    """Lay out what `FrozenModel.contributions` returns. A row of NaN has no score."""
    columns = dict(zip(model.column_names, values.T, strict=True))
    name = "baseline"
    while name in columns:
        name += "_"
    columns[name] = np.where(np.isnan(values[:, 0]), np.nan, baseline)
    return pl.DataFrame([pl.Series(*column, nan_to_null=True) for column in columns.items()])


def _of_range(job: Job, span: RowRange) -> tuple[float, Floats, InputIssues]:
    _, inputs, issues, faults = job.encode(span)
    baseline, values = job.model.contributions(inputs)
    if (unscored := rows_with(faults)) is not None:
        values[unscored] = np.nan
        issues = structs.replace(issues, undecided=int(unscored.sum()))
    return baseline, values, issues
