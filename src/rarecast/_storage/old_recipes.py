"""What is known of the recipe of a model whose release recorded none."""

from typing import Any

from msgspec import structs

from rarecast._evaluation.results import Provenance, Recipe
from rarecast._model.artifact import Artifact

_LEARNERS = {"LightGBM": "lightgbm", "logistic regression": "logistic"}


def with_known_recipe(artifact: Artifact) -> Artifact:
    """Give a trained model that has no recipe the options that its file shows."""
    provenance = artifact.record.provenance
    if provenance.recipe or provenance.target is None or artifact.roles is None:
        return artifact
    recipe, evidence = Recipe(_options(artifact), _versions(provenance)), artifact.evidence
    provenance = structs.replace(provenance, recipe=recipe)
    return structs.replace(
        artifact,
        record=structs.replace(artifact.record, provenance=provenance),
        evidence=evidence
        and structs.replace(
            evidence, provenance=structs.replace(evidence.provenance, recipe=recipe)
        ),
    )


def _options(artifact: Artifact) -> dict[str, Any]:
    model, roles, provenance = artifact.model, artifact.roles, artifact.record.provenance
    training, text = provenance.training, provenance.text
    assert roles is not None
    columns = {"sample_weight": roles.weight, "groups": roles.group, "time": roles.time}
    options: dict[str, Any] = {"pos_label": model.classes.positive}
    options |= {keyword: column.name if column else None for keyword, column in columns.items()}
    if training:
        options |= {"entities": list(training.entities), "label_delay": roles.label_delay}
    learner = text.get("learner", "")
    if learner.startswith("a blend of") or (training and len(training.learners) > 1):
        options["learner"] = "auto"
    elif known := _LEARNERS.get(next(iter(training.learners), "") if training else learner):
        options["learner"] = known
    if not (provenance.retunings or "retuned" in text):  # which replaced those of training
        options |= {"calibration": model.calibration.method, "threshold": model.decision.rule}
    options["refit"] = bool(training and training.refitted)
    if training or text.get("seed", "").isdecimal():
        options["random_state"] = training.seed if training else int(text["seed"])
    return options


def _versions(provenance: Provenance) -> dict[str, str]:
    if provenance.training:
        return provenance.training.versions
    pairs = (each.partition(" ") for each in provenance.text.get("versions", "").split(", "))
    return {name: version for name, _, version in pairs if version}
