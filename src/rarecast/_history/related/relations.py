"""The argument ``related``: how each table is tied to the rows, and the tables themselves."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from rarecast._core.errors import DataError, UsageError, did_you_mean
from rarecast._tables.names import column_name, quoted
from rarecast._tables.options import ReadOptions
from rarecast._tables.table import Table, open_table

_FIELDS = ("data", "on", "time")
_EXAMPLE = '{"logins": {"data": logins, "on": "customer", "time": "at"}}'


class Relation(NamedTuple):
    """The names of the columns that tie a related table to the rows."""

    on: str  # the key in the rows, or in a table that is named earlier
    key: str  # the key in the related table
    time: str | None

    def as_given(self) -> dict[str, Any]:
        """Return the entry of ``related``, without its data."""
        on = self.on if self.on == self.key else [self.on, self.key]
        return {"on": on} | ({"time": self.time} if self.time else {})


def relations(keyword: str, given: object) -> dict[str, Relation]:
    """Check the ``related`` of a training."""
    return {name: _relation(name, entry) for name, entry in _by_name(given).items()}


def _by_name(given: object) -> Mapping[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(n, str) and n.strip() for n in given):
        raise UsageError(f"related takes a dict of tables by name, such as {_EXAMPLE}.")
    return given


def _relation(name: str, entry: object) -> Relation:
    place = f"related {quoted(name)}"
    if not isinstance(entry, Mapping) or entry.get("on") is None:
        raise _incomplete(name)
    for field in entry.keys() - _FIELDS:
        hint = did_you_mean(str(field), _FIELDS) or ' Give "data", "on" and any "time".'
        raise UsageError(f"{place} has {quoted(field)}.{hint}")
    on = entry["on"]
    pair = on if isinstance(on, Sequence) and not isinstance(on, str) else [on, on]
    if len(pair) != 2:
        raise UsageError(
            f'{place}: "on" is one column of both tables, or a pair of ours and theirs. If the key '
            "has several columns, combine them into one."
        )
    ours, theirs = (str(column_name(f'{place}: "on"', key, required=True)) for key in pair)
    return Relation(ours, theirs, column_name(f'{place}: "time"', entry.get("time")))


def _incomplete(name: str) -> UsageError:
    return UsageError(
        f'related {quoted(name)} needs "data", and its key as "on" (--related {name}=DATA '
        f"--related-on {name}=COL), as in {_EXAMPLE}."
    )


def with_training_tables(table: Table, given: object) -> Table:
    """Open the related tables of a training. One that the table has already needs no "data"."""
    entries = {}
    for name, entry in _by_name(given).items():
        _relation(name, entry)
        if entry.get("data") is not None:
            entries[name] = entry
        elif name not in table.related:
            raise _incomplete(name)
    return with_related(table, entries)


def with_stored_related(table: Table, other: Table | None) -> Table:
    """Give a table the related tables that it lacks, and that another table's store has."""
    stored = other.stored_related if other else {}
    return table.with_related({**stored, **table.related}) if stored else table


def with_related(table: Table, given: object) -> Table:
    """Open the related tables, and give them to the table. An entry may be that of a training."""
    opened = {}
    for name, entry in _by_name(given).items():
        if name in table.related and name not in table.stored_related:
            continue
        data = entry["data"] if isinstance(entry, Mapping) and {"data", "on"} <= {*entry} else entry
        with naming_the_table(name):
            is_empty = isinstance(data, list | tuple) and not data
            opened[name] = None if is_empty else open_table(data, ReadOptions(allow=table.allow))
    return table.with_related({**table.related, **opened}) if opened else table


def related_table(table: Table, name: str, columns: Sequence[str]) -> Table:
    """Return a related table that must have been given. An empty list gets these columns."""
    if name not in table.related:
        raise UsageError(
            f"This model needs the related table {quoted(name)}."
            f"{did_you_mean(name, table.related)} Give it as related={{{quoted(name)}: DATA}} "
            f"(--related {name}=DATA)."
        )
    return (table.related[name] or open_table({c: [] for c in columns})).allowing(table.allow)


@contextmanager
def naming_the_table(name: str) -> Iterator[None]:
    """Say which related table an error is about, as a frame has no name of its own."""
    try:
        yield
    except DataError as error:
        raise DataError(f"In the related table {quoted(name)}: {error}", code=error.code) from None
