"""A pass that samples a table's scored rows, to estimate how they were censored."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._core.column import Column, Roles
from rarecast._core.hashing import draw
from rarecast._roles.columns import times_of
from rarecast._rows.censoring import FollowedRows
from rarecast._rows.row_key import cell_keys
from rarecast._rows.targets import Targets
from rarecast._tables.table import Batch

_SAMPLED_ROWS = 100_000  # beside the events


@dataclass(frozen=True)
class CensoringPlan:
    """What may predict censoring, beside the inputs and the score.

    Figures are also given for segments and for periods, and each of those needs weights that suit
    its own censoring.
    """

    rows: int
    time: Column | None = None
    segments: Column | None = None
    period_starts: Sequence[float] = ()

    @classmethod
    def of(
        cls, roles: Roles, rows: int, time: Column | None, by: str | None, inputs: Sequence[Column]
    ) -> "CensoringPlan | None":
        """Plan for a table, if its rows have durations. A column is read in only one way."""
        if roles.follow_up is None:
            return None
        read = [*inputs, time, roles.weight, roles.group, roles.time_at_risk]
        known = {column.name: column for column in read if column}
        return cls(rows, time, known.get(by, Column(by, "category")) if by else None)

    @property
    def columns(self) -> list[Column]:
        """The columns to read."""
        return list(filter(None, (self.time, self.segments)))

    @property
    def keep_rate(self) -> float:
        """A non-event's chance of being in the sample."""
        return min(1.0, _SAMPLED_ROWS / max(self.rows, 1))

    def sampled(self, rows: Targets) -> Targets:
        """Keep the events and some other rows, weighted to stand for all."""
        chance = np.where(rows.event, 1, self.keep_rate)
        return rows.reweighted(1 / chance).take(draw(0, "censoring", rows.position) < chance)

    def are_categories(self, inputs: Sequence[Column]) -> list[bool]:
        """Say which covariates are categories."""
        return [column.kind == "category" for column in (*inputs, *self.columns)]

    def followed(
        self, targets: Targets, probability: Floats, inputs: Floats, batch: Batch
    ) -> FollowedRows:
        """Gather the covariates of some rows."""
        covariates, period = list(inputs.T), np.zeros(len(targets), np.int64)
        if self.time:
            covariates.append(times := times_of(batch, self.time))
            period = np.searchsorted(self.period_starts[1:], times, "right")
        if self.segments:
            covariates.append(cell_keys(batch.frame, self.segments).astype(np.float64))
        return FollowedRows(targets, probability, covariates, period)


def joined(parts: Sequence[FollowedRows]) -> FollowedRows:
    """Concatenate the samples of several batches."""
    targets, probability, covariates, period = zip(*parts, strict=True)
    return FollowedRows(
        Targets.concatenate(targets),
        np.concatenate(probability),
        [np.concatenate(column) for column in zip(*covariates, strict=True)],
        np.concatenate(period),
    )
