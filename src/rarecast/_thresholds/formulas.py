"""A cost as a sum of numbers and multiples of columns, such as ``15 + 0.1 * amount``.

The text is only ever matched against the small grammar here, and is never run as code.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from rarecast._core.errors import UsageError

MAX_MAGNITUDE = 1e100  # of any number in a cost, so that products and squares stay finite

_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_WORDS = r"[^\W\d][\w.]*(?: +\w[\w.]*)*"
_QUOTED = r'"(?:[^"]|"")+"'
_FACTOR = re.compile(
    rf"\s*(?P<signs>(?:[+-]\s*)*)"
    rf"(?:(?P<number>{_NUMBER})(?P<percent>\s*%)?|(?P<words>{_WORDS})|(?P<quoted>{_QUOTED}))"
    r"\s*(?P<next>\*|(?=[+-])|\Z)"
)
_NOT_FINITE = ("inf", "infinity", "nan")
_FORM = (
    "Write a cost as a sum of plain numbers and multiples of columns, such as 15 + 0.1 * amount. "
    'Put a name that has signs in double quotes, as in 2 * "net-amount".'
)


@dataclass(frozen=True)
class CostFormula:
    """A constant, plus a multiple of each of some columns."""

    constant: float = 0.0
    terms: tuple[tuple[str, float], ...] = ()  # each column's name, and its coefficient

    @property
    def columns(self) -> list[str]:
        """The names of the columns that the cost depends on."""
        return [name for name, _ in self.terms]

    def of(self, columns: Mapping[str, Any]) -> Any:
        """Return the cost of some rows, given their columns as arrays or as an export's nodes."""
        cost = self.constant
        for name, coefficient in self.terms:
            cost = columns[name] * coefficient + cost
        return cost

    def __str__(self) -> str:
        parts = [(self.constant, "")] if self.constant or not self.terms else []
        parts += [(coefficient, written_name(name)) for name, coefficient in self.terms]
        text = " ".join(_signed_term(*part) for part in parts)
        return text.removeprefix("+ ") if text[0] == "+" else f"-{text[2:]}"


def _signed_term(coefficient: float, name: str) -> str:
    size = repr(abs(coefficient)).removesuffix(".0")
    term = size if not name else name if size == "1" else f"{size} * {name}"
    return f"{'-' if coefficient < 0 else '+'} {term}"


def written_name(column: str) -> str:
    """Return a column's name as a formula has it: in double quotes, unless it is plain words."""
    if re.fullmatch(_WORDS, column) and column.lower() not in _NOT_FINITE:
        return column
    return '"' + column.replace('"', '""') + '"'


def parse_cost(cost: object) -> CostFormula:
    """Read a number or a formula, or say what is wrong with it.

    >>> print(parse_cost('amount*5% + 4 - "fee (EUR)"'))
    4 + 0.05 * amount - "fee (EUR)"
    """
    if isinstance(cost, bool) or not isinstance(cost, str | Real):
        raise UsageError(f"the cost {cost!r} is neither a number nor text. {_FORM}")
    sums = _sums_by_column(str(cost))
    if not all(abs(number) <= MAX_MAGNITUDE for number in sums.values()):
        raise UsageError(f"the cost {cost!r} is not a finite number, or is too large.")
    terms = tuple((name, number) for name, number in sums.items() if name is not None)
    return CostFormula(sums.get(None, 0.0), terms)


def _sums_by_column(text: str) -> dict[str | None, float]:
    """Add up the coefficients of each column. The constant is under None."""
    sums: dict[str | None, float] = {}
    position, coefficient, column = 0, 1.0, None
    while factor := _FACTOR.match(text, position):
        position = factor.end()
        coefficient *= (-1) ** factor["signs"].count("-")
        if number := factor["number"]:
            coefficient *= float(number) / (100 if factor["percent"] else 1)
        elif (factor["words"] or "").lower() in _NOT_FINITE:
            coefficient *= float(factor["words"])
        elif column is None:
            column = factor["words"] or factor["quoted"][1:-1].replace('""', '"')
        else:
            raise UsageError(f"the cost {text!r} multiplies two columns. {_FORM}")
        if factor["next"] != "*":
            sums[column] = sums.get(column, 0.0) + coefficient
            if position == len(text):
                return sums
            coefficient, column = 1.0, None
    raise UsageError(f"the cost {text!r} cannot be read. {_FORM}")
