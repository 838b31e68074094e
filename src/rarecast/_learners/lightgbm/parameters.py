"""Checking ``learner_params``, since LightGBM silently ignores a misspelt or idle parameter."""

from collections.abc import Mapping
from functools import cache
from numbers import Real
from typing import Any

import numpy as np

from rarecast._core.errors import UsageError, did_you_mean
from rarecast._learners.lightgbm.learner import import_lightgbm, with_enough_rows
from rarecast._learners.lightgbm.parser import read_settings

# Each parameter's aliases. The parameters that a model's text does not record are listed too, with
# or without an alias.
ALIASES = {
    "bagging_fraction": "bagging sub_row subsample",
    "bagging_freq": "subsample_freq",
    "bagging_seed": "bagging_fraction_seed",
    "bin_construct_sample_cnt": "subsample_for_bin",
    "boosting": "boost boosting_type",
    "categorical_feature": "cat_column cat_feature categorical_column categorical_features",
    "config": "config_file",
    "convert_model": "convert_model_file",
    "convert_model_language": "",
    "data": "data_filename train train_data train_data_file",
    "data_random_seed": "data_seed",
    "device_type": "device",
    "drop_rate": "rate_drop",
    "early_stopping_round": "early_stopping early_stopping_rounds n_iter_no_change",
    "enable_bundle": "bundle is_enable_bundle",
    "eval_at": "map_at map_eval_at ndcg_at ndcg_eval_at",
    "extra_trees": "extra_tree",
    "feature_contri": "fc feature_contrib feature_penalty fp",
    "feature_fraction": "colsample_bytree sub_feature",
    "feature_fraction_bynode": "colsample_bynode sub_feature_bynode",
    "forcedsplits_filename": "forced_splits forced_splits_file forced_splits_filename fs",
    "group_column": "group group_id query query_column query_id",
    "header": "has_header",
    "histogram_pool_size": "hist_pool_size",
    "ignore_column": "blacklist ignore_feature",
    "input_model": "model_in model_input",
    "is_enable_sparse": "enable_sparse is_sparse sparse",
    "is_provide_training_metric": "is_training_metric train_metric training_metric",
    "is_unbalance": "unbalance unbalanced_sets",
    "label_column": "label",
    "lambda_l1": "l1_regularization reg_alpha",
    "lambda_l2": "l2_regularization lambda reg_lambda",
    "learning_rate": "eta shrinkage_rate",
    "linear_tree": "linear_trees",
    "local_listen_port": "local_port port",
    "machine_list_filename": "machine_list machine_list_file mlist",
    "machines": "nodes workers",
    "max_bin": "max_bins",
    "max_delta_step": "max_leaf_output max_tree_output",
    "metric": "metric_types metrics",
    "metric_freq": "output_freq",
    "min_data_in_leaf": "min_child_samples min_data min_data_per_leaf min_samples_leaf",
    "min_gain_to_split": "min_split_gain",
    "min_sum_hessian_in_leaf": (
        "min_child_weight min_hessian min_sum_hessian min_sum_hessian_per_leaf"
    ),
    "monotone_constraints": "mc monotone_constraint monotonic_cst",
    "monotone_constraints_method": "mc_method monotone_constraining_method",
    "monotone_penalty": "mc_penalty monotone_splits_penalty ms_penalty",
    "neg_bagging_fraction": "neg_bagging neg_sub_row neg_subsample",
    "num_class": "num_classes",
    "num_iteration_predict": "",
    "num_iterations": (
        "max_iter n_estimators n_iter nrounds num_boost_round num_iteration num_round num_rounds "
        "num_tree num_trees"
    ),
    "num_leaves": "max_leaf max_leaf_nodes max_leaves num_leaf",
    "num_machines": "num_machine",
    "num_threads": "n_jobs nthread nthreads num_thread",
    "objective": "app application loss objective_type",
    "output_model": "model_out model_output",
    "output_result": (
        "name_pred pred_name predict_name predict_result prediction_name prediction_result"
    ),
    "pos_bagging_fraction": "pos_bagging pos_sub_row pos_subsample",
    "pre_partition": "is_pre_partition",
    "pred_early_stop": "",
    "pred_early_stop_freq": "",
    "pred_early_stop_margin": "",
    "predict_contrib": "contrib is_predict_contrib",
    "predict_disable_shape_check": "",
    "predict_leaf_index": "is_predict_leaf_index leaf_index",
    "predict_raw_score": "is_predict_raw_score predict_rawscore raw_score",
    "save_binary": "is_save_binary is_save_binary_file",
    "seed": "random_seed random_state",
    "snapshot_freq": "save_period",
    "start_iteration_predict": "",
    "task": "task_type",
    "top_k": "topk",
    "tree_learner": "tree tree_learner_type tree_type",
    "two_round": "two_round_loading use_two_round_loading",
    "valid": "test test_data test_data_file valid_data valid_data_file valid_filenames",
    "verbosity": "verbose",
    "weight_column": "weight",
}

