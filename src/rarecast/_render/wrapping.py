"""Breaking long names into lines, for charts, pages and the terminal."""

import re

from rich.cells import cell_len, chop_cells

from rarecast._render.escapes import visible

_BETWEEN_WORDS = re.compile(r"(?<=[\s_])|(?<=[a-z])(?=[A-Z0-9])")


def pieces(name: str, width: int) -> list[str]:
    """Split a name into its words, and any word that is wider than this into parts.

    >>> pieces("LateDays_inLast90", 6)
    ['Late', 'Days_', 'in', 'Last', '90']
    """
    return [part for word in _BETWEEN_WORDS.split(name) for part in chop_cells(word, width) if part]


def wrapped(name: str, width: int) -> str:
    """Break a name into lines, between its words if possible. Nothing is left out.

    >>> wrapped("days_since_last_payment", 12).splitlines()
    ['days_since_', 'last_payment']
    """
    lines = [""]
    for piece in pieces(visible(name), width):
        if cell_len(lines[-1] + piece) > width:
            lines.append("")
        lines[-1] += piece
    return "\n".join(lines)
