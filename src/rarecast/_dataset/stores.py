"""Training on a store: the options that it supplies by itself."""

from dataclasses import replace
from typing import Any

from rarecast._core.errors import UsageError
from rarecast._core.text import text_key
from rarecast._core.time.duration import Duration
from rarecast._options import TrainOptions
from rarecast._roles.stores import refuse_times_at_risk, store_labels
from rarecast._store.format import RECORDS
from rarecast._tables.names import quoted
from rarecast._tables.store.selection import StoreRows
from rarecast._tables.table import Table


def with_store_roles(table: Table, options: TrainOptions) -> tuple[Table, TrainOptions]:
    """Fill in the event, the time and the roles of the labels, if the table is a store."""
    rows = StoreRows.of(table)
    if rows is None or table.find(options.target) != table.find(rows.columns.layout.target):
        return table, options
    refuse_times_at_risk(table.name, options.exposure, options.duration)
    layout, asked = rows.columns.layout, options.label_delay
    own_time = layout.time and table.find(layout.time.name)
    time = table.find(options.time) if options.time else own_time
    taken = store_labels(
        rows, has_time=bool(time) and time == own_time, delay=asked.value if asked else None
    )
    columns = taken.columns
    roles = {"blocked": columns.blocked, "logged": columns.logged, "audited": columns.audited}
    supplied: dict[str, Any] = {role: column.name for role, column in roles.items() if column}
    supplied["pos_label"] = rows.columns.event(options.pos_label)
    if columns.time:
        supplied |= {"time": time, "label_time": columns.time.name}
    elif taken.delay is not None and options.label_time is None:
        supplied |= {"time": time, "label_delay": Duration(taken.delay)}
    if layout.weight and table.find(layout.weight) not in options.ignored_in(table):
        supplied["sample_weight"] = layout.weight
    _check_blocked(rows, options.blocked)
    unset = {name: value for name, value in supplied.items() if getattr(options, name) is None}
    options = replace(options, **unset)
    return taken.rows.table, replace(options, ignore=[*options.ignore, *_never_sent(rows, options)])


def _never_sent(rows: StoreRows, options: TrainOptions) -> list[str]:
    """Return the columns with no role that only files had. Callers could not give them either."""
    named = [options.target, options.time, options.groups, options.sample_weight, *options.ignore]
    named += [*options.keys, *options.monotone, *(r.on for r in options.related.values())]
    kept, served = set(map(text_key, filter(None, named))), rows.served
    names = (n for n in rows.columns.layout.columns.get(RECORDS, ()) if text_key(n) not in kept)
    return [n for n in names if served.any() and not rows.cells(n).filter(served).count()]


def _check_blocked(rows: StoreRows, blocked: str | None) -> None:
    """Refuse another column, under which the store's blocked records would be non-events."""
    name = blocked and rows.table.find(blocked)
    if name and rows.columns.added.get(name) != "blocked" and rows.flags("blocked").any():
        raise UsageError(
            f"blocked names {quoted(name)}, but the store {rows.table.name} has its own mark of "
            "the records that were blocked. Leave out blocked (--blocked)."
        )
