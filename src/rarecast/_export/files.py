"""Exporting to a file: the format is chosen by its name, and it appears whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rarecast._core.errors import UsageError, needs_extra
from rarecast._core.finding import Finding
from rarecast._core.outputs import StrPath, atomic_output, check_output
from rarecast._export.categories import category_refusals
from rarecast._export.chain import model_graph
from rarecast._export.graph import Graph
from rarecast._export.refusals import check_graph, check_model, check_sql_categories
from rarecast._findings.models import option_ignored
from rarecast._findings.refusals import Allow, Allowed, allowed_codes, enforce
from rarecast._model.model import FrozenModel


def export_model(
    model: FrozenModel,
    path: StrPath,
    dialect: str | None = None,
    table: str = "input",
    allow: Allow = (),
) -> list[Finding]:
    """Write the model, and return findings on unused options and on the refusals allowed."""
    check_output(path)
    ignored, allowed = [], allowed_codes(allow)
    match Path(path).suffix.lower():
        case ".onnx":
            with _extra("onnx", "ONNX", package="onnx"):
                from rarecast._export.onnx import onnx_bytes
            content = onnx_bytes(_checked_graph(model, allowed))
            if dialect is not None:
                ignored.append("dialect")
            if table != "input":
                ignored.append("table")
        case ".sql":
            with _extra("sql", "SQL", package="sqlglot"):
                from rarecast._export.sql.query import query_text
            check_sql_categories(model, dialect)
            content = query_text(_checked_graph(model, allowed), dialect, table).encode()
        case _:
            raise UsageError(
                f"Cannot tell the format of {path} from its name. End it in .onnx or .sql."
            )
    notes = enforce(category_refusals(model.schema), allowed)
    with atomic_output(path) as file:
        file.write(content)
    unused = [option_ignored(option, "it applies to SQL, not to ONNX") for option in ignored]
    return [*unused, *notes]


def _checked_graph(model: FrozenModel, allowed: Allowed) -> Graph:
    check_model(model)
    graph = model_graph(model, checks_ranges="out-of-range" not in allowed)
    check_graph(graph)
    return graph


@contextmanager
def _extra(extra: str, title: str, package: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ImportError(needs_extra(f"Exporting to {title}", package, extra)) from error
