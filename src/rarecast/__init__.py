"""True probabilities, a fitting threshold and the evidence, for rare yes/no outcomes in tables.

Train on a pandas or Polars frame, or a file, and name the column of outcomes::

    import rarecast

    model = rarecast.train("payments.csv", "fraud", threshold="min_recall=0.8")
    print(model.report)                        # how well it does, in plain words
    model.report.save("report.html")           # the whole report, with charts
    alerts = model.predict_table("today.csv")  # a probability and a decision for each row
    model.save("fraud.rarecast")               # rarecast.load reads it back

help(rarecast.train) gives the options, and help(rarecast.Model) what a model can do. Next:

    evaluate, evaluate_regression   measure the predictions of any model
    backtest                        train again for each past period, and test on it
    compare                         find out whether under-sampling helps
    read_table, scan_table          read a file, with options for an untidy one
    RareEventClassifier             train within scikit-learn
"""

from importlib import import_module
from typing import TYPE_CHECKING

import rarecast._core.forks as _forks  # noqa: F401  (it must see a fork that precedes any use)
import rarecast._storage.old_names as _old_names  # noqa: F401  (unpickling imports no more)

if TYPE_CHECKING:
    from rarecast import metrics as metrics
    from rarecast._api.calibration import Calibrator, adjust_prevalence, correct_undersampling
    from rarecast._api.classifier import RareEventClassifier
    from rarecast._api.evaluate import evaluate, evaluate_regression
    from rarecast._api.folds import UnderBaggingKFold
    from rarecast._api.lightgbm import from_lightgbm
    from rarecast._api.model import Model, load
    from rarecast._api.report import Report
    from rarecast._api.tables import read_table, scan_table
    from rarecast._api.thresholds import choose_threshold
    from rarecast._api.train import backtest, compare, train
    from rarecast._core.errors import DataError, DataWarning, ModelFileError, UsageError

__version__ = "0.2.0"

__all__ = [
    "Calibrator",
    "DataError",
    "DataWarning",
    "Model",
    "ModelFileError",
    "RareEventClassifier",
    "Report",
    "UnderBaggingKFold",
    "UsageError",
    "adjust_prevalence",
    "backtest",
    "choose_threshold",
    "compare",
    "correct_undersampling",
    "evaluate",
    "evaluate_regression",
    "from_lightgbm",
    "load",
    "read_table",
    "scan_table",
    "train",
]

# Names load on first use, so that `rarecast --help` imports no numeric library and scoring
# imports no training library.
_MODULES = {
    "_api.calibration": ("Calibrator", "adjust_prevalence", "correct_undersampling"),
    "_api.classifier": ("RareEventClassifier",),
    "_api.evaluate": ("evaluate", "evaluate_regression"),
    "_api.folds": ("UnderBaggingKFold",),
    "_api.lightgbm": ("from_lightgbm",),
    "_api.model": ("Model", "load"),
    "_api.report": ("Report",),
    "_api.tables": ("read_table", "scan_table"),
    "_api.thresholds": ("choose_threshold",),
    "_api.train": ("backtest", "compare", "train"),
    "_core.errors": ("DataError", "DataWarning", "ModelFileError", "UsageError"),
}

if not TYPE_CHECKING:  # hidden from type checkers, which would otherwise accept any name

    def __getattr__(name: str) -> object:
        if name == "metrics":
            return import_module("rarecast.metrics")
        for module, names in _MODULES.items():
            if name in names:
                globals()[name] = getattr(import_module(f"rarecast.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'rarecast' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "metrics"]
