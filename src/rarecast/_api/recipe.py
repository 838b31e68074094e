"""The options of a training, as JSON values that `train` accepts."""

import math
import os
import sys
from collections.abc import Mapping
from dataclasses import fields
from numbers import Integral, Real
from typing import Any

import numpy as np

from rarecast._dataset.config import DataConfig
from rarecast._evaluation.results import Recipe
from rarecast._tables.options import ReadOptions
from rarecast._tables.table import Table

_NOT_READING = ("types", "allow", "keeps_empty_rows")  # options of training, or set by scoring
_READING = [each.name for each in fields(ReadOptions) if each.name not in _NOT_READING]


def recipe_of(given: Mapping[str, Any], data_config: DataConfig, table: Table) -> Recipe:
    """Record a call of `train` or of the classifier, whose checked arguments are ``given``.

    Every keyword of `train` has a line, but for n_jobs, client and progress: they change no result.
    """
    delay, (learner, parameters, versions) = data_config.label_delay, _learner(given)
    options = {
        "pos_label": data_config.pos_label,
        "ignore": data_config.ignore,
        "types": table.stated_kinds(data_config.types) or None,
        "sample_weight": data_config.sample_weight,
        "groups": data_config.groups,
        "time": data_config.time,
        "entities": data_config.entities,
        "label_delay": None if delay is None else delay.value,
        "by": data_config.by,
        "learner": learner,
        "learner_params": parameters or None,
        "monotone": data_config.monotone or None,
        "sampling": given["sampling"],
        "negatives_per_positive": given["negatives_per_positive"],
        "n_bags": given["n_bags"],
        "calibration": given["calibration"],
        "threshold": given["threshold"],
        "test_size": "auto" if data_config.test_size is None else data_config.test_size,
        "refit": data_config.refit,
        "allow": sorted(table.allow),
        "random_state": data_config.seed,
    }
    reading = {name: getattr(table.options, name) for name in _READING}
    return Recipe(
        _json_value(options),
        versions,
        reading=_json_value({name: value for name, value in reading.items() if value is not None}),
    )


def _learner(given: Mapping[str, Any]) -> tuple[str, dict[str, Any], dict[str, str]]:
    """Return the learner's name, its parameters but for paths, and any other library's version."""
    learner, parameters, versions = given["learner"], dict(given["learner_params"] or {}), {}
    if not isinstance(learner, str):
        kind = type(learner)
        parameters = learner.get_params(deep=True) | parameters
        # A nested estimator's own parameters are listed, and other objects have no JSON form.
        plain = str | Real | np.bool_ | None
        parameters = {name: value for name, value in parameters.items() if isinstance(value, plain)}
        learner, package = f"{kind.__module__}.{kind.__qualname__}", kind.__module__.split(".")[0]
        for name in ("sklearn", package):
            if version := getattr(sys.modules.get(name), "__version__", None):
                versions[name] = str(version)
    return learner, {k: v for k, v in parameters.items() if not _is_path(v)}, versions


def _is_path(value: object) -> bool:
    return isinstance(value, os.PathLike) or (isinstance(value, str) and bool({*"/\\"} & {*value}))


def _json_value(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [_json_value(item) for item in value]
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):  # JSON has no infinity, and the largest float acts the same
        largest = sys.float_info.max
        return None if math.isnan(value) else min(max(float(value), -largest), largest)
    return str(value)
