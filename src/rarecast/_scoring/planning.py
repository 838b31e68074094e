"""Matching a model and a caller's options to the columns of one table."""

from collections.abc import Iterable
from numbers import Integral

from msgspec import structs

from rarecast._core.columns import Column
from rarecast._core.errors import DataError, UsageError
from rarecast._core.forks import require_polars_threads
from rarecast._scoring.ensemble import Ensemble
from rarecast._scoring.job import Job
from rarecast._scoring.pipeline import Pipeline
from rarecast._scoring.reasons import reason_names
from rarecast._tables.table import Table
from rarecast._thresholds.rules import parse_rule


def probability_job(pipeline: Pipeline, table: Table) -> Job:
    """Plan for probabilities alone."""
    columns = pipeline.model.schema.columns
    found = tuple(structs.replace(column, name=_name(table, column.name)) for column in columns)
    return Job(pipeline, found)


def decision_job(pipeline: Pipeline, table: Table) -> Job:
    """Plan for decisions, which may need costs from the table."""
    columns, costs = list(probability_job(pipeline, table).columns), list[int | None]()
    for cost in parse_rule(pipeline.model.decision.rule).costs or ():
        if not isinstance(cost, str):
            costs.append(None)
            continue
        name, read = table.find(cost), [table.find(column.name) for column in columns]
        if name not in read:
            columns.append(Column(name, "number"))
        costs.append([*read, name].index(name))
    return Job(pipeline, tuple(columns), tuple(costs), decides=True)


def table_job(
    pipeline: Pipeline, table: Table, keep: str | Iterable[str] | None, reasons: int
) -> Job:
    """Plan for the whole output: kept columns, scores, decisions, reasons and the drift check."""
    count = min(checked_count("reasons", reasons), len(pipeline.model.schema.inputs))
    if count and not isinstance(pipeline.model.ensemble, Ensemble):
        raise UsageError(
            "Reasons come from the model's own trees and terms, and this model holds another "
            'library\'s learner. Use learner="auto", or leave reasons at 0.'
        )
    if count:
        require_polars_threads("Giving reasons", unless_single=True)
    names = [keep] if isinstance(keep, str) else () if keep is None else keep
    kept = tuple(dict.fromkeys(map(table.find, names)))
    for name in {"probability", "prediction", *reason_names(count)}.intersection(kept):
        raise UsageError(f'keep names "{name}", a name that the output uses. Rename that column.')
    job = decision_job(pipeline, table)
    return Job(pipeline, job.columns, job.costs, kept, count, decides=True, watches_drift=True)


def checked_count(argument: str, value: object) -> int:
    """Refuse what is not a whole number from 0 up."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 0:
        raise UsageError(f"{argument} is {value!r}. Give a whole number, 0 or more.")
    return int(value)


def _name(table: Table, name: str) -> str:
    """Return the name to ask the table for. LightGBM rewrites spaces, and a table does not."""
    try:
        table.find(name)
    except DataError:
        spaced = [column for column in table.columns if column.replace(" ", "_") == name]
        if len(spaced) != 1:
            raise
        return spaced[0]
    return name
