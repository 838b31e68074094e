"""The catalogue's templates agree with their calls, which no type checker can see."""

import ast
from importlib import import_module
from pathlib import Path
from string import Formatter

import rarecast
from rarecast._findings import traits
from rarecast._findings.catalogue import CODES
from rarecast._findings.wording import When, Wording

SOURCE = Path(rarecast.__file__).parent
CATALOGUE = SOURCE / "_findings"
ENTRIES = {
    name: entry
    for path in CATALOGUE.glob("[a-z]*.py")
    for name, entry in vars(import_module(f"rarecast._findings.{path.stem}")).items()
    if isinstance(entry, Wording)
}
NODES = [
    (path, node) for path in SOURCE.rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))
]
CALLS = [
    (path, node)
    for path, node in NODES
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
]


def values_needed(entry):
    choices = [part for part in entry.parts if isinstance(part, When)]
    texts = [part for part in entry.parts if isinstance(part, str)]
    texts += [text for choice in choices for text in (choice.words, choice.otherwise)]
    fields = {field for text in texts for _, field, _, _ in Formatter().parse(text) if field}
    return fields | {choice.condition for choice in choices}


def test_each_call_gives_the_values_that_its_entry_needs():
    for _, call in CALLS:
        given = {keyword.arg for keyword in call.keywords}
        if call.func.id in ENTRIES and None not in given:
            assert given == values_needed(ENTRIES[call.func.id]), call.func.id


def test_every_entry_is_used():
    names = (node for _, node in NODES if isinstance(node, ast.Name))
    assert ENTRIES.keys() <= {name.id for name in names if isinstance(name.ctx, ast.Load)}


def test_no_finding_is_worded_outside_the_catalogue():
    makers = {path for path, call in CALLS if call.func.id == "Finding"}
    assert {path.name for path in makers if path.parent != CATALOGUE} == {"finding.py"}


def test_traits_name_only_codes_that_exist():
    for trait in vars(traits).values():
        if isinstance(trait, traits.Trait) and trait is not traits.ABOUT_THE_TABLE:
            assert trait.codes <= CODES
