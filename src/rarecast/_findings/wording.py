"""An entry of the catalogue: the code of a finding, its level, and its words as a template.

A check calls an entry with values. The values are only inserted, and never read as a template.
"""

from typing import Literal

from msgspec import Struct

from rarecast._core.finding import Finding


class When(Struct, frozen=True):
    """Words that depend on whether the value called ``condition`` is true."""

    condition: str
    words: str
    otherwise: str = ""


class Wording(Struct, frozen=True):
    """One way in which a finding is worded. Several may share a code.

    >>> few = warning("few-events", "Events: {count:,}.", When("name", ' See "{name}".'))
    >>> few(count=1200, name="{count}").message, few(count=3, name="").message
    ('Events: 1,200. See "{count}".', 'Events: 3.')
    """

    code: str
    level: Literal["info", "warning", "refusal"]
    parts: tuple[str | When, ...]

    def __call__(self, **values: object) -> Finding:
        """Return the finding, with the values in its message."""
        template = ""
        for part in self.parts:
            if isinstance(part, When):
                template += part.words if values[part.condition] else part.otherwise
            else:
                template += part
        return Finding(self.code, self.level, template.format_map(values))


def note(code: str, *parts: str | When) -> Wording:
    """Word a finding that says what was done."""
    return Wording(code, "info", parts)


def warning(code: str, *parts: str | When) -> Wording:
    """Word a finding about a right result that deserves a look."""
    return Wording(code, "warning", parts)


def refusal(code: str, *parts: str | When) -> Wording:
    """Word a finding that stops the work. Give the place, the cause and the remedy."""
    return Wording(code, "refusal", parts)
