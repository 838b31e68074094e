"""Gradient-boosted trees, by LightGBM."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._core.errors import UsageError
from rarecast._learners.base import COARSE_BINS, FINE_BINS, Learner, TrainingSet
from rarecast._learners.lightgbm.parser import forest_from_booster
from rarecast._model.ensemble import BagModel
from rarecast._model.trees.arrays import Forest
from rarecast._model.trees.component import Trees

_DEFAULTS = {
    "objective": "binary",
    "learning_rate": 0.1,
    "num_iterations": 1000,
    "early_stopping_round": 30,
    "min_data_in_leaf": 10,
    # A leaf of a few events has a Hessian near 0, so LightGBM's defaults take huge steps there.
    "lambda_l2": 5.0,
    "min_sum_hessian_in_leaf": 0.5,
    "max_delta_step": 2.0,
    # Bags run side by side, each on one thread, so scores cannot depend on the thread count.
    "num_threads": 1,
    "force_col_wise": True,
    "feature_pre_filter": False,
    "data_random_seed": 0,  # so that the bins are the same for every fit to the same rows
    "verbosity": -1,
}
_MEDIAN_ROWS = 500
_MANY_COLUMNS = 20
_MAX_CACHED_CELLS = 10_000_000
_AGAINST_MONOTONE: dict[str, tuple[object, ...]] = {
    "zero_as_missing": (False, "false"),
    "quant_train_renew_leaf": (False, "false"),
    "monotone_constraints_method": ("basic",),
}


def import_lightgbm() -> ModuleType:
    """Import LightGBM, saying what to install where its system library is missing."""
    try:
        import lightgbm
    except OSError as error:
        raise ImportError(
            f"LightGBM could not load ({error}). It needs the OpenMP library: "
            "`apt install libgomp1` on Debian and Ubuntu, `brew install libomp` on macOS."
        ) from error
    return lightgbm


@dataclass(frozen=True)
class BoostingFit:
    """The trees of every boosting round, and the validation loss after each."""

    base: float
    forest: Forest
    losses: Floats

    def model(self, steps: int) -> BagModel:
        """Return the model of the first ``steps`` trees."""
        return BagModel(self.base, (Trees(self.forest.head(steps)),))


@dataclass(frozen=True)
class LightGbmLearner(Learner):
    """LightGBM, with defaults that are safe on rare events. Parameters go by their main names."""

    name: str
    parameters: Mapping[str, Any]
    max_bin: int = FINE_BINS  # unless the parameters give one, or the table has coarse columns

    def check_monotone(self) -> None:
        """Refuse the parameters under which LightGBM does not keep its constraints."""
        for name, harmless in _AGAINST_MONOTONE.items():
            if self.parameters.get(name, harmless[0]) not in harmless:
                raise UsageError(f'learner_params: "{name}" can break monotone. Leave out one.')

    def fit(self, train: TrainingSet, until: TrainingSet | int, seed: int) -> BoostingFit:
        """Boost from the best constant."""
        parameters: dict[str, Any] = {**_DEFAULTS, **_column_sampling(train), **self.parameters}
        parameters = with_enough_rows(parameters, len(train.event)) | {"seed": seed}
        columns = range(len(train.levels))
        if train.coarse and "max_bin" not in parameters:
            parameters["max_bin"] = FINE_BINS
            bins = [COARSE_BINS if j in train.coarse else FINE_BINS for j in columns]
            parameters["max_bin_by_feature"] = bins
        parameters.setdefault("max_bin", self.max_bin)
        if train.monotone:
            parameters["monotone_constraints"] = [train.monotone.get(j, 0) for j in columns]
        rounds, patience = parameters.pop("num_iterations"), parameters.pop("early_stopping_round")
        min_delta = float(parameters.pop("early_stopping_min_delta", 0))
        valid = until if isinstance(until, TrainingSet) and patience else None
        base = train.base_log_odds()
        with _datasets(train, valid, base, parameters) as datasets:
            booster = import_lightgbm().Booster(parameters, datasets[0])
            if valid is None:
                for _ in range(until if isinstance(until, int) else rounds):
                    booster.update()
                losses = -np.arange(float(booster.current_iteration()))
            else:
                booster.add_valid(datasets[1], "valid")
                losses = _boost_until_stalled(booster, rounds, patience, min_delta)
                losses *= valid.weight.sum()
            return BoostingFit(
                base, forest_from_booster(booster, usual=_medians(train.matrix)), losses
            )


class CombinationLearner(LightGbmLearner):
    """LightGBM on the usual features, and on many sums and products of the numbers."""

    takes_combinations = True


def with_enough_rows(parameters: Mapping[str, Any], rows: int) -> dict[str, Any]:
    """Raise a ``bagging_fraction`` that comes to less than one row, on which LightGBM fails."""
    minimum = 1.5 / rows  # it rounds the count down
    is_too_small = float(parameters.get("bagging_fraction", 1)) < minimum
    return {**parameters, "bagging_fraction": minimum} if is_too_small else dict(parameters)


def _medians(matrix: Floats) -> Floats:
    """Return each column's median, to stand in for a missing value: 0 may be an extreme."""
    sample = np.sort(matrix[:: len(matrix) // _MEDIAN_ROWS + 1], axis=0)
    return np.asarray(sample[len(sample) // 2])


def _column_sampling(train: TrainingSet) -> dict[str, float]:
    """Subsample columns by tree, which is quicker; by node if every tree needs all the columns."""
    if len(train.levels) >= _MANY_COLUMNS:
        return {"feature_fraction": 0.6}
    return {"feature_fraction_bynode": 0.6}


@contextmanager
def _datasets(
    train: TrainingSet, valid: TrainingSet | None, base: float, parameters: Mapping[str, Any]
) -> Iterator[list[Any]]:
    """Lend the binned training rows, then any validation rows, with their initial scores.

    The datasets are out of the cache meanwhile, so a fit on another thread makes an equal copy.
    """
    key = train.matrix.shape, parameters["max_bin"], "max_bin_by_feature" in parameters
    datasets = train.cache.pop(key, [])
    for place, rows in enumerate([train, valid] if valid else [train]):
        if place == len(datasets):
            dataset = import_lightgbm().Dataset(
                rows.matrix,
                rows.event,
                reference=datasets[0] if datasets else None,
                weight=None if (rows.weight == 1).all() else rows.weight,
                categorical_feature=np.flatnonzero(rows.levels).tolist(),
                params=parameters,
            )
            datasets.append(dataset.construct())
        datasets[place].set_init_score(rows.offset + base)
    yield datasets
    if train.matrix.size <= _MAX_CACHED_CELLS:
        train.cache[key] = datasets


def _boost_until_stalled(booster: Any, rounds: int, patience: int, min_delta: float) -> Floats:
    """Return the mean validation loss after each round. Only a fall of over `min_delta` counts."""
    losses: list[float] = []
    best = 0
    for done in range(rounds):
        exhausted = booster.update()
        losses.append(booster.eval_valid()[0][2])
        best = done if losses[done] < losses[best] - min_delta else best
        if exhausted or done - best >= patience:
            break
    return np.array(losses)
