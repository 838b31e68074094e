"""The section of the evidence on times at risk, which a model file also stores."""

from msgspec import Struct


class CountBand(Struct, frozen=True):
    """The events of the rows in one range of rates, or of exposures."""

    lowest: float
    highest: float
    rows: int
    exposure: float
    expected: float
    observed: float
    lower: float | None  # the interval of the expected over the observed
    upper: float | None


class IncidenceBand(Struct, frozen=True):
    """The risk by each of some times, of the rows in one range of probabilities."""

    threshold: float  # its lowest probability
    predicted: tuple[float, ...]
    observed: tuple[float, ...]  # as far as enough rows were followed


class TimeAtRisk(Struct, frozen=True):
    """What was expected and what happened, for an exposure or else within a horizon."""

    column: str
    by_rate: tuple[CountBand, ...] = ()  # the highest first
    by_exposure: tuple[CountBand, ...] = ()  # the shortest first
    horizon: float | None = None
    competing: tuple[str, ...] = ()
    censored_share: float = 0.0
    times: tuple[float, ...] = ()
    incidence: tuple[IncidenceBand, ...] = ()  # the riskiest first
