"""The rows that a finished model is given: opened as a table, and extended by their history."""

from copy import copy
from dataclasses import replace

import numpy as np

from rarecast._core.errors import DataError, UsageError
from rarecast._core.runner import Progress, Runner, silent
from rarecast._findings.models import option_ignored
from rarecast._findings.refusals import Allow, allowed_codes
from rarecast._history.scoring import extend_for_scoring
from rarecast._model.model import FrozenModel
from rarecast._tables.options import ReadOptions
from rarecast._tables.table import Table, open_table


def as_table(model: FrozenModel, data: object, options: ReadOptions) -> Table:
    """Open any kind of data. Rows that have no names take the model's, in order."""
    names = [column.name for column in model.columns]
    if isinstance(data, list | tuple) and not data:
        return open_table({name: [] for name in names}, options)
    if isinstance(data, list | tuple) and isinstance(data[0], list | tuple | np.ndarray):
        data = np.array(data, dtype=object)
    if isinstance(data, np.ndarray) and data.dtype.names is None:
        if data.ndim != 2 or data.shape[1] != len(names):
            raise DataError(
                f"The array has shape {data.shape}, and the model reads {len(names)} columns. "
                "Give a row for each case, with its values in the order of model.features."
            )
        columns = model.rounded(np.asarray(data) if isinstance(data, np.matrix) else data).T
        return open_table(dict(zip(names, columns, strict=True)), options)
    return open_table(data, options)


def as_tables(
    model: FrozenModel, data: object, history: object, allow: Allow
) -> tuple[Table, Table | None]:
    """Open the data and its history, which may be the same object, or empty."""
    options = ReadOptions(allow=allowed_codes(allow))
    table = as_table(model, data, options)
    if history is None or history is data:
        return table, None if history is None else table
    if model.history and isinstance(history, list | tuple) and not history:
        history = {column.name: [] for column in (*model.columns, *model.history.label_columns)}
    return table, as_table(model, history, options)


def with_history(
    model: FrozenModel,
    table: Table,
    history: Table | None,
    runner: Runner,
    progress: Progress = silent,
    target: str | None = None,
) -> Table:
    """Return the table with the model's history features, and the findings on its history."""
    if model.history is None:
        findings = [option_ignored("history", "the model has no entities")] if history else []
    elif history is None and model.history.features:
        raise UsageError(
            "This model was trained with entities, so it needs their earlier rows to score new "
            "ones. Give them as history (--history), with their labels where those are known. If "
            "the data holds them all, give the same table again."
        )
    else:
        table, findings = extend_for_scoring(
            model.history,
            model.columns,
            model.classes,
            table,
            None if history is None or _is_same(table, history) else history,
            runner,
            progress,
            target,
        )
    if findings:
        table = copy(table)
        table.findings = [*table.findings, *findings]
    return table


def _is_same(table: Table, other: Table) -> bool:
    """Say whether two tables are one. Two sheets of a workbook differ only in their options."""
    same_options = table.options == replace(other.options, allow=table.allow)
    return table is other or (bool(table.paths) and table.paths == other.paths and same_options)
