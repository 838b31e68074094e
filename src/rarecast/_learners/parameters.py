"""Checking ``learner_params``, since LightGBM ignores a misspelt one in silence."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from rarecast._core.errors import UsageError, did_you_mean
from rarecast._learners.boosting import import_lightgbm

_REFUSED = {
    "it would bias the probabilities, and sampling already deals with the imbalance": (
        "is_unbalance scale_pos_weight neg_bagging_fraction pos_bagging_fraction class_weight"
    ),
    "the model must be a sum of plain trees that gives log-odds": (
        "objective boosting num_class sigmoid linear_tree metric"
    ),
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


def boosting_parameters(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return LightGBM's parameters under their main names."""
    if not given:
        return {}
    aliases = import_lightgbm().basic._ConfigAliases._get_all_param_aliases()
    main_names = {alias: name for name, each in aliases.items() for alias in each}
    parameters = {}
    for key, value in given.items():
        name = main_names.get(key, key)
        for reason, refused in _REFUSED.items():
            if name in refused.split():
                raise UsageError(f'learner_params: leave out "{key}", because {reason}.')
        if key not in main_names:
            raise UsageError(
                f'learner_params: LightGBM has no parameter "{key}".'
                + (did_you_mean(str(key), main_names) or " See its list of parameters.")
            )
        if name in parameters:
            raise UsageError(f'learner_params: "{key}" sets {name} a second time. Keep one.')
        parameters[name] = value
    for name, least in (("num_iterations", 1), ("early_stopping_round", 0)):
        if not isinstance(value := parameters.get(name, least), Real) or value < least:
            raise UsageError(f"learner_params: {name} is {value!r}. Give {least} or more.")
    _try_out(parameters)
    return parameters


def logistic_strength(given: Mapping[str, Any]) -> float:
    """Return C, the inverse of the ridge penalty, as scikit-learn defines it."""
    if unknown := [key for key in given if key != "C"]:
        raise UsageError(
            f'learner_params: the logistic learner has no parameter "{unknown[0]}". Its only one '
            'is "C"; class weights would bias the probabilities.'
        )
    strength = given.get("C", 1.0)
    if not isinstance(strength, int | float) or not strength > 0:
        raise UsageError(f"learner_params: C is {strength!r}. Give a number above 0.")
    return min(float(strength), 1e8)  # some penalty must remain, for one-hot columns are collinear


def _try_out(parameters: Mapping[str, Any]) -> None:
    """Let LightGBM judge the values now, and not after the table has been read."""
    lightgbm = import_lightgbm()
    trial = {**parameters, "objective": "binary", "verbosity": -1, "num_threads": 1}
    try:
        lightgbm.Booster(trial, lightgbm.Dataset(np.eye(2), [0, 1], params=trial))
    except (lightgbm.basic.LightGBMError, TypeError) as error:
        reason = str(error).split(" at /")[0].strip()
        raise UsageError(f"learner_params: LightGBM refuses a value: {reason}") from None
