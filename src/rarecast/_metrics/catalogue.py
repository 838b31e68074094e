"""What each metric is called, what it means and which way is better."""

from dataclasses import dataclass
from math import inf
from typing import Literal

Family = Literal["threshold", "ranking", "probability", "money", "counts", "regression"]
Direction = Literal["higher", "lower", "zero", "one"]


@dataclass(frozen=True)
class Metric:
    """One metric. ``direction`` says which values are better; None if it is only descriptive."""

    name: str
    family: Family
    title: str
    meaning: str
    direction: Direction | None
    range: tuple[float, float]
    percent: bool  # a fraction in data, and a percentage on screen


_UNIT, _POSITIVE, _REAL, _SKILL = (0.0, 1.0), (0.0, inf), (-inf, inf), (-inf, 1.0)

# fmt: off
_ALL = (
    Metric("tp", "threshold", "True positives",
           "Events that were flagged.", "higher", _POSITIVE, False),
    Metric("fp", "threshold", "False positives",
           "Non-events that were flagged: false alarms.", "lower", _POSITIVE, False),
    Metric("tn", "threshold", "True negatives",
           "Non-events that were not flagged.", "higher", _POSITIVE, False),
    Metric("fn", "threshold", "False negatives",
           "Events that were not flagged: misses.", "lower", _POSITIVE, False),
    Metric("accuracy", "threshold", "Accuracy",
           "The share of rows classified correctly.", "higher", _UNIT, True),
    Metric("balanced_accuracy", "threshold", "Balanced accuracy",
           "The mean of recall and specificity.", "higher", _UNIT, True),
    Metric("precision", "threshold", "Precision",
           "The share of flagged rows that are events.", "higher", _UNIT, True),
    Metric("recall", "threshold", "Recall",
           "The share of events that are flagged.", "higher", _UNIT, True),
    Metric("specificity", "threshold", "Specificity",
           "The share of non-events that are not flagged.", "higher", _UNIT, True),
    Metric("npv", "threshold", "Negative predictive value",
           "The share of unflagged rows that are non-events.", "higher", _UNIT, True),
    Metric("f1", "threshold", "F1",
           "The harmonic mean of precision and recall.", "higher", _UNIT, False),
    Metric("mcc", "threshold", "Matthews correlation",
           "The correlation between flags and events.", "higher", (-1.0, 1.0), False),
    Metric("flag_rate", "threshold", "Flag rate",
           "The share of rows that are flagged.", None, _UNIT, True),
    Metric("lift", "threshold", "Lift",
           "Precision as a multiple of the event rate.", "higher", _POSITIVE, False),
    Metric("roc_auc", "ranking", "ROC AUC",
           "The chance that an event outscores a non-event.", "higher", _UNIT, False),
    Metric("average_precision", "ranking", "Average precision",
           "The mean precision at the events' scores.", "higher", _UNIT, False),
    Metric("ks", "ranking", "Kolmogorov-Smirnov",
           "The widest gap between recall and the false positive rate.", "higher", _UNIT, False),
    Metric("log_loss", "probability", "Log loss",
           "The mean of -log(probability given to what happened).", "lower", _POSITIVE, False),
    Metric("brier", "probability", "Brier score",
           "The mean squared error of the probabilities.", "lower", _UNIT, False),
    Metric("brier_skill", "probability", "Brier skill",
           "The share of a constant's Brier score that is saved.", "higher", _SKILL, False),
    Metric("miscalibration", "probability", "Miscalibration",
           "The part of the Brier score that recalibrating would save.", "lower", _UNIT, False),
    Metric("discrimination", "probability", "Discrimination",
           "The Brier score that the ranking saves over a constant.", "higher", (0.0, 0.25), False),
    Metric("uncertainty", "probability", "Uncertainty",
           "The Brier score of always giving the event rate.", None, (0.0, 0.25), False),
    Metric("calibration_slope", "probability", "Calibration slope",
           "Under 1 the probabilities vary too much; over 1, too little.", "one", _REAL, False),
    Metric("calibration_intercept", "probability", "Calibration intercept",
           "Under 0 the probabilities are too high; over 0, too low.", "zero", _REAL, False),
    Metric("ece", "probability", "Expected calibration error",
           "The mean gap between probability and event rate, by decile.", "lower", _UNIT, False),
    Metric("mean_probability", "probability", "Mean probability",
           "It should match the event rate.", None, _UNIT, True),
    Metric("event_rate", "probability", "Event rate",
           "The share of rows that are events.", None, _UNIT, True),
    Metric("cost", "money", "Cost",
           "The total cost of the actions taken.", "lower", _REAL, False),
    Metric("money_saved", "money", "Money saved",
           "The cost of doing nothing, less that cost.", "higher", _REAL, False),
    Metric("money_saved_over_best", "money", "Saved over the best single action",
           "The saving against giving every row the same action.", "higher", _REAL, False),
    Metric("poisson_deviance", "counts", "Poisson deviance",
           "The mean loss of the expected counts.", "lower", _POSITIVE, False),
    Metric("expected_over_observed", "counts", "Expected over observed",
           "Over 1 the rates are too high; under 1, too low.", "one", _POSITIVE, False),
    Metric("mse", "regression", "MSE",
           "The mean squared error.", "lower", _POSITIVE, False),
    Metric("rmse", "regression", "RMSE",
           "The square root of the mean squared error.", "lower", _POSITIVE, False),
    Metric("mae", "regression", "MAE",
           "The mean absolute error.", "lower", _POSITIVE, False),
    Metric("median_absolute_error", "regression", "Median absolute error",
           "Half of the errors are smaller than this.", "lower", _POSITIVE, False),
    Metric("mape", "regression", "MAPE",
           "The mean of |error| / |actual| where the actual is not 0.", "lower", _POSITIVE, True),
    Metric("wape", "regression", "WAPE",
           "The total |error| over the total |actual|.", "lower", _POSITIVE, True),
    Metric("r2", "regression", "R²",
           "The share of the variance that is explained.", "higher", _SKILL, False),
    Metric("bias", "regression", "Bias",
           "The mean of predicted minus actual.", "zero", _REAL, False),
)
# fmt: on

METRICS = {metric.name: metric for metric in _ALL}
COUNTS = ("tp", "fp", "tn", "fn")
CLASSIFICATION = tuple(m.name for m in _ALL if m.family in ("threshold", "ranking", "probability"))
MONEY = tuple(metric.name for metric in _ALL if metric.family == "money")
REGRESSION = tuple(metric.name for metric in _ALL if metric.family == "regression")
OF_EXPECTED_COUNTS = (*(m.name for m in _ALL if m.family == "counts"), *REGRESSION)


def share_metric(action: str) -> str:
    """Return the name under which a period gives the share of its rows that get an action."""
    return f"share_{action}"
