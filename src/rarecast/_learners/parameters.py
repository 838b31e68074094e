"""Checking ``learner_params``, since LightGBM ignores a misspelt one in silence."""

from collections.abc import Mapping
from functools import cache
from numbers import Real
from typing import Any

import numpy as np

from rarecast._core.errors import UsageError, did_you_mean
from rarecast._learners.aliases import ALIASES
from rarecast._learners.boosting import import_lightgbm, with_enough_rows
from rarecast._learners.freeze import read_settings

_REFUSED = {
    "it would bias the probabilities, and sampling already deals with the imbalance": (
        "is_unbalance scale_pos_weight neg_bagging_fraction pos_bagging_fraction class_weight"
    ),
    "the model must be a sum of plain trees that gives log-odds": (
        "objective boosting num_class sigmoid linear_tree"
    ),
    "the number of rounds is chosen by log loss": "metric",
    "it refers to columns by position, and LightGBM is given features of rarecast's making": (
        "categorical_feature monotone_constraints interaction_constraints feature_contri "
        "max_bin_by_feature forcedsplits_filename forcedbins_filename ignore_column "
        "cegb_penalty_feature_lazy cegb_penalty_feature_coupled"
    ),
    "n_jobs and client say where the work runs": (
        "num_threads tree_learner num_machines machines machine_list_filename local_listen_port"
    ),
    "random_state sets the seed": "seed",
    'it belongs to learner="logistic"': "C",
}
# Values of those that ask for what happens anyway. Nor does an empty value ask for anything.
_NEUTRAL: dict[str, tuple[object, ...]] = {
    "is_unbalance": (False, "false"),
    "scale_pos_weight": (1,),
    "neg_bagging_fraction": (1,),
    "pos_bagging_fraction": (1,),
    "objective": ("binary",),
    "boosting": ("gbdt", "gbrt"),
    "num_class": (1,),
    "sigmoid": (1,),
    "linear_tree": (False, "false"),
    "metric": ("binary_logloss", "binary"),
    "categorical_feature": ("auto",),
    "monotone_constraints": (0,),
    "feature_contri": (1,),
    "num_threads": (-1, 0, 1),
    "tree_learner": ("serial",),
    "num_machines": (1,),
}
_REASONS = {name: reason for reason, names in _REFUSED.items() for name in names.split()}
_MAIN_NAMES = {alias: name for name, each in ALIASES.items() for alias in (name, *each.split())}
_NOT_FOR_TRAINING = "importance_type"  # LGBMClassifier's, for its feature_importances_


def boosting_parameters(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return LightGBM's parameters under their main names, less those that change nothing."""
    if not given:
        return {}
    parameters: dict[str, Any] = {}
    for key, value in given.items():
        name = _main_name(key)
        if value is None or name == _NOT_FOR_TRAINING:
            continue
        if name in _REASONS:
            if not _is_neutral(name, value):
                raise UsageError(f'learner_params: leave out "{key}", because {_REASONS[name]}.')
        elif name not in parameters:
            parameters[name] = value
        elif not np.array_equal(parameters[name], value):
            raise UsageError(f'learner_params: "{key}" sets {name} a second time. Keep one.')
    for name, least in (("num_iterations", 1), ("early_stopping_round", 0)):
        if not isinstance(value := parameters.get(name, least), Real) or value < least:
            raise UsageError(f"learner_params: {name} is {value!r}. Give {least} or more.")
    if parameters.get("force_row_wise") in (True, "true"):
        parameters.setdefault("force_col_wise", False)  # our default, and LightGBM refuses both
    _try_out(parameters)
    return parameters


def _main_name(key: str) -> str:
    if key in _MAIN_NAMES or key in _REASONS or key == _NOT_FOR_TRAINING:
        return _MAIN_NAMES.get(key, key)
    if key not in _recorded_names():
        raise UsageError(
            f'learner_params: LightGBM has no parameter "{key}".'
            + (
                did_you_mean(str(key), sorted({*_MAIN_NAMES, *_recorded_names()}))
                or " See its list of parameters."
            )
        )
    return key


@cache
def _recorded_names() -> frozenset[str]:
    """Ask the installed LightGBM, so that a parameter that it has gained is accepted."""
    return frozenset(read_settings(_try_out({}).model_to_string()))


def _is_neutral(name: str, value: object) -> bool:
    items = value if isinstance(value, list | tuple | set | np.ndarray) else [value]
    return all(
        isinstance(item, str | Real | np.bool_)
        and (item.lower() if isinstance(item, str) else item) in ("", *_NEUTRAL.get(name, ()))
        for item in items
    )


def logistic_strength(given: Mapping[str, Any]) -> float:
    """Return C, the inverse of the ridge penalty, as scikit-learn defines it."""
    if unknown := [key for key in given if key != "C" and given[key] is not None]:
        raise UsageError(
            f'learner_params: the logistic learner has no parameter "{unknown[0]}". Its only one '
            'is "C"; class weights would bias the probabilities.'
        )
    strength = given.get("C", 1.0)
    if not isinstance(strength, Real) or not float(strength) > 0:
        raise UsageError(f"learner_params: C is {strength!r}. Give a number above 0.")
    return min(float(strength), 1e8)  # some penalty must remain, for one-hot columns are collinear


def _try_out(parameters: Mapping[str, Any]) -> Any:
    """Let LightGBM judge the values now, and not after the table has been read."""
    lightgbm = import_lightgbm()
    trial = {**parameters, "objective": "binary", "verbosity": -1, "num_threads": 1}
    try:
        rows = lightgbm.Dataset(np.eye(2), [0, 1], params=trial).construct()
        return lightgbm.Booster(with_enough_rows(trial, 2), rows)
    except (lightgbm.basic.LightGBMError, TypeError) as error:
        reason = str(error).split(" at /")[0].strip()
        raise UsageError(f"learner_params: LightGBM refuses a value: {reason}") from None
