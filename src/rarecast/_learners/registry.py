"""The learners behind each value of ``learner``."""

from collections.abc import Callable, Mapping
from typing import Any

from rarecast._core.errors import UsageError, check_choice
from rarecast._learners.base import Learner
from rarecast._learners.lightgbm.learner import CombinationLearner, LightGbmLearner
from rarecast._learners.lightgbm.parameters import boosting_parameters, logistic_strength
from rarecast._learners.linear.learners import AdditiveLearner, GamLearner, LogisticLearner
from rarecast._learners.sklearn import SklearnLearner

# Small trees take larger steps, and fewer of them, at no cost in log loss.
_SMALL = {"learning_rate": 0.15, "early_stopping_round": 20}
_SINGLE = {"num_leaves": 10, **_SMALL}
# Each learner is good where another is weak: at interactions, at weak signal, at smooth boundaries.
_DEEP = {"num_leaves": 31, "lambda_l2": 1.0, "min_sum_hessian_in_leaf": 0.01, "learning_rate": 0.08}
_SHALLOW = {"num_leaves": 6, **_SMALL}
_RANDOMISED = {"num_leaves": 31, "extra_trees": True}
# The combinations are many and alike, so each tree sees few of them, and cuts at random.
_ON_COMBINATIONS = {
    "num_leaves": 10,
    "extra_trees": True,
    "max_bin": 31,
    "num_iterations": 400,
    "feature_fraction": 0.15,
    "lambda_l2": 1.0,
    "min_sum_hessian_in_leaf": 0.05,
}


def _blend(parameters: Mapping[str, Any]) -> list[Learner]:
    given = boosting_parameters(parameters)
    return [
        LightGbmLearner("deep trees", {**_DEEP, **given}),
        LightGbmLearner("shallow trees", {**_SHALLOW, **given}, max_bin=127),
        LightGbmLearner("randomised trees", {**_RANDOMISED, **given}, max_bin=63),
        GamLearner(),
        CombinationLearner("trees on sums and products", {**_ON_COMBINATIONS, **given}),
    ]


def _lightgbm(parameters: Mapping[str, Any]) -> list[Learner]:
    return [LightGbmLearner("LightGBM", {**_SINGLE, **boosting_parameters(parameters)})]


def _logistic(parameters: Mapping[str, Any]) -> list[Learner]:
    return [LogisticLearner(logistic_strength(parameters))]


def _additive(parameters: Mapping[str, Any]) -> list[Learner]:
    for name in parameters:
        raise UsageError(
            f'learner_params: the additive learner has no parameter "{name}". It chooses its own '
            "penalties, so give none."
        )
    return [AdditiveLearner()]


# Each function takes `learner_params`, and refuses the parameters that its learners do not know.
LEARNERS: dict[str, Callable[[Mapping[str, Any]], list[Learner]]] = {
    "auto": _blend,
    "lightgbm": _lightgbm,
    "additive": _additive,
    "logistic": _logistic,
}


def learners_for(learner: object, parameters: Mapping[str, Any] | None) -> list[Learner]:
    """Return the candidates for a blend, or the one learner asked for."""
    parameters = {} if parameters is None else parameters
    if not isinstance(parameters, Mapping):
        raise UsageError(f"learner_params is {parameters!r}. Give a dict of names and values.")
    if hasattr(learner, "predict_proba") or hasattr(learner, "decision_function"):
        from sklearn.base import clone

        return [SklearnLearner(type(learner).__name__, clone(learner).set_params(**parameters))]
    check_choice("learner", learner, LEARNERS)
    return LEARNERS[str(learner)](parameters)
