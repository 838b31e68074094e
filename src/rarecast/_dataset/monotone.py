"""Checking that ``monotone`` names numbers that the model reads."""

from collections.abc import Mapping, Sequence

from rarecast._core.column import Column, Roles
from rarecast._core.errors import DataError, UsageError
from rarecast._tables.table import Table

_KINDS = {"category": "categories", "date": "dates", "time": "times of day", "text": "free text"}


def find_directions(
    table: Table, given: Mapping[str, int], features: Sequence[Column], roles: Roles
) -> dict[str, int]:
    """Return the directions by the table's own names, and refuse a column that cannot have one."""
    kinds = {
        column.name: column.kind
        for column in features
        if column not in (roles.time, roles.exposure)
    }
    directions: dict[str, int] = {}
    for asked, sign in given.items():
        try:
            name = table.find(asked)
        except DataError as error:
            raise DataError(f"monotone: {error}") from None
        if name not in kinds:
            raise UsageError(
                f'monotone names "{name}", which the model does not learn from: it is ignored, or '
                "has another role. Name a feature."
            )
        if kinds[name] != "number":
            raise UsageError(
                f'monotone names "{name}", which holds {_KINDS[kinds[name]]}, and only a number '
                "can have a direction. Write it as numbers in order; or, if it is, say so with "
                f'types (--types "{name}=number").'
            )
        if directions.setdefault(name, sign) != sign:
            raise UsageError(f'monotone gives "{name}" both directions. Give one.')
    return directions
