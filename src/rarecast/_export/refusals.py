"""The models that no format can hold, each refused with its cause and remedy."""

import re

import numpy as np

from rarecast._core.errors import UsageError
from rarecast._export.graph import PREFIX, Graph, Interpolation
from rarecast._model.model import FrozenModel
from rarecast._tables.names import listed, quoted
from rarecast._tables.parsing.spelling import trim

_TIMESTAMP = r"[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{6})?"
_LONG_FRACTION = r"-?[0-9.]+e-[0-9]{2,3}|-?(?=.*\.)[0.]*[1-9](\.?[0-9]){15,16}"


def check_model(model: FrozenModel) -> None:
    """Name every part of a model that needs more than one row's numbers and categories."""
    causes = []
    if texts := [column.name for column in model.schema.columns if column.kind == "text"]:
        causes.append(
            f"It reads free text from {listed(texts)}: train it with that in ignore (--ignore)."
        )
    if model.history and model.history.features:
        entities = dict.fromkeys(feature.entity.name for feature in model.history.features)
        causes.append(
            f"It has features from the history of {listed(entities)}: train it without entities "
            "(--entities)."
        )
    if model.history and (tables := [table.name for table in model.history.kept_tables]):
        causes.append(
            f"It has features from the earlier rows of {listed(tables)}: train it without related "
            "tables that have a time (--related-time)."
        )
    if padded := [c.name for c in model.schema.columns if any(t != trim(t) for t in c.exact)]:
        causes.append(
            f"It tells categories of {listed(padded)} apart by their padding, which an export "
            "trims: rename those, and train again."
        )
    if by_offset := [c.name for c in model.schema.columns if len(c.zones or ()) > 1]:
        causes.append(
            f"It takes the local time of {listed(by_offset)} from each cell's offset, which an "
            "export does not see: train it on times that have a named zone."
        )
    if digits := [c.name for c in model.schema.columns if c.kind == "date" and c.units]:
        causes.append(
            f"It reads dates from cells such as Aug-24, 12302024 or 20240805023712 in "
            f"{listed(digits)}: store those as timestamps, and train again."
        )
    if model.decision.is_tallied:
        causes.append(
            f"Its rule {model.decision.rule} is a queue, in which rows compete: retune it with a "
            "threshold (--threshold), and rank the exported probabilities."
        )
    if causes:
        raise UsageError(f"Cannot export this model. {' '.join(causes)}")


def check_sql_categories(model: FrozenModel, dialect: str | None) -> None:
    """Refuse the categories whose values a database writes otherwise than the library does."""
    unmatched = {"timestamps": _TIMESTAMP}
    if dialect == "sqlite":
        unmatched["very long or very small decimals"] = _LONG_FRACTION
    for values, pattern in unmatched.items():
        if names := [
            category.column.name
            for category in model.schema.inputs
            if any(re.fullmatch(pattern, level) for level in category.clear_levels)
        ]:
            raise UsageError(
                f"Cannot export this model to SQL: the categories of {listed(names)} are {values}, "
                "whose text in a database may differ from that in training. Train it without "
                "calling them a category in types (--types), or replace them by labels."
            )


def check_graph(graph: Graph) -> None:
    """Refuse a column whose name the export needs for itself, and a line that is vertical."""
    for name in (read.column.name for read in graph.inputs):
        if name.lower() in graph.outputs or name.lower().startswith(PREFIX):
            raise UsageError(
                f"Cannot export this model: it reads the column {quoted(name)}, and an export "
                f"keeps {listed([*graph.outputs])} and names that start with {PREFIX} for its own "
                "values. Rename the column, and train again."
            )
    for node in graph.nodes():
        if isinstance(node, Interpolation) and not np.isfinite(node.slopes).all():
            raise UsageError(
                "Cannot export this model: a column's values are so close together that the "
                "slope of its effect overflows. Rescale the column, and train again."
            )
