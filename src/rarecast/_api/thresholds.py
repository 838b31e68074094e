"""Choosing a threshold for the scores of any model."""

import warnings

from numpy.typing import ArrayLike

from rarecast._core.errors import DataWarning
from rarecast._evaluation.inputs.arrays import labelled_scores
from rarecast._workflows.evaluate.threshold import single_threshold_rule, threshold_for


def choose_threshold(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    rule: str | float = "f1",
    *,
    pos_label: object = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the threshold that a rule calls for. Flag the rows that score at or above it.

    Parameters
    ----------
    y_true, y_proba : array-like
        Labels, and the model's scores for the event, on rows that it was not trained on.
    rule : str or float
        A number; ``f1``, ``fbeta=2``, ``mcc``, ``youden`` or ``accuracy``; a floor that holds on
        new rows with 90% confidence, ``min_precision=0.8``, ``min_recall=0.9`` or
        ``max_fpr=0.01`` (append ``,confidence=0.95`` or ``,confidence=none``);
        ``max_flag_rate=0.01``; or ``cost_fp=5,cost_fn=100``, for calibrated probabilities.
    pos_label : optional
        The event's label, where it is not 1, true, yes or the rarer one.
    sample_weight : array-like, optional
        Sampling weights.

    Raises
    ------
    DataError
        If the rows cannot support a floor. The message says which floor they can.

    Examples
    --------
    >>> choose_threshold([0, 0, 1, 0, 1], [0.1, 0.2, 0.3, 0.4, 0.7])
    0.3
    >>> choose_threshold([0, 0, 1, 0, 1], [0.1, 0.2, 0.3, 0.4, 0.7], "cost_fp=1,cost_fn=9")
    0.1
    """
    parsed = single_threshold_rule(rule)
    scored = labelled_scores(y_true, y_proba, pos_label=pos_label, sample_weight=sample_weight)
    threshold = threshold_for(parsed, scored)
    if threshold > scored.score.max():
        message = f"The threshold for {parsed} is above every score given, so it flags nothing."
        warnings.warn(message, DataWarning, stacklevel=2)
    return threshold
