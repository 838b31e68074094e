"""The layout stays as docs/architecture.md describes it."""

import ast
import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "src" / "rarecast"
FILES = [path for path in SOURCE.rglob("*.py") if path.name != "__init__.py"]


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_text()) for path in FILES if path.name != "manifest.py")
    nodes = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    counts = Counter(node.name.lstrip("_") for node in nodes)
    assert [name for name, count in counts.items() if count > 1] == []


def test_no_folder_is_crowded():
    assert max(Counter(path.parent for path in FILES).values()) <= 15


def test_every_file_that_the_page_names_exists():
    named = re.findall(r"`([\w/]+/[\w/]*(?:\.\w+)?)`", (ROOT / "docs/architecture.md").read_text())
    assert len(named) > 30
    assert [
        name for name in named if not any((top / name).exists() for top in (SOURCE, ROOT))
    ] == []
