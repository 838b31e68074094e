"""A column's shape on the scale of a model's probabilities, and as a frame."""

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._calibration.calibration_map import HIGHEST, LOWEST, CalibrationMap
from rarecast._core.arrays import Floats
from rarecast._core.time.duration import DAY, HOUR
from rarecast._evaluation.results import CalibrationCurve, Shape

_CURVE_POINTS = 200


def calibrated(shape: Shape, calibration: CalibrationMap) -> Shape:
    """Apply a calibration's slope, unless the calibration bends: effects would not add up."""
    slope = 1 if _bends(calibration) else calibration.slope
    return structs.replace(shape, effect=shape.effect * slope)


def calibration_curve(calibration: CalibrationMap, log_odds: Floats) -> CalibrationCurve | None:
    """Trace a calibration over the range of these scores, if the shapes do not include it."""
    if not _bends(calibration):
        return None
    scores = log_odds.clip(LOWEST, HIGHEST)
    before = np.linspace(scores.min(), scores.max(), _CURVE_POINTS)
    return CalibrationCurve(before, calibration.log_odds(before))


def _bends(calibration: CalibrationMap) -> bool:
    return bool(calibration.bend or len(calibration.knots))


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
