"""Pickling models: a pickle names only a public class, and holds the model file's bytes."""

import hashlib
import io
import pickle
import sys
from typing import Any, TypeVar

from msgspec import structs

from rarecast._model.artifact import Artifact
from rarecast._model.ensemble import BagModel, Ensemble
from rarecast._model.model import FrozenModel
from rarecast._storage import manifest
from rarecast._storage.archive import encode, read_model, to_bytes
from rarecast._storage.conversion import from_stored, to_stored

C = TypeVar("C", bound=type)

_NAME_IN_ERRORS = "the pickle"
_CLASSIFIER_FIELDS = ("encoder", "classifier", "places", "slope")


def pickled_by_public_name(cls: C) -> C:
    """Have pickles name a class as ``rarecast.<name>``, so that its module is free to move."""
    # doctest would otherwise take the class for another module's, and skip its examples.
    vars(sys.modules[cls.__module__]).setdefault("__test__", {})[cls.__name__] = cls
    cls.__module__ = "rarecast"
    return cls


def model_state(artifact: Artifact) -> dict[str, Any]:
    """Return the file's bytes, and each bag model's scikit-learn classifiers, if any."""
    model, classifiers = _without_classifiers(artifact.model)
    return {
        "file": to_bytes(structs.replace(artifact, model=model), _NAME_IN_ERRORS),
        "sklearn": classifiers,
    }


def model_from_state(state: dict[str, Any]) -> Artifact:
    """Return the model that `model_state` was given."""
    return _with_classifiers(
        read_model(io.BytesIO(state["file"]), _NAME_IN_ERRORS), state["sklearn"]
    )


def from_first_release(stored: manifest.Trained) -> Artifact:
    """Return the model of a first release's pickle, which holds structs in place of the file."""
    bags = stored.model.ensemble.bags
    model = structs.replace(stored.model, ensemble=manifest.Ensemble(bags))
    classifiers = [[_fields(bag)] if isinstance(bag, manifest.ForeignBag) else [] for bag in bags]
    return _with_classifiers(from_stored(structs.replace(stored, model=model)), classifiers)


def model_digest(model: FrozenModel) -> str:
    """Identify a model, in the same way before and after it is saved."""
    plain, classifiers = _without_classifiers(model)
    content = (*encode(to_stored(plain)), pickle.dumps(classifiers) if any(classifiers) else b"")
    return hashlib.sha256(b"".join(content)).hexdigest()


def _without_classifiers(model: FrozenModel) -> tuple[FrozenModel, list[list[dict[str, Any]]]]:
    bags, classifiers = [], []
    for bag in model.ensemble.models:
        plain = tuple(component for component in bag.components if component.is_plain_data)
        bags.append(BagModel(bag.intercept, plain))
        classifiers.append(
            [_fields(component) for component in bag.components if not component.is_plain_data]
        )
    return structs.replace(model, ensemble=Ensemble(tuple(bags))), classifiers


def _with_classifiers(artifact: Artifact, classifiers: list[list[dict[str, Any]]]) -> Artifact:
    if not any(classifiers):
        return artifact
    from rarecast._learners.sklearn import SklearnComponent  # scoring must not import scikit-learn

    bags = tuple(
        BagModel(
            bag.intercept,
            (*bag.components, *(SklearnComponent(**fields) for fields in bag_classifiers)),
        )
        for bag, bag_classifiers in zip(artifact.model.ensemble.models, classifiers, strict=True)
    )
    return structs.replace(artifact, model=structs.replace(artifact.model, ensemble=Ensemble(bags)))


def _fields(classifier: object) -> dict[str, Any]:
    return {name: getattr(classifier, name) for name in _CLASSIFIER_FIELDS}
