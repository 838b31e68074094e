"""HTML from the templates, which escape every value that is not already markup."""

import re
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from rarecast._render.escapes import visible
from rarecast._render.wrapping import pieces

_LONGEST_WORD = 20
_LONG_NAME_OR_DATE = re.compile(rf"([\w-]{{{_LONGEST_WORD + 1},}})|(\b\d{{4}}-\d\d(?:-\d\d)?\b)")


def render(template: str, **values: object) -> str:
    """Fill a template."""
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("rarecast._render"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: visible(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["wrappable"] = _wrappable
    return environment


def _wrappable(text: str) -> Markup:
    """Escape a text, and let a line break between the words of a long name but not in a date."""
    marked, end, text = Markup(), 0, visible(text)
    for match in _LONG_NAME_OR_DATE.finditer(text):
        name, date = match.groups()
        marked += escape(text[end : match.start()])
        if name:
            marked += Markup("<wbr>").join(pieces(name, _LONGEST_WORD))
        else:
            marked += Markup('<span class="date">{}</span>').format(date)
        end = match.end()
    return marked + escape(text[end:])
