"""A column's shape on the scale of a model's probabilities, and as a frame."""

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._calibration.calibration_map import CalibrationMap
from rarecast._core.duration import DAY, HOUR
from rarecast._evaluation.results import Shape


def calibrated(shape: Shape, calibration: CalibrationMap, typical: float) -> Shape:
    """Return the effects in calibrated log-odds, for a row whose own are otherwise ``typical``."""
    effect = calibration.log_odds(typical + shape.effect)
    return structs.replace(shape, effect=effect - np.average(effect, weights=shape.share + 1e-12))


def shape_frame(shape: Shape) -> pl.DataFrame:
    """Return a row for each value, which has its column's own type. A missing one is null."""
    values = pl.Series(shape.values, nan_to_null=True)
    match shape.column.kind:
        case "category":
            values = pl.Series([label or None for label in shape.labels], dtype=pl.String)
        case "date":
            values = (values * DAY).round().cast(pl.Int64).cast(pl.Datetime("us"))
        case "time":
            values = (values * HOUR).round().cast(pl.Int64).cast(pl.Datetime("us")).dt.time()
    return pl.DataFrame({"value": values, "effect": shape.effect, "share": shape.share})
