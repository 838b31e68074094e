"""HTML from the templates, which escape every value that is not already markup."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from rarecast._render.escapes import visible


def render(template: str, **values: object) -> str:
    """Fill a template."""
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    return Environment(
        loader=PackageLoader("rarecast._render"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: visible(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
