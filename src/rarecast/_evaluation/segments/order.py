"""The order in which a reader expects the names of segments."""

import re

_BAND = re.compile(
    r"(?:(?P<below>[<≤]=?|under|below|less than|fewer than|up to)"
    r"|(?P<above>[>≥]=?|over|above|more than|at least))?"
    r"[\s(\[$€£¥]*(?P<number>-?(?:inf\b|[0-9]+(?:,[0-9]{3})*(?:\.[0-9]+)?))(?P<thousands>k\b)?"
)


def reading_order(name: str) -> tuple[int, float, int, list[str | int], str]:
    """Return a key that sorts bands by their first number, and then other names alphabetically.

    >>> sorted(["70+", "unknown", "30-69", "under 30"], key=reading_order)
    ['under 30', '30-69', '70+', 'unknown']
    >>> sorted(["Zone 10", "zone 9"], key=reading_order)
    ['zone 9', 'Zone 10']
    """
    text = name.casefold().strip()
    pieces = re.split("([0-9]{1,18})", text)
    natural = [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]
    if not (band := _BAND.match(text)):
        return 1, 0, 0, natural, name
    number = float(band["number"].replace(",", "")) * (1000 if band["thousands"] else 1)
    return 0, number, bool(band["above"]) - bool(band["below"]), natural, name
