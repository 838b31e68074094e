"""How a model was made, in words for its report."""

import platform
from contextlib import suppress
from pathlib import PurePath

import numpy as np
import polars as pl

import rarecast
from rarecast._calibration.calibration_map import CalibrationMap
from rarecast._dataset.prepare import PreparedData
from rarecast._learners.lightgbm.learner import import_lightgbm
from rarecast._model.model import FrozenModel
from rarecast._training.fitting import Fitted
from rarecast._training.fold_data import FeatureSpec

_SAMPLING = {
    "none": "none: every row is used",
    "uniform": "every event, and {:.3g}% of the non-events at random, corrected bag by bag",
    "guided": "every event, and {:.3g}% of the non-events, mostly hard ones, corrected row by row",
}
_FORMULAS = {
    "difference": "{} - {}",
    "ratio": "{} / {}",
    "log_ratio": "log({} / {})",
    "departure": "{1} against the usual for its {0}",
    "count": "size of each {}",
    "risk": "event rate of each {}",
    "weekday": "weekday of {}",
    "day_of_year": "day of the year of {}",
    "day": "day of the month of {}",
    "hour": "hour of {}",
}


def describe_study(data: PreparedData, test_rows: int) -> dict[str, str]:
    """Describe the data and the split."""
    split, roles = data.split, data.source.reader.roles
    name, used = PurePath(data.source.name).name, len(data.schema.inputs)
    which = f'the latest by "{roles.time.name}"' if roles.time else "drawn at random"
    parts = [f"{test_rows:,} test rows, {which}" if test_rows else "no test rows"]
    parts.append(f"{len(split.validated)} validation folds" + ", forward in time" * split.forward)
    if roles.group:
        parts.append(f'each "{roles.group.name}" kept on one side')
    return {
        "data": f"{name}: {data.rows:,} labelled rows, {used:,} columns used",
        "target": roles.target.name,
        **({"weights": roles.weight.name} if roles.weight else {}),
        "split": "; ".join(parts),
        "seed": str(split.seed),
        "versions": _versions(),
    }


def _versions() -> str:
    """Ask the modules, as a package may be bundled or installed under another name."""
    modules = [rarecast, np, pl]
    with suppress(ImportError):  # the logistic learner can do without it
        modules.insert(1, import_lightgbm())
    named = [f"{module.__name__} {module.__version__}" for module in modules]
    return ", ".join([*named, f"Python {platform.python_version()}"])


def describe_recipe(data: PreparedData, fitted: Fitted, model: FrozenModel) -> dict[str, str]:
    """Describe what was chosen."""
    kept = {name: weight for name, weight in fitted.weights.items() if weight}
    learner = ", ".join(
        f"{name} ({weight / sum(kept.values()):.0%})" for name, weight in kept.items()
    )
    if dropped := [name for name in fitted.weights if name not in kept]:
        learner += f"; tried and dropped: {', '.join(dropped)}"
    derived = _formulas([column.name for column in data.schema.columns], fitted.spec)
    return {
        "learner": f"a blend of {learner}"
        if len(fitted.weights) > 1
        else next(iter(fitted.weights)),
        "sampling": _SAMPLING[fitted.sampling].format(100 * fitted.keep_rate),
        "bags": str(len(fitted.final)),
        **({"derived_features": "; ".join(derived)} if derived else {}),
        "calibration": _calibration(model.calibration),
    }


def _formulas(inputs: list[str], spec: FeatureSpec) -> list[str]:
    names = list(inputs)
    for feature in spec.derived:
        names.append(_FORMULAS[feature.operation].format(*(names[j] for j in feature.operands)))
    for each in spec.encodings:
        number = "" if each.number is None else names[each.number]
        names.append(_FORMULAS[each.kind].format(names[each.category], number))
    return names[len(inputs) :]


def _calibration(fitted: CalibrationMap) -> str:
    if fitted.method != "auto":
        return fitted.method
    if fitted.bend:
        return "auto, which chose a beta curve"
    return f"auto, which chose {'a sigmoid' if fitted.slope != 1 else 'a change of level alone'}"
