"""Escaping users' text for a terminal and for Markdown."""

import re

# Control codes, the marks that reorder text around them, and what UTF-8 or XML cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_MARKDOWN = re.compile(r"[\\`*\[\]<>|~$&#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@")


def visible(text: str) -> str:
    r"""Spell out the characters that a terminal would obey rather than show.

    >>> print(visible("a\x1b[2J\nb"))
    a\x1b[2J\nb
    """
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def for_markdown(text: str) -> str:
    r"""Escape what Markdown would take for emphasis, a link, a table, a formula or HTML.

    >>> print(for_markdown("<b>card_type</b> | *"))
    \<b\>card_type\</b\> \| \*
    """
    return _MARKDOWN.sub(r"\\\g<0>", visible(text))
