"""Text helpers: a normalised key for comparing values, and number formatting for messages."""

import math
import re
import unicodedata
from string import ascii_lowercase, ascii_uppercase

_ZERO_FRACTION = re.compile(r"([+-]?\d+)[.,]0{1,2}")
_ASCII_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)


def text_key(value: object, *, keep_case: bool = False) -> str:
    """Return a key that ignores spacing, Unicode form, letter case and the form of a whole number.

    >>> text_key(" Yes"), text_key(True), text_key(1.0), text_key("1.0"), text_key("007")
    ('yes', 'true', '1', '1', '007')
    """
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    text = unicodedata.normalize("NFKC", str(value))
    text = " ".join((text if keep_case else text.casefold()).split())
    whole = _ZERO_FRACTION.fullmatch(text)
    return whole[1] if whole else text


def ascii_lower(text: str) -> str:
    """Lower A to Z alone, which is the one change of case that every database can make."""
    return text.translate(_ASCII_LOWER)


def plural(count: int, noun: str) -> str:
    """Join a count and its noun."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percentage(share: float) -> str:
    """Format a fraction as a percentage with three significant digits, however small."""
    return f"{100 * share:.3g}%"


def effect_in_words(effect: float) -> str:
    """Describe a mean absolute effect on the log-odds.

    >>> [effect_in_words(effect) for effect in (0.001, 0.1, 1.2)]
    ['under 1%', 'about 11%', 'a factor of about 3.3']
    """
    factor = math.exp(min(effect, 20))
    if factor > 1000:
        return "a factor of over 1,000"
    if factor >= 1.95:
        return f"a factor of about {float(f'{factor:.2g}'):,g}"
    return "under 1%" if factor < 1.01 else f"about {factor - 1:.0%}"
