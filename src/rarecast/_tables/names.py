"""Column names: made unique, and found whatever their padding and letter case."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import polars as pl

from rarecast._core.errors import DataError, UsageError, did_you_mean
from rarecast._core.text import text_key
from rarecast._tables.limits import check_width

_NAMES_SHOWN, _MAX_HINTS = 12, 5
_PATTERN = re.compile(r"\^.*\$|\*", re.DOTALL)


class ColumnNames:
    """The column names of one table. A column with none is ``column_N``, counting from 1."""

    def __init__(self, table: str, header: Iterable[object]) -> None:
        given = [
            _escape_pattern(str(name)) or f"column_{position}"
            for position, name in enumerate(header, 1)
        ]
        check_width(table, len(given))
        self._table = table
        # Every duplicate is renamed, so that asking for the shared name is an error, not a guess.
        self._repeats: dict[str, list[str]] = {n: [] for n, k in Counter(given).items() if k > 1}
        taken = set(given)
        for position, name in enumerate(given):
            if name in self._repeats:
                copy = f"{name}_{len(self._repeats[name]) + 1}"
                while copy in taken:
                    copy += "_"
                taken.add(copy)
                self._repeats[name].append(copy)
                given[position] = copy
        self.columns = tuple(given)
        self.positions = {name: position for position, name in enumerate(given)}

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        by_key = defaultdict(list)
        for name in self.columns:
            by_key[text_key(name)].append(name)
        for name, copies in self._repeats.items():
            by_key[text_key(name)].extend(copies)
        return dict(by_key)

    def has(self, name: str) -> bool:
        """Say whether `find` finds a column, which it does not if several share the name."""
        return name in self.positions or len(self._by_key.get(text_key(name), ())) == 1

    def find(self, name: object, needed: Iterable[str] = ()) -> str:
        """Return the table's own spelling of a name.

        If it is absent, no column that is ``needed`` under its own name is offered in its place.
        """
        if str(name) in self.positions:
            return str(name)
        matches = self._by_key.get(text_key(name), [])
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise DataError(
                f'{self._table} has more than one column named "{name}": {listed(matches)}. '
                "Rename or remove the duplicates, or ask for one of these."
            )
        known = f" Its columns are {listed(self.columns)}." if self.columns else " It is empty."
        hint = did_you_mean(str(name), self._other_than(needed)) or known
        raise DataError(f'{self._table} has no column "{name}".{hint}')

    def find_all(self, needed: Sequence[str]) -> list[str]:
        """Return the table's own spelling of each name, or name the absent ones all at once."""
        absent = [n for n in needed if n not in self.positions and text_key(n) not in self._by_key]
        if len(absent) < 2:
            return [self.find(name, needed) for name in needed]
        # Only the first few get a hint, as each is compared with every unused column.
        unused = self._other_than(needed)
        hints = dict.fromkeys(did_you_mean(name, unused) for name in absent[:_MAX_HINTS])
        raise DataError(
            f"{self._table} has no columns {', '.join(map(quoted, absent))}.{''.join(hints)}"
        )

    def _other_than(self, names: Iterable[str]) -> list[str]:
        keys = set(map(text_key, names))
        return [column for column in self.columns if text_key(column) not in keys]


def key_spellings(keys: Iterable[Any], records: Iterable[Mapping[Any, Any]]) -> list[list[Any]]:
    """Group the keys of records into columns. The records are read only if two keys are alike.

    Keys that differ only in case or padding are one column, unless some record has both.

    >>> key_spellings("aAbB", [{"a": 1, "b": 2, "B": 3}, {"A": 4}])
    [['a', 'A'], ['b'], ['B']]
    """
    keys, alike = list(keys), defaultdict(list)
    for key in keys:
        alike[text_key(key)].append(key)
    joined = [group for group in alike.values() if group[1:]]
    for record in records if joined else ():
        joined = [group for group in joined if sum(key in record for key in group) < 2]
    group_of = {key: group for group in joined for key in group}
    return [group for key in keys if (group := group_of.get(key, [key]))[0] is key]


def values_under(spellings: Sequence[Any], records: Iterable[Mapping[Any, Any]]) -> list[Any]:
    """Return one column of records. An absent key is a missing value."""
    first, *others = spellings
    if not others:
        return [record.get(first) for record in records]
    return [next((record[k] for k in spellings if k in record), None) for record in records]


def column_name(argument: str, given: object, *, required: bool = False) -> str | None:
    """Check an argument that names one column."""
    if isinstance(given, str | int):
        return str(given)
    if given is None and not required:
        return None
    raise UsageError(
        f"{argument} takes the name of a column, not a {type(given).__name__}. "
        "Put the values in the table, and give their column's name."
    )


def _escape_pattern(name: str) -> str:
    """Append a space to a name that Polars would treat as a regex or a wildcard."""
    return f"{name} " if _PATTERN.fullmatch(name) else name


def as_written(frame: pl.DataFrame) -> pl.DataFrame:
    """Return the frame with its original column names, undoing ``_escape_pattern``."""
    names = [n[:-1] if n.endswith(" ") and _PATTERN.fullmatch(n[:-1]) else n for n in frame.columns]
    return frame if names == frame.columns else pl.DataFrame(dict(zip(names, frame, strict=True)))


def listed(names: Iterable[str]) -> str:
    """Return the first few names, quoted, for a message."""
    shown = [quoted(name) for name in names]
    more = len(shown) - _NAMES_SHOWN
    return ", ".join(shown[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def quoted(text: object) -> str:
    """Return a cell in quotes, short and free of control characters, for a message."""
    text = str(text)
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:60])
    return f'"{shown}{"..." if len(text) > 60 else ""}"'
