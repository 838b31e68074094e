"""One spelling for the values that people mean to be the same label or category."""

import re
import unicodedata

_ZERO_FRACTION = re.compile(r"([+-]?\d+)[.,]0{1,2}")


def text_key(value: object) -> str:
    """Return a key that ignores padding, letter case and the form of a whole number.

    >>> text_key(" Yes"), text_key(True), text_key(1.0), text_key("1.0"), text_key("007")
    ('yes', 'true', '1', '1', '007')
    """
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    text = " ".join(unicodedata.normalize("NFKC", str(value)).casefold().split())
    whole = _ZERO_FRACTION.fullmatch(text)
    return whole[1] if whole else text
