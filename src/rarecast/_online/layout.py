"""Fitting a store's layout to the models that use it, and to the keys that records have."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec import structs

from rarecast._core.column import STRING_KINDS, Column, LabelColumns
from rarecast._core.errors import DataError
from rarecast._core.text import text_key
from rarecast._model.artifact import Artifact
from rarecast._model.model import FrozenModel
from rarecast._store.format import RECORDS, Layout
from rarecast._tables.names import listed, quoted

MAX_STORED_COLUMNS, MAX_NAME_LENGTH = 2000, 200  # further keys, and longer ones, are not stored
_ANOTHER_STORE = "Give this model a store of its own (--store)."


class TableColumns(NamedTuple):
    """The columns that a model reads in one of a store's tables."""

    read: Sequence[Column]
    key: Column | None = None  # of a related table
    time: Column | None = None


def tables_of(artifact: Artifact) -> dict[str, TableColumns]:
    """Describe the records, and every related table of a model's training."""
    model, spec = artifact.model, artifact.model.history
    time = spec.time if spec else artifact.time
    time = time if time and time.kind in ("date", "number") else None
    weight = artifact.roles.weight if artifact.roles else None
    costs = [Column(name, "number") for name in model.decision.parsed.cost_columns]
    others = [*filter(None, (time, weight)), *(spec.of_earlier_rows if spec else ())]
    tables = {RECORDS: TableColumns([*model.given_columns, *others, *costs], None, time)}
    for join in model.joins:
        tables[join.name] = TableColumns(join.their_columns, join.their_columns[0])
    for related in spec.related if spec else ():
        read = [related.key, related.time, *related.columns]
        tables[related.name] = TableColumns(read, related.key, related.time)
    return tables


def fitted_layout(
    layout: Layout | None, artifacts: Sequence[Artifact], id_name: str | None, store: str
) -> Layout:
    """Return a store's layout for the model in use, which comes first, and any challenger."""
    first = artifacts[0]
    target = first.roles.target.name if first.roles else layout.target if layout else "label"
    layout = layout or Layout(target, first.model.classes)
    if layout.id is not None and text_key(id_name) != text_key(layout.id):
        raise DataError(
            f"The store {store} knows its records by {quoted(layout.id)}. Give that as --id."
        )
    delay = first.roles.label_delay if first.roles else None
    weight = layout.weight or (
        first.roles.weight.name if first.roles and first.roles.weight else None
    )
    layout = structs.replace(layout, id=layout.id or id_name, label_delay=delay, weight=weight)
    for artifact in artifacts:
        _check_same_outcome(layout, artifact, store)
        layout = _with_roles(layout, artifact, store)
    return layout


def _check_same_outcome(layout: Layout, artifact: Artifact, store: str) -> None:
    target = artifact.roles.target.name if artifact.roles else layout.target
    theirs, ours = artifact.model.classes, layout.classes
    meanings = ours.is_event(theirs.negative), ours.is_event(theirs.positive)
    if text_key(target) != text_key(layout.target) or meanings != (False, True):
        raise DataError(
            f"The store {store} has labels for {quoted(layout.target)} = {quoted(ours.positive)}, "
            f"and the model predicts {quoted(target)} = {quoted(theirs.positive)}. {_ANOTHER_STORE}"
        )


def _with_roles(layout: Layout, artifact: Artifact, store: str) -> Layout:
    time = tables_of(artifact)[RECORDS].time
    if (
        layout.time
        and time
        and (text_key(time.name), time.kind) != (text_key(layout.time.name), layout.time.kind)
    ):
        raise DataError(
            f"The store {store} has its times in {quoted(layout.time.name)}, as "
            f"{layout.time.kind}s, and the model in {quoted(time.name)}, as {time.kind}s. "
            f"{_ANOTHER_STORE}"
        )
    labels = artifact.roles.labels if artifact.roles else LabelColumns()
    roles = {"label_time": labels.time, "blocked": labels.blocked, "logged": labels.logged}
    named = {c.name: role for role, c in (roles | {"audited": labels.audited}).items() if c}
    stored = set(map(text_key, layout.columns.get(RECORDS, ())))
    if taken := [name for name in named if text_key(name) in stored]:
        raise DataError(
            f"The store {store} has {listed(taken)} among its records' own columns, and the model "
            f"reads labels from there. Train it on the store with --like. Or: {_ANOTHER_STORE}"
        )
    time = layout.time or time
    clock = labels.time or (time and structs.replace(time, name="label_time", missing=None))
    roles_now, clock_now = layout.roles | named, layout.label_time or clock
    return structs.replace(layout, time=time, label_time=clock_now, roles=roles_now)


def remembered_columns(model: FrozenModel) -> dict[str, list[Column]]:
    """Return, by table, the columns that a model reads of the store's rows."""
    spec, joined = model.history, {name for join in model.joins for name in join.names}
    tables = {
        join.name: [
            join.their_columns[0],
            *(c for c, n in zip(join.columns, join.names, strict=True) if n in needed),
        ]
        for join in model.joins
        if (needed := model.joined_columns.get(join.name))
    }
    tables |= {t.name: [t.key, t.time, *t.columns] for t in (spec.kept_tables if spec else ())}
    keys = [join.on for join in model.joins if join.name in model.joined_columns]
    own = [spec.time, *spec.sources, *keys] if spec and spec.features else []
    return tables | {RECORDS: [column for column in own if column.name not in joined]}


def names_for(layout: Layout, source: str, keys: Sequence[str]) -> dict[str, str | None]:
    """Return the stored column for each of a record's keys; None where it has none yet.

    Keys that differ only in case or padding are one column, unless the record has both.
    """
    columns = layout.columns.get(source, {})
    unused = {text_key(name): name for name in reversed(columns) if name not in keys}
    return {key: key if key in columns else unused.pop(text_key(key), None) for key in keys}


def with_columns(
    layout: Layout, source: str, keys: Iterable[str], read: Sequence[Column]
) -> Layout:
    """Add a column for each new key. A number, date or time that is ``read`` gets one spelling."""
    columns = dict(layout.columns.get(source, {}))
    known: Mapping[str, Column] = {text_key(column.name): column for column in reversed(read)}
    known = {**known, **{column.name: column for column in reversed(read)}}
    for key, name in names_for(layout, source, list(dict.fromkeys(keys))).items():
        column = known.get(key) or known.get(text_key(key))
        has_room = len(columns) < MAX_STORED_COLUMNS and 0 < len(key) <= MAX_NAME_LENGTH
        if name is None and (column or has_room):
            is_spelt = column is not None and column.kind not in STRING_KINDS
            columns[key] = structs.replace(column, name=key) if column and is_spelt else None
    return structs.replace(layout, columns=layout.columns | {source: columns})


def role_of(layout: Layout, key: str) -> str | None:
    """Return "target", or the role that a record's key has with regard to labels, if any."""
    roles = {text_key(name): role for name, role in layout.roles.items()}
    return (roles | {text_key(layout.target): "target"}).get(text_key(key))
