"""What training returns, a `Model` wraps and a model file holds."""

from msgspec import Struct

from rarecast._core.column import Column, Roles
from rarecast._core.finding import Finding
from rarecast._evaluation.overlap import RowSketch
from rarecast._evaluation.results import Estimate, Evidence, Provenance, Shape
from rarecast._metrics.scores import Scored
from rarecast._model.model import FrozenModel
from rarecast._thresholds.refit_map import RefitMap


class TrainingRecord(Struct, frozen=True, eq=False):
    """What stays true of a model however it is retuned, and the list of its retunings."""

    provenance: Provenance = Provenance()
    importance: dict[str, float] = {}
    findings: tuple[Finding, ...] = ()  # about the table and the split
    roc_auc: Estimate | None = None  # as first measured, to compare new rows with
    events: RowSketch | None = None  # a sketch of the training events
    shapes: tuple[Shape, ...] = ()  # before calibration
    # The unweighted event rate of weighted training rows, once retune has replaced those rows.
    sampled_rate: float | None = None
    event_groups: RowSketch | None = None  # the groups of the training events
    event_parts: tuple[RowSketch, ...] = ()  # the `partial_hashes` of the training events


class TuningRecord(Struct, frozen=True, eq=False):
    """What is known of the rows that were last given to retune."""

    events: RowSketch | None = None
    findings: tuple[Finding, ...] = ()


class Artifact(Struct, frozen=True, eq=False):
    """A fitted model with its evidence and kept scores. An imported one has only ``model``."""

    model: FrozenModel
    evidence: Evidence | None = None
    held_out: Scored | None = None  # pooled log-odds before calibration, for retuning
    roles: Roles | None = None
    record: TrainingRecord = TrainingRecord()
    # The same for the test rows, on which a retuned model is evaluated. After a refit, these are
    # the tested model's log-odds, calibrated.
    test: Scored | None = None
    prevalence: float | None = None  # the event rate that `held_out` and `test` are weighted to
    # Set where `held_out` comes from rows that were given to retune.
    tuning: TuningRecord | None = None
    # The rows of `held_out` as figures see them, where labels are late or blocked.
    judged: Scored | None = None

    @property
    def time(self) -> Column | None:
        """The time column of the model's rule, or else of its training."""
        return self.model.decision.time or (self.roles.time if self.roles else None)

    @property
    def refit_map(self) -> RefitMap | None:
        """The map between thresholds, where ``test`` holds the scores of the tested model."""
        training = self.record.provenance.training
        return training.refit_map if training and self.test else None