_REFUSED = {
    "it would bias the probabilities, and sampling already deals with the imbalance": (
        "is_unbalance scale_pos_weight neg_bagging_fraction pos_bagging_fraction class_weight"
    ),
    "the model must be a sum of plain trees that gives log-odds": (
        "objective boosting num_class sigmoid linear_tree"
    ),
    "the number of rounds is chosen by log loss": "metric",
    "it refers to columns by position, and LightGBM is given features of rarecast's making": (
        "categorical_feature interaction_constraints feature_contri "
        "max_bin_by_feature forcedsplits_filename forcedbins_filename ignore_column "
        "cegb_penalty_feature_lazy cegb_penalty_feature_coupled"
    ),
    "n_jobs and client say where the work runs": (
        "num_threads tree_learner num_machines machines machine_list_filename local_listen_port"
    ),
    "monotone (--monotone) does that, by the columns' names": "monotone_constraints",
    "random_state sets the seed": "seed",
    'it belongs to learner="logistic"': "C",
    "it is for LightGBM's own reading of files, and would have no effect": (
        "config data valid input_model label_column weight_column group_column"
    ),
    "it is for LightGBM's own scoring, and would have no effect": (
        "num_iteration_predict start_iteration_predict pred_early_stop predict_raw_score "
        "predict_leaf_index predict_contrib"
    ),
}
# Parameters that would have no effect, by the reason. They are accepted at LightGBM's defaults.
_IDLE = {
    'boosting="dart", which is not supported': (
        "drop_rate max_drop skip_drop xgboost_dart_mode uniform_drop drop_seed"
    ),
    "linear trees, which are not supported": "linear_lambda",
    "another objective (the penalties are lambda_l1 and lambda_l2)": (
        "alpha reg_sqrt fair_c poisson_max_delta_step tweedie_variance_power label_gain "
        "lambdarank_truncation_level lambdarank_norm lambdarank_position_bias_regularization "
        "bagging_by_query"
    ),
    "a model with no initial scores, and rarecast sets those": "boost_from_average",
    "LightGBM's refit": "refit_decay_rate",
}
# Parameters that have no effect until another is set, keyed by the parameter that they need.
_SWITCHED_ON_BY = {
    "data_sample_strategy": "top_rate other_rate",
    "use_quantized_grad": "num_grad_quant_bins quant_train_renew_leaf stochastic_rounding",
    "cegb_penalty_split": "cegb_tradeoff",
}
# The values of refused parameters that change nothing, and so are accepted. So is an empty value.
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
    "num_iteration_predict": (-1, 0),
    "start_iteration_predict": (0,),
    "pred_early_stop": (False, "false"),
    "predict_raw_score": (False, "false"),
    "predict_leaf_index": (False, "false"),
    "predict_contrib": (False, "false"),
}
_REASONS = {name: reason for reason, names in _REFUSED.items() for name in names.split()}
_MAIN_NAMES = {
    alias: name for name, aliases in ALIASES.items() for alias in (name, *aliases.split())
}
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
    for name, minimum in (("num_iterations", 1), ("early_stopping_round", 0)):
        if not isinstance(value := parameters.get(name, minimum), Real) or value < minimum:
            raise UsageError(f"learner_params: {name} is {value!r}. Give {minimum} or more.")
    if parameters.get("force_row_wise") in (True, "true"):
        # True is our default, and LightGBM refuses both at once.
        parameters.setdefault("force_col_wise", False)
    settings = _recorded_settings(parameters)
    changed = {name for name in parameters if settings.get(name) != _default_settings().get(name)}
    _refuse_idle(changed)
    if "bagging_fraction" in changed and int(settings["bagging_freq"]) <= 0:
        parameters["bagging_freq"] = 1  # without this, LightGBM uses every row
        _recorded_settings(parameters)
    return parameters


def _refuse_idle(changed: set[str]) -> None:
    """Refuse the parameters that are not at their defaults, and yet would change nothing."""
    switched_off = {
        f"a model with {switch}, which is not set": names
        for switch, names in _SWITCHED_ON_BY.items()
        if switch not in changed
    }
    for subject, names in (_IDLE | switched_off).items():
        if idle := sorted(changed.intersection(names.split())):
            raise UsageError(
                f'learner_params: leave out "{idle[0]}", which would have no effect. It applies '
                f"only to {subject}."
            )


def _main_name(key: str) -> str:
    if key in _MAIN_NAMES or key in _REASONS or key == _NOT_FOR_TRAINING:
        return _MAIN_NAMES.get(key, key)
    if key not in _default_settings():
        raise UsageError(
            f'learner_params: LightGBM has no parameter "{key}".'
            + (
                did_you_mean(str(key), sorted({*_MAIN_NAMES, *_default_settings()}))
                or " See its list of parameters."
            )
        )
    return key


@cache
def _default_settings() -> Mapping[str, str]:
    """Ask the installed LightGBM, so that a parameter new in that version is accepted."""
    return _recorded_settings({})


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


def _recorded_settings(parameters: Mapping[str, Any]) -> dict[str, str]:
    """Have LightGBM check the values before the table is read. Return them as it spells them."""
    lightgbm = import_lightgbm()
    trial = {**parameters, "objective": "binary", "verbosity": -1, "num_threads": 1}
    try:
        rows = lightgbm.Dataset(np.eye(2), [0, 1], params=trial).construct()
        return read_settings(lightgbm.Booster(with_enough_rows(trial, 2), rows).model_to_string())
    except (lightgbm.basic.LightGBMError, TypeError) as error:
        reason = str(error).split(" at /")[0].strip()
        raise UsageError(f"learner_params: LightGBM refuses a value: {reason}") from None
