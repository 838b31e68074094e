"""The options of a training, as JSON values that `train` accepts."""

import math
import os
import platform
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

import rarecast
from rarecast._core.time.duration import Duration
from rarecast._evaluation.results import Recipe
from rarecast._learners.lightgbm.learner import import_lightgbm
from rarecast._options import KEYWORDS, TrainOptions
from rarecast._rows.fingerprint import Fingerprint
from rarecast._tables.options import ReadOptions
from rarecast._tables.table import Table

_NOT_READING = ("types", "allow", "keeps_empty_rows")  # options of training, or set by scoring
_READING = [option.name for option in fields(ReadOptions) if option.name not in _NOT_READING]


def recipe_of(options: TrainOptions, table: Table, fingerprint: Fingerprint) -> Recipe:
    """Record the keywords of a training, its table and how that was read, and the versions."""
    import numba
    import scipy

    learner, parameters, versions = _learner(options)
    types = {**(table.options.types or {}), **options.types}
    of_related = {name: kind for name, kind in types.items() if table.only_related_has(name)}
    keywords = {name: getattr(options, name) for name in KEYWORDS if name != "target"} | {
        "types": (table.stated_kinds(options.types) | of_related) or None,
        "related": {name: relation.as_given() for name, relation in options.related.items()}
        or None,
        "learner": learner,
        "learner_params": parameters or None,
        "monotone": options.monotone or None,
        "allow": sorted(table.allow),
    }
    reading = {name: getattr(table.options, name) for name in _READING}
    return Recipe(
        _json_value(keywords),
        library_versions() | {m.__name__: m.__version__ for m in (numba, scipy)} | versions,
        str(fingerprint),
        fingerprint.rows,
        fingerprint.columns,
        reading=_json_value({name: value for name, value in reading.items() if value is not None}),
        related_columns={
            name: list(related.columns)
            for name in options.related
            if (related := table.related.get(name))
        },
    )


def library_versions() -> dict[str, str]:
    """Read each module's version, as a package may be bundled or installed under another name."""
    modules = [rarecast, np, pl]
    with suppress(ImportError):  # the logistic learner can do without it
        modules.insert(1, import_lightgbm())
    packages = {module.__name__: module.__version__ for module in modules}
    return packages | {"Python": platform.python_version()}


def _learner(options: TrainOptions) -> tuple[str, dict[str, Any], dict[str, str]]:
    """Return the learner's name, its parameters but for paths, and any other library's version."""
    learner, parameters, versions = options.learner, dict(options.learner_params or {}), {}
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
    if isinstance(value, Duration):
        value = value.value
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
