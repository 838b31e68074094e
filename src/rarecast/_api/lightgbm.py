"""Importing models that were trained with LightGBM itself."""

from collections.abc import Sequence

from rarecast._api.model import Model
from rarecast._findings.refusals import Allow, allowed_codes
from rarecast._thresholds.rules import ThresholdRule
from rarecast._workflows.from_lightgbm import import_models


def from_lightgbm(
    models: object,
    *,
    negative_keep_rate: float | Sequence[float] = 1.0,
    threshold: ThresholdRule = 0.5,
    pos_label: object = None,
    categorical_feature: Sequence[str | int] | None = None,
    allow: Allow = (),
) -> Model:
    """Turn LightGBM models into a `Model`: quicker to score, safe to save, and open to `retune`.

    Parameters
    ----------
    models : Booster, CVBooster, LGBMClassifier, or a list of them
        Binary models of the same columns, each taken up to its best iteration. Several are bags:
        each is corrected for its keep rate, and then their probabilities are averaged.
    negative_keep_rate : float, or one for each bag
        The non-events that a bag was trained on, divided by all non-events.
    threshold : float or str
        A probability, or costs such as ``"cost_fp=5,cost_fn=100"``. The other rules need labelled
        rows: give those to `Model.retune`.
    pos_label : optional
        The event's label. By default 1, true or yes, or else the label that was rare in training.
        It is needed where weights or sampling hide which one that was.
    categorical_feature : list of names or positions, optional
        The columns that had pandas' category dtype in training, ordered or not. Unlike LightGBM's
        argument, it leaves out plain numbers that were treated as categories. LightGBM does not
        record these columns; by default they are inferred.
    allow : str or list of str, optional
        The codes of refusals to overrule. A model trained with class weights gives no true
        probabilities: import it with ``allow="rebalanced-model"``, and `Model.retune` it.

    Returns
    -------
    Model
        It has no report until it is evaluated.

    Examples
    --------
    >>> import lightgbm, numpy as np, rarecast
    >>> X = np.random.default_rng(0).normal(size=(500, 3))
    >>> data = lightgbm.Dataset(X, X[:, 0] > 1)
    >>> booster = lightgbm.train({"objective": "binary", "verbose": -1}, data, 20)
    >>> model = rarecast.from_lightgbm(booster)
    >>> np.allclose(model.predict_proba(X)[:, 1], booster.predict(X))
    True
    """
    allowed = allowed_codes(allow)
    return Model(
        import_models(
            models, negative_keep_rate, threshold, pos_label, categorical_feature, allowed
        )
    )
