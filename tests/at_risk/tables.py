"""The synthetic tables of the shared models, and new rows of each with their truths."""

import warnings
from functools import partial

import numpy as np
import polars as pl

from rarecast import DataWarning
from tests.times_at_risk import claims, machines

policies = partial(claims, base=0.15, power=0.6, spread=1.0)
fleet = partial(machines, base=0.2, sold=0.8)

POLICIES, MACHINES = policies(40_000)[0], fleet(40_000)[0]
NEW_POLICIES, TRUE_RATES = policies(20_000, seed=1)
NEW_MACHINES, TRUE_RISKS = fleet(20_000, seed=1)
TRUE_COUNTS = TRUE_RATES * NEW_POLICIES["years"].to_numpy()
TRUE_CHANCES = TRUE_COUNTS / (1 + TRUE_COUNTS)  # with a spread of 1, the counts are geometric


def scores(model, table, column="probability", **options):
    """Score rows, which may be made up and so unlike those of training."""
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return model.predict_table(table, allow="out-of-range", **options)[column].to_numpy()


def censored_at(table, days):
    """Return machines whose follow-up stops after these days at the latest."""
    is_cut = table["days"].to_numpy() > days
    return table.with_columns(
        status=np.where(is_cut, "running", table["status"]).astype(str),
        days=np.where(is_cut, days, table["days"]),
    )


def ratios_by(values, predicted, true, edges=(1 / 3, 2 / 3)):
    """Return predicted over true totals, in bands between some quantiles of the values."""
    band = np.quantile(values, edges).searchsorted(values)
    return np.bincount(band, predicted) / np.bincount(band, true)


def with_cell(table, row, **cells):
    """Return a table with some cells of one row changed."""
    is_row = pl.int_range(pl.len()) == row
    return table.with_columns(
        pl.when(is_row).then(pl.lit(value)).otherwise(name).alias(name)
        for name, value in cells.items()
    )
