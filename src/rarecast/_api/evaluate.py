"""Evaluating the predictions of any model."""

from collections.abc import Mapping

from numpy.typing import ArrayLike

from rarecast._api.report import Report
from rarecast._core.finding import warn_of
from rarecast._evaluation.estimates import IntervalSettings
from rarecast._evaluation.inputs.columns import EvaluationColumns
from rarecast._policies.policy import Setting
from rarecast._policies.registry import policy_for
from rarecast._thresholds.rules import ThresholdRule
from rarecast._workflows.evaluate.predictions import (
    evaluate_classifiers,
    evaluate_regressors,
    ignored_by_regression,
    read_rule,
)


def evaluate(
    y_true: ArrayLike,
    y_proba: ArrayLike | Mapping[str, ArrayLike],
    *,
    threshold: ThresholdRule | None = None,
    pos_label: object = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    by: ArrayLike | None = None,
    confidence_level: float = 0.95,
    n_resamples: int = 1000,
    random_state: int | None = 0,
) -> Report:
    """Measure a classifier's predictions: every metric, with an interval.

    Parameters
    ----------
    y_true : array
        What happened, as two labels. Rows with no label are left out, and a finding counts them.
    y_proba : array, or dict of arrays
        The probability of the event. Other scores give the ranking and threshold metrics, and
        predicted labels the threshold metrics alone. A dict compares several models with its first.
    threshold : float or str, optional
        Rows that score at least this are flagged. A rule such as ``"f1"``, ``"min_recall=0.9"`` or
        ``"cost_fp=5,cost_fn=100"`` chooses it for each model. By default it is 0.5 for
        probabilities. Other scores then have none, and get only the ranking metrics.
    pos_label : optional
        The event's label. By default 1, true or yes, or else the rarer label.
    sample_weight : array, optional
        Sampling weights. Their scale changes no rate or interval.
    groups : array, optional
        Rows with the same value, such as one customer's, are not taken to be independent.
    by : array, optional
        Also give the metrics for each of its values.
    confidence_level : float
        The coverage of the intervals.
    n_resamples : int
        For the few intervals that need a bootstrap; 0 leaves those out.
    random_state : int or None
        Seeds the bootstrap.

    Returns
    -------
    Report

    Raises
    ------
    DataError
        For missing scores, unequal lengths, a third label, negative weights or no rows, for a floor
        that the rows cannot support, and for a rule with only predicted labels to apply it to.

    Examples
    --------
    >>> import rarecast
    >>> report = rarecast.evaluate([0, 0, 0, 1, 1], [0.1, 0.2, 0.6, 0.4, 0.9])
    >>> auc = report.metrics.filter(metric="roc_auc").row(0, named=True)
    >>> round(auc["estimate"], 3), auc["method"]
    (0.833, 'delong')
    """
    rule = read_rule(threshold)
    settings = IntervalSettings(confidence_level, n_resamples, random_state)
    columns = EvaluationColumns.of_arrays(y_true, "y_proba", y_proba, sample_weight, groups, by)
    policy = policy_for(rule, Setting())
    return Report(
        evaluate_classifiers(
            columns, policy, pos_label, settings, is_default_rule=threshold is None
        )
    )


def evaluate_regression(
    y_true: ArrayLike,
    y_pred: ArrayLike | Mapping[str, ArrayLike],
    *,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    by: ArrayLike | None = None,
    confidence_level: float = 0.95,
    n_resamples: int = 1000,
    random_state: int | None = 0,
) -> Report:
    """Measure numeric predictions: every metric, with an interval.

    Parameters
    ----------
    y_true : array
        The actual values. Rows with none are left out, and a finding counts them.
    y_pred : array, or dict of arrays
        The predictions. A dict compares several models with its first.
    sample_weight, groups, by, confidence_level
        As in `evaluate`.
    n_resamples : int
        As in `evaluate`, though none of these intervals needs a bootstrap.
    random_state : int or None
        Seeds the choice of rows for the charts.

    Returns
    -------
    Report

    Examples
    --------
    >>> import rarecast
    >>> report = rarecast.evaluate_regression([0, 10, 20], [1, 10, 25])
    >>> report.metrics.filter(metric="mape")["estimate"].item()
    0.125
    >>> [finding.code for finding in report.findings]
    ['mape-skips-zeros']
    """
    settings = IntervalSettings(confidence_level, n_resamples, random_state)
    columns = EvaluationColumns.of_arrays(y_true, "y_pred", y_pred, sample_weight, groups, by)
    warn_of(ignored_by_regression(n_resamples))
    return Report(evaluate_regressors(columns, settings))
