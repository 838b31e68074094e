"""The results of training, comparing or evaluating."""

from typing import Any

import polars as pl
from msgspec.structs import astuple

from rarecast._core.findings import Finding
from rarecast._evaluation.evidence import Evidence
from rarecast._render.data import evidence_dict

_METRIC_COLUMNS = {
    "model": pl.String,
    "metric": pl.String,
    "estimate": pl.Float64,
    "lower": pl.Float64,
    "upper": pl.Float64,
    "method": pl.String,
    "reason": pl.String,
}


class Report:
    """Metrics with intervals, findings and curves for one or more models on one set of rows."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence

    @property
    def metrics(self) -> pl.DataFrame:
        """A row for each model and metric; ``reason`` says why an estimate is null."""
        rows = [astuple(e)[: len(_METRIC_COLUMNS)] for e in self._evidence.estimates]
        return pl.DataFrame(rows, schema=_METRIC_COLUMNS, orient="row")

    @property
    def findings(self) -> list[Finding]:
        """What a reader should know, each with a ``code``, a ``level`` and a ``message``."""
        return list(self._evidence.findings)

    def curve(self, name: str) -> pl.DataFrame:
        """Return the points of a curve."""
        from rarecast._evaluation.curves import curve

        return curve(self._evidence, name)

    def to_dict(self) -> dict[str, Any]:
        """Return the results as strict JSON values."""
        return evidence_dict(self._evidence)

    def __repr__(self) -> str:
        return "\n".join(f"{e.model} {e.metric} {e.estimate}" for e in self._evidence.estimates)
