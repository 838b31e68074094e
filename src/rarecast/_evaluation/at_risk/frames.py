"""The section on times at risk, as the frames of a report's curves."""

from itertools import zip_longest

import polars as pl
from msgspec import structs

from rarecast._evaluation.at_risk.results import CountBand, TimeAtRisk

CURVE_FIELDS = {
    "counts_by_risk": "by_rate",
    "counts_by_exposure": "by_exposure",
    "incidence": "incidence",
}


def at_risk_frame(section: TimeAtRisk, name: str) -> pl.DataFrame:
    """Return one of the curves that the section has."""
    if name == "incidence":
        points = [
            (index, band.threshold, *point)
            for index, band in enumerate(section.incidence, 1)
            for point in zip_longest(section.times, band.predicted, band.observed)
        ]
        columns = dict.fromkeys(("threshold", "time", "predicted", "observed"), pl.Float64)
        return pl.DataFrame(points, {"band": pl.Int64, **columns}, orient="row")
    schema = {f: pl.Int64 if f == "rows" else pl.Float64 for f in CountBand.__struct_fields__}
    bands = list(map(structs.astuple, getattr(section, CURVE_FIELDS[name])))
    ratio = pl.when(pl.col("observed") > 0).then(pl.col("expected") / pl.col("observed"))
    return pl.DataFrame(bands, schema, orient="row").select(
        pl.int_range(1, pl.len() + 1).alias("band"),
        pl.exclude("lower", "upper"),
        ratio.alias("expected_over_observed"),
        "lower",
        "upper",
    )
