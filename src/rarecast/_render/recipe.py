"""A model's recipe as JSON values, and as lines of Python and JSON to print."""

import json
import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

from rarecast._evaluation.results import Provenance, Recipe, Retuning

_LINE_LENGTH = 88  # fits the printed page
_MAX_COLUMNS = 200
_NAMES_FROM_THE_TABLE = (
    "pos_label",
    "sample_weight",
    "groups",
    "time",
    "by",
    "exposure",
    "duration",
)
# Code up to and including a comma that is outside any string.
_ITEM = re.compile(r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^,"'])+,?""")


def recipe_dict(provenance: Provenance) -> dict[str, Any]:
    """Return what is known of how a model was made. The caller may change it."""
    recipe = provenance.recipe or Recipe()
    # The first release recorded only in words that it had retuned a model.
    earlier: list[dict[str, Any]] = []
    if "retuned" in provenance.text:
        earlier.append({"options": {}, "fingerprint": None})
    retunings = [
        {"options": retuning.options or _shown_by(retuning), "fingerprint": retuning.fingerprint}
        for retuning in provenance.retunings
    ]
    data = {
        "fingerprint": recipe.fingerprint,
        "rows": recipe.rows,
        "columns": recipe.columns,
        "reading": recipe.reading,
        "retunings": [*earlier, *retunings],
    }
    return deepcopy(
        {
            "options": recipe.options,
            "target": provenance.target,
            "data": data,
            "versions": recipe.versions,
        }
    )


def _shown_by(retuning: Retuning) -> dict[str, Any]:
    """Return the keywords that a retuning had, where an earlier release did not record them."""
    if retuning.fingerprint:
        return {}  # it was given rows, and no keyword
    options: dict[str, Any] = {"threshold": retuning.rule}
    if retuning.refitted:
        options["calibration"] = retuning.calibration
    if retuning.event_rates:
        options["prevalence"] = retuning.event_rates[1]
    return options


class _Code(str):
    """A variable's name, which is written without quotes."""

    def __repr__(self) -> str:
        return str(self)


def recipe_calls(recipe: Mapping[str, Any]) -> list[str]:
    """Return the Python statements that make the model again from ``data``, the same table."""
    options = {k: v for k, v in recipe["options"].items() if not _is_default(k, v)}
    calls, related = [], options.get("related") or {}
    tables = {name: _Code(f"related_{number}") for number, name in enumerate(related, 1)}
    if related:
        options["related"] = {name: {"data": tables[name], **related[name]} for name in related}
    if reading := recipe["data"]["reading"]:
        allow = {"allow": options["allow"]} if "allow" in options else {}
        calls.append(_call("data = rarecast.scan_table", ["data"], reading | allow))
    calls.append(_call("model = rarecast.train", ["data", repr(recipe["target"])], options))
    for number, retuning in enumerate(recipe["data"]["retunings"], 1):
        rows = [f"rows_of_retuning_{number}"] if retuning["fingerprint"] else []
        rows += [f"history=history_of_retuning_{number}"] if rows and "entities" in options else []
        rows += [f"related={tables!r}"] if rows and tables else []
        calls.append(_call("model = model.retune", rows, retuning["options"]))
    return calls


def _is_default(keyword: str, value: object) -> bool:
    return value in (None, []) or (value == "auto" and keyword not in _NAMES_FROM_THE_TABLE)


def _call(function: str, arguments: list[str], keywords: Mapping[str, Any]) -> str:
    written = [*arguments, *(f"{name}={value!r}" for name, value in keywords.items())]
    return f"{function}({', '.join(written)})"


def recipe_json(recipe: Mapping[str, Any]) -> list[str]:
    """Write the recipe as JSON with a line for each key. Very many columns are left out."""
    data = recipe["data"]
    if len(data["columns"]) > _MAX_COLUMNS:
        recipe = {**recipe, "data": {key: data[key] for key in data if key != "columns"}}
    lines = [f'  "{key}": {printable_json(value)},' for key, value in recipe.items()]
    return ["{", *lines[:-1], lines[-1].removesuffix(","), "}"]


def printable_json(value: object) -> str:
    """Write JSON, with escapes only if a name could not be shown without them."""
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(value)


def in_short_lines(code: list[str]) -> Iterator[str]:
    """Break code after commas and never inside a name, so that it can be copied from paper."""
    for statement in code:
        line, *items = _ITEM.findall(statement)
        for item in items:
            if len(line + item) > _LINE_LENGTH:
                yield line
                line = "   "
            line += item
        yield line
