"""What training returns, a `Model` wraps and a model file holds."""

from msgspec import Struct

from rarecast._core.columns import Column
from rarecast._evaluation.evidence import Evidence
from rarecast._metrics.scored import Scored
from rarecast._scoring.frozen import FrozenModel


class Roles(Struct, frozen=True):
    """The columns that are not features, but say what happened and how to count it."""

    target: Column
    weight: Column | None = None
    group: Column | None = None
    time: Column | None = None


class Trained(Struct, frozen=True, eq=False):
    """A frozen model with its evidence. A model that was trained elsewhere has only the first."""

    model: FrozenModel
    evidence: Evidence | None = None
    held_out: Scored | None = None  # pooled log-odds before calibration, for retuning
    roles: Roles | None = None
