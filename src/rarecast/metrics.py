"""Each metric as a function that returns one float, fit for scikit-learn's ``make_scorer``.

The threshold metrics take predicted labels, and the others scores. For intervals, use `evaluate`.
"""

from numpy.typing import ArrayLike as _ArrayLike

from rarecast._api import metrics as _metrics
from rarecast._metrics import confusion as _confusion

__all__ = [
    "accuracy", "average_precision", "balanced_accuracy", "bias", "brier", "brier_skill",
    "calibration_intercept", "calibration_slope", "discrimination", "ece", "event_rate",
    "expected_over_observed", "f1", "fbeta", "flag_rate", "fn", "fp", "ks", "lift", "log_loss",
    "mae", "mape", "mcc", "mean_probability", "median_absolute_error", "miscalibration", "mse",
    "npv", "poisson_deviance", "precision", "r2", "recall", "rmse", "roc_auc", "specificity", "tn",
    "tp", "uncertainty", "wape",
]  # fmt: skip

tp = _metrics.of_labels("tp", example=2.0)
fp = _metrics.of_labels("fp", example=1.0)
tn = _metrics.of_labels("tn", example=2.0)
fn = _metrics.of_labels("fn", example=0.0)
accuracy = _metrics.of_labels("accuracy", example=0.8)
balanced_accuracy = _metrics.of_labels("balanced_accuracy", example=0.833)
precision = _metrics.of_labels("precision", example=0.667)
recall = _metrics.of_labels("recall", example=1.0)
specificity = _metrics.of_labels("specificity", example=0.667)
npv = _metrics.of_labels("npv", example=1.0)
f1 = _metrics.of_labels("f1", example=0.8)
mcc = _metrics.of_labels("mcc", example=0.667)
flag_rate = _metrics.of_labels("flag_rate", example=0.6)
lift = _metrics.of_labels("lift", example=1.667)

roc_auc = _metrics.of_scores("roc_auc", example=0.833)
average_precision = _metrics.of_scores("average_precision", example=0.833)
ks = _metrics.of_scores("ks", example=0.667)

log_loss = _metrics.of_scores("log_loss", example=0.453)
brier = _metrics.of_scores("brier", example=0.156)
brier_skill = _metrics.of_scores("brier_skill", example=0.35)
miscalibration = _metrics.of_scores("miscalibration", example=0.056)
discrimination = _metrics.of_scores("discrimination", example=0.14)
uncertainty = _metrics.of_scores("uncertainty", example=0.24)
calibration_slope = _metrics.of_scores("calibration_slope", example=1.179)
calibration_intercept = _metrics.of_scores("calibration_intercept", example=-0.248)
ece = _metrics.of_scores("ece", example=0.32)
mean_probability = _metrics.of_scores("mean_probability", example=0.44)
event_rate = _metrics.of_scores("event_rate", example=0.4)

mse = _metrics.of_numbers("mse", example=13.667)
rmse = _metrics.of_numbers("rmse", example=3.697)
mae = _metrics.of_numbers("mae", example=3.0)
median_absolute_error = _metrics.of_numbers("median_absolute_error", example=2.0)
wape = _metrics.of_numbers("wape", example=0.129)
r2 = _metrics.of_numbers("r2", example=0.912)
bias = _metrics.of_numbers("bias", example=1.667)

poisson_deviance = _metrics.of_numbers("poisson_deviance", example=0.376)
expected_over_observed = _metrics.of_numbers("expected_over_observed", example=1.071)


def fbeta(
    y_true: _ArrayLike,
    y_pred: _ArrayLike,
    *,
    beta: float,
    pos_label: object = None,
    sample_weight: _ArrayLike | None = None,
    zero_division: _metrics.ZeroDivision = "warn",
) -> float:
    """F-beta. A harmonic mean of precision and recall that favours one of them.

    Parameters
    ----------
    y_true, y_pred, pos_label, sample_weight, zero_division
        As in `f1`.
    beta : float
        How many times as important recall is as precision.

    Examples
    --------
    >>> from rarecast import metrics
    >>> round(metrics.fbeta([0, 0, 0, 1, 1], [0, 0, 1, 1, 1], beta=2), 3)
    0.909
    """
    formula = _confusion.fbeta(_metrics.checked_positive("beta", beta))
    counts = _metrics.confusion("fbeta", y_true, y_pred, pos_label, sample_weight)
    return _metrics.label_value_of("fbeta", lambda: counts.statistic("f1", formula), zero_division)


def mape(
    y_true: _ArrayLike,
    y_pred: _ArrayLike,
    *,
    epsilon: float | None = None,
    sample_weight: _ArrayLike | None = None,
) -> float:
    """MAPE. The mean of |error| / |actual|, as a fraction.

    Parameters
    ----------
    y_true, y_pred, sample_weight
        As in `mae`.
    epsilon : float, optional
        Divide by max(epsilon, |actual|), on every row. Without it, the rows whose actual value is
        zero are left out, and a DataWarning counts them.

    Examples
    --------
    >>> from rarecast import metrics
    >>> metrics.mape([10, -20], [11, -28])
    0.25
    >>> metrics.mape([0, 10], [1, 10], epsilon=2)
    0.25
    """
    floor = None if epsilon is None else _metrics.checked_positive("epsilon", epsilon)
    errors = _metrics.errors(y_true, y_pred, sample_weight)
    if floor is None and (skipped := errors.skipped_by_mape()):
        _metrics.warn(skipped.message)
    return _metrics.value_of("mape", lambda: errors.mape(floor))
