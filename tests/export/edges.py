"""Rows on which an export is most likely to differ from its model."""

from collections import defaultdict

import numpy as np
import polars as pl

from rarecast._model.additive import AdditiveTerms, Curve
from rarecast._model.trees.arrays import CATEGORY
from rarecast._model.trees.component import Trees


def boundaries(model):
    """Return the thresholds and knots on each feature."""
    found = defaultdict(list)
    for component in model._model.ensemble.components:
        if isinstance(component, Trees):
            forest = component.forest
            is_number = forest.split_type != CATEGORY
            for feature in np.unique(forest.feature[is_number]):
                found[feature].extend(forest.threshold[is_number & (forest.feature == feature)])
        elif isinstance(component, AdditiveTerms):
            for term in component.terms:
                found[term.feature].extend(term.knots if isinstance(term, Curve) else ())
    return found


def edge_rows(model, rows, count, seed=0):
    """Return typed rows in which a third of the cells are gaps, unseen, or on or beside a split."""
    rng, on_split = np.random.default_rng(seed), boundaries(model)
    rows = rows[rng.integers(rows.height, size=count)]
    for index, column in enumerate(model._model.columns):
        cells = rows[column.name].alias("")
        if column.kind == "category":
            cells, edges = cells.cast(pl.String), pl.Series(["never seen", "", "N/A", None])
        elif column.kind == "number":
            splits = np.array(on_split[index])
            splits = splits[np.abs(splits) < 1e100]
            beside = np.nextafter(splits[splits != 0], [[-np.inf], [np.inf]]).ravel()
            special = [0.0, np.nan, np.inf, -np.inf, None, None] * (1 + len(splits) // 6)
            cells, edges = cells.cast(pl.Float64), pl.Series([*splits, *beside, *special])
        else:
            edges = pl.Series([None], dtype=cells.dtype)
        chosen = edges[rng.integers(len(edges), size=count)]
        is_edge = pl.Series(rng.random(count) < 1 / 3)
        rows = rows.with_columns(chosen.zip_with(is_edge, cells).alias(column.name))
    return rows
