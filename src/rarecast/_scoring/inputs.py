"""The rows that a finished model is given: opened as a table, and extended by their history."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from rarecast._core.errors import DataError, UsageError
from rarecast._core.finding import Finding
from rarecast._core.runner import Progress, Runner, silent
from rarecast._findings.models import option_ignored
from rarecast._findings.refusals import Allow, allowed_codes
from rarecast._history.related.joins import joined, joined_for_scoring, joins_of, lookup_in
from rarecast._history.related.relations import with_related, with_stored_related
from rarecast._history.scoring import extend_for_scoring
from rarecast._model.model import FrozenModel
from rarecast._tables.names import listed
from rarecast._tables.options import ReadOptions
from rarecast._tables.store.selection import StoreRows
from rarecast._tables.table import Table, open_table


def as_table(model: FrozenModel, data: object, options: ReadOptions) -> Table:
    """Open any kind of data. Rows that have no names take the model's, in order."""
    names = [column.name for column in model.given_columns]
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
    model: FrozenModel, data: object, history: object, related: object, allow: Allow
) -> tuple[Table, Table | None]:
    """Open the data, its related tables, and its history, which may be the data again, or empty."""
    options = ReadOptions(allow=allowed_codes(allow))
    table = with_related(as_table(model, data, options), related)
    if history is None or history is data:
        return table, None if history is None else table
    if model.history and isinstance(history, list | tuple) and not history:
        spec = model.history
        history = {
            column.name: []
            for column in (*model.given_columns, *spec.label_columns, *spec.of_earlier_rows)
        }
    earlier = as_table(model, history, options)
    return with_stored_related(table, earlier), earlier


def with_history(
    model: FrozenModel,
    table: Table,
    history: Table | None,
    runner: Runner,
    progress: Progress = silent,
    target: str | None = None,
) -> Table:
    """Return the table with the model's joins and history features, and the findings on them."""
    is_own_history = history is None or _is_same(table, history)
    if (spec := model.history) and spec.label_delay is not None:
        table, history = _as_served(table), history and _as_served(history)
    table = with_joins(model, table, runner)
    if spec is None:
        is_idle = history and not (history.store and model.joins)
        findings = [option_ignored("history", "the model has no entities")] if is_idle else []
    elif history is None and spec.features and not table.store:
        raise UsageError(
            "This model was trained with entities, so it needs their earlier rows to score new "
            "ones. Give them as history (--history), with their labels where those are known. If "
            "the data holds them all, give the same table again."
        )
    else:
        earlier = (
            None if is_own_history or history is None else joined_history(model, history, table)
        )
        table, findings = extend_for_scoring(
            spec, model.columns, model.classes, table, earlier, runner, progress, target
        )
    if findings:
        table = copy(table)
        table.findings = [*table.findings, *findings]
    return table


def _as_served(table: Table) -> Table:
    """Take a store's records that have no label as non-events, as the service's features do."""
    rows = StoreRows.of(table)
    return rows.with_silence_filled().table if rows else table


def with_joins(model: FrozenModel, table: Table, runner: Runner) -> Table:
    """Join the tables with no time that the model needs, and any other of training's that is given.

    Those may hold its labels or its groups. A table that has been joined is returned as it is.
    """
    done = {join.name for join in joins_of(table)}
    for join in (join for join in model.joins if join.name not in done):
        if needed := model.joined_columns.get(join.name):
            table = joined_for_scoring(table, lookup_in(table, join, needed), runner)
        elif join.name in table.related and table.has(join.on.name):
            table = joined(table, lookup_in(table, join, ()))
    return table


def joined_history(model: FrozenModel, history: Table, table: Table) -> Table:
    """Join the tables of the rows to score to their history, wherever it has the key."""
    done = {join.name for join in joins_of(history)}
    for join in model.joins:
        if join.name in table.related and join.name not in done and history.has(join.on.name):
            history = joined(history, lookup_in(table, join, ()))
    return history


def unknown_tables(models: Sequence[FrozenModel], table: Table) -> list[Finding]:
    """Report the related tables that no model was trained with."""
    known = {join.name for model in models for join in model.joins}
    known |= {
        related.name for model in models if model.history for related in model.history.related
    }
    unknown = [name for name in table.related if name not in {*known, *table.stored_related}]
    return (
        [option_ignored("related", f"training had no table {listed(unknown)}")] if unknown else []
    )


def _is_same(table: Table, other: Table) -> bool:
    """Say whether two tables are one. Two sheets of a workbook differ only in their options."""
    same_options = table.options == replace(other.options, allow=table.allow)
    return table is other or (bool(table.paths) and table.paths == other.paths and same_options)
