"""Judging on a store: the records that are fair to a model, and the roles of their labels."""

from collections.abc import Sequence
from copy import copy

from msgspec import structs

from rarecast._assessment.roles import maturity_of
from rarecast._core.arrays import Bools
from rarecast._core.column import Column, Roles
from rarecast._core.errors import DataError
from rarecast._core.runner import Runner
from rarecast._core.text import plural
from rarecast._core.time.delays import DelayCurve
from rarecast._core.time.duration import DAY
from rarecast._findings.labels import STORE_ROWS_LEFT_OUT
from rarecast._model.artifact import Artifact
from rarecast._roles.stores import has_label_times, refuse_times_at_risk, store_labels
from rarecast._rows.observation import observe
from rarecast._tables.store.selection import StoreRows
from rarecast._tables.table import Table


def unseen_records(
    artifacts: Sequence[Artifact],
    table: Table,
    history: Table | None,
    target: str | None,
    runner: Runner,
) -> tuple[Table, Table | None]:
    """Return a store's records that none of the models has seen, and their history.

    Any other table is returned as it is.
    """
    if (rows := StoreRows.of(table)) is None:
        return table, history
    last_seen = max(a.record.provenance.stores.get(rows.columns.identity, 0) for a in artifacts)
    kept = rows.served & (rows.numbers > last_seen)
    if not kept.any():
        raise DataError(
            f"The store {table.name} has no record that the service got after the model was "
            "trained or tuned. Wait for some. The model's own report has figures for earlier rows."
        )
    if history is None and any(artifact.model.history for artifact in artifacts):
        history = table
    trained = [artifact.roles for artifact in artifacts if artifact.roles]
    cause = "they came from a file, or a model was trained or tuned on them"
    return records_to_judge(rows, kept, cause, trained, target, runner), history


def records_to_judge(
    rows: StoreRows,
    kept: Bools,
    cause: str,
    trained: Sequence[Roles],
    target: str | None,
    runner: Runner,
) -> Table:
    """Return the kept records as a table that has `roles`, unless the target is not the store's."""
    layout, whole, some = rows.columns.layout, rows.table, rows.only(kept)
    target = target or next((roles.target.name for roles in trained), layout.target)
    roles = None
    if whole.has(target) and whole.find(target) == whole.find(layout.target):
        for of_model in trained:
            refuse_times_at_risk(whole.name, of_model.exposure, of_model.follow_up)
        delay = next((r.label_delay for r in trained if r.label_delay is not None), None)
        delays = next((r.delays for r in trained if r.delays), None)
        time = layout.time and structs.replace(layout.time, name=whole.find(layout.time.name))
        some, columns, delay = store_labels(
            some, has_time=bool(time), delay=delay, knows_delays=bool(delays)
        )
        labels = structs.replace(columns, lag=_lag(rows, time))
        roles = Roles(whole.category(target), time=time, label_delay=delay, labels=labels)
        if labels.time:
            roles = structs.replace(roles, delays=delays or _delays(rows, roles, runner))
    table = copy(some.table)
    table.roles = roles
    if left_out := int((~kept).sum()):
        note = STORE_ROWS_LEFT_OUT(rows=plural(left_out, "row"), total=len(kept), cause=cause)
        table.findings = [*table.findings, note]
    return table


def with_store_seen(artifact: Artifact, table: Table | None) -> Artifact:
    """Record how far a model has read a store, so that it is not judged on those rows."""
    if table is None or (store := table.store) is None:
        return artifact
    provenance = artifact.record.provenance
    stores = provenance.stores | {store.identity: store.last_number}
    record = structs.replace(artifact.record, provenance=structs.replace(provenance, stores=stores))
    return structs.replace(artifact, record=record)


def _lag(rows: StoreRows, time: Column | None) -> float:
    """Count a label that has only a date from the end of that day, if the records have hours."""
    if time is None or time.kind != "date":
        return 0.0
    return DAY - 1 if rows.cells(time.name).dt.time().to_physical().max() else 0.0


def _delays(rows: StoreRows, roles: Roles, runner: Runner) -> DelayCurve | None:
    """Estimate the delays from every row that shows them, as the latest alone hide long ones."""
    table = (rows if has_label_times(rows) else rows.only(rows.served)).table
    maturity = maturity_of(roles, roles.time, table, None, runner)
    return observe(table, roles, rows.columns.layout.classes, maturity, runner).delays
