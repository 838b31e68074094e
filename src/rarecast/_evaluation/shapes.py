"""A column's shape on the scale of a model's probabilities, and as a frame."""

import polars as pl
from msgspec import structs

from rarecast._calibration.calibration_map import CalibrationMap
from rarecast._core.time.duration import DAY, HOUR
from rarecast._evaluation.results import Shape


def calibrated(shape: Shape, calibration: CalibrationMap) -> Shape:
    """Apply a calibration's slope, unless the calibration bends: effects would not add up."""
    is_straight = not (calibration.bend or len(calibration.knots))
    return structs.replace(shape, effect=shape.effect * calibration.slope) if is_straight else shape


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
