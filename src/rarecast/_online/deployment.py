"""What a service runs: its models, how their decisions are carried out, and where they are kept."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rarecast._core.errors import UsageError, did_you_mean
from rarecast._findings.refusals import Allowed
from rarecast._history.related.joins import RowsByKey
from rarecast._model.artifact import Artifact
from rarecast._model.model import FrozenModel
from rarecast._tables.names import listed, quoted

FLAGGED = "flagged"  # the action of a two-way rule


@dataclass(frozen=True)
class Served:
    """A model, without the evidence that only its reports need."""

    artifact: Artifact
    digest: str

    @classmethod
    def of(cls, artifact: Artifact, digest: str) -> "Served":
        """Keep the model and its roles."""
        return cls(Artifact(artifact.model, roles=artifact.roles), digest)


@dataclass(frozen=True)
class Deployment:
    """Everything that a worker starts from. It pickles."""

    served: Served
    allow: Allowed = frozenset()
    store: str | None = field(default=None, repr=False)  # its address may hold a password
    id: str | None = None  # the records' own key
    shadow: Served | None = None
    blocks: frozenset[str] = frozenset()  # the actions that hide a record's outcome
    audit: float | None = None  # the share of the records to block that are let through
    lookups: Sequence[RowsByKey] = ()  # where there is no store to read them from

    @property
    def model(self) -> FrozenModel:
        """The model in use."""
        return self.served.artifact.model

    @property
    def artifacts(self) -> list[Artifact]:
        """The model in use, and then any challenger."""
        return [served.artifact for served in (self.served, self.shadow) if served]


def needs_store(model: FrozenModel) -> bool:
    """Say whether a model's scores or decisions depend on the records that came before."""
    return model.decision.competes or bool(model.history and model.history.all_features)


def checked_blocks(
    model: FrozenModel, blocks: Sequence[str], audit: float | None
) -> frozenset[str]:
    """Refuse actions that the model's rule does not take."""
    if audit is not None and not blocks:
        raise UsageError(
            "--audit lets some blocked records through. Name that action with --blocks."
        )
    if blocks and model.decision.competes:
        raise UsageError(
            f"--blocks needs a decision at once, and the queue {model.decision.rule} makes none "
            "until its period ends. Leave it out, or retune the model to another rule."
        )
    actions = model.decision.parsed.actions[1:] or (FLAGGED,)
    for name in (name for name in blocks if name not in actions):
        raise UsageError(
            f"--blocks is {quoted(name)}, and the model's rule can block only by {listed(actions)}."
            f"{did_you_mean(name, actions)}"
        )
    return frozenset(blocks)
