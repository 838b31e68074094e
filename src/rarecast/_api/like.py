"""Training like another model: the arguments of `train` that its recipe gives for a new table."""

from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from typing import Any, TypeVar, cast

from rarecast._api.model import Model
from rarecast._core.errors import UsageError
from rarecast._core.text import text_key
from rarecast._findings.refusals import allowed_codes
from rarecast._history.related.relations import with_training_tables
from rarecast._learners.registry import LEARNERS
from rarecast._model.artifact import Artifact
from rarecast._options import KEYWORDS
from rarecast._tables.options import ReadOptions
from rarecast._tables.table import Table, open_table

F = TypeVar("F", bound=Callable[..., Model])

_OF_BLOCKS = ("blocked", "logged", "audited")
# The options of a recipe that go with it, where an argument replaces one.
_DEPENDENTS = {
    "target": ["pos_label"],
    "label_delay": ["label_time"],
    "label_time": ["label_delay"],
    "blocked": ["logged", "audited"],
    "exposure": ["duration", "horizon", "competing"],
    "duration": ["exposure"],
    "learner": ["learner_params"],
    "sampling": ["negatives_per_positive"],
}


def taking_like(train: F) -> F:
    """Fill in the arguments that a call with ``like`` omits, which `train` itself cannot see."""

    @wraps(train)
    def call(data: object, target: str | None = None, **given: Any) -> Model:
        if (like := given.pop("like", None)) is None:
            return train(data, target, **given)
        if not isinstance(like, Model):
            raise UsageError("like takes a Model. Read a model's file with rarecast.load.")
        return train(
            **_arguments(like, data, given | ({} if target is None else {"target": target}))
        )

    return cast(F, call)


def _arguments(like: Model, data: object, given: dict[str, Any]) -> dict[str, Any]:
    artifact, old = like._artifact, _options(like, given)
    allow = allowed_codes(old.get("allow")) | allowed_codes(given.get("allow"))
    table = open_table(data, ReadOptions(allow=allow))
    if table.options.missing is None:
        table = table.with_missing(like.recipe["data"]["reading"].get("missing"))
    related = _related(old.get("related") or {}, given.get("related", {}))
    table = with_training_tables(table, related)

    def is_present(name: str | None) -> bool:
        return name is not None and (table.has(name) or table.only_related_has(name))

    unused = [] if is_present(old.get("by")) else ["by"]
    if table.store or not any(is_present(old.get(role)) for role in _OF_BLOCKS):
        unused += [*_OF_BLOCKS, *(["label_time"] if table.store else [])]
    arguments = {name: value for name, value in old.items() if name not in unused} | given
    joined = {name for join in artifact.model.joins for name in join.names if ": " in name}
    ignore = [name for name in old.get("ignore") or () if is_present(name) or name in joined]
    ignore += KEYWORDS["ignore"]("ignore", given.get("ignore"))
    types = {
        n: kind for n, kind in (old.get("types") or {}).items() if is_present(n) or n in joined
    }
    types = {**types, **(table.options.types or {}), **(given.get("types") or {})}
    named = [*KEYWORDS["entities"]("entities", given.get("entities")), given.get("time")]
    named += [*(given.get("types") or ()), *(given.get("monotone") or ())]
    named += [*(table.options.types or ()), arguments["target"]]
    wanted = set(map(text_key, filter(None, named)))
    ignore += [name for name in _not_learnt_from(artifact, table) if text_key(name) not in wanted]
    return arguments | {
        "data": table,
        "allow": allow,
        "related": related,
        "ignore": list(dict.fromkeys(ignore)),
        "types": types,
    }


def _options(like: Model, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return a model's target and options, but for those that the given arguments outdate."""
    recipe = like.recipe
    if not recipe["options"]:
        raise UsageError(
            "like: this model has no recipe, as it was imported or comes from the first release. "
            "Give the target and the options in its place."
        )
    old = {name: value for name, value in recipe["options"].items() if name in KEYWORDS}
    old |= {"target": recipe["target"], "pos_label": like.classes[1]}
    if recipe["data"]["retunings"]:
        old["threshold"] = like.threshold_rule
    if old["learner"] not in LEARNERS and "learner" not in given:
        raise UsageError(
            f"like: this model's learner is {old['learner']}, which train cannot make. Name "
            "another with learner (--learner)."
        )
    replaced = [name for name in _DEPENDENTS if name in given and given[name] != old.get(name)]
    outdated = {dependent for name in replaced for dependent in _DEPENDENTS[name]}
    return {name: value for name, value in old.items() if name not in outdated}


def _related(old: Mapping[str, Any], given: Any) -> Any:
    """Merge the entries by name. An entry may be just the table, and None means no tables."""
    if not isinstance(given, Mapping):
        return given
    related = dict(old)
    for name, entry in given.items():
        is_entry = isinstance(entry, Mapping) and {*entry} <= {"data", "on", "time"}
        related[name] = old.get(name, {}) | (dict(entry) if is_entry else {"data": entry})
    return related


def _not_learnt_from(artifact: Artifact, table: Table) -> Iterator[str]:
    """Yield the columns that the model's training lacked, or had for a role."""
    recipe, roles = artifact.record.provenance.recipe, artifact.roles
    assert recipe is not None
    assert roles is not None
    joins = {join.name: join for join in artifact.model.joins}
    of_roles = filter(None, (roles.target, roles.weight, roles.group, *roles.labels.columns))
    own = {*recipe.columns, *(column.name for column in roles.of_earlier_rows)}
    own -= {column.name for column in of_roles}
    own -= {name for join in joins.values() for name in join.names}
    known = {table.find(name) for name in own if table.has(name)}
    added = table.store.added if table.store else {}
    yield from (name for name in table.columns if name not in known and name not in added)
    for name, columns in recipe.related_columns.items():
        if related := table.related.get(name):
            known = {related.find(column) for column in columns if related.has(column)}
            for column in (column for column in related.columns if column not in known):
                if not table.has(column):
                    yield column
                elif name in joins:
                    yield f"{name}: {column}"
