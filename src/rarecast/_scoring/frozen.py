"""Everything that scoring needs, and nothing that training does."""

from msgspec import Struct

from rarecast._calibration.maps import CalibrationMap
from rarecast._core.labels import Classes
from rarecast._features.derived import Derived
from rarecast._features.drift import Profile
from rarecast._features.schema import Schema
from rarecast._scoring.ensemble import Ensemble
from rarecast._thresholds.decision import Decision


class FrozenModel(Struct, frozen=True, eq=False):
    """The steps from a row to a decision, in order.

    Any object whose ``scorer()`` has ``log_odds(matrix)`` may stand in for the ensemble, at the
    price of saving and of reasons.
    """

    schema: Schema
    derived: tuple[Derived, ...]
    ensemble: Ensemble
    calibration: CalibrationMap
    decision: Decision
    classes: Classes
    profile: Profile | None = None
