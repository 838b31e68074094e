"""Fitting several ridge logistic models to the same texts, each on its own share of them.

A term's prior variance is its inverse document frequency times the size of its naive Bayes log
ratio (after Wang and Manning 2012), so rare and telling terms are shrunk least. The solver is dual
coordinate ascent. It fits all the models in one pass, which costs little more than one.
"""

import numpy as np

from rarecast._core.arrays import Bools, Floats, Int32s, Ints
from rarecast._core.jit import kernel
from rarecast._core.odds import logit
from rarecast._features.text.scorer import Weights

_PRIOR_VARIANCE = 3.0  # of a typical text's log-odds
_INTERCEPT_VARIANCE = 0.3
_CLEAR = 25.0  # a term's deviance
_USUAL_SPREAD, _LEAST_KEPT = 0.3, 0.2  # a variance of terms' log odds ratios; a share of it
_EPOCHS = 5
MIN_TEXTS = 3  # the texts that must share a term: a rarer term's weight would reveal their labels
_MODELS_AT_ONCE = 8  # single-precision numbers in a vector register


def fit_text_models(
    terms: Int32s, starts: Ints, event: Bools, weight: Floats, is_private: Bools, min_terms: int
) -> tuple[Weights, Floats]:
    """Return the terms' weights and the intercepts, for each of up to eight columns of ``weight``.

    Terms index ``is_private``, which marks the terms that get no weight. Every text has a term. A
    model learns nothing from the texts to which it gives no weight. Its scores are relative to the
    log-odds of its event rate: trees that met no missing text score a missing text as 0, which must
    mean no evidence.
    """
    models = weight.shape[1]
    variance = _prior_variances(terms, starts, event, weight, is_private)
    padding = (0, 0), (0, _MODELS_AT_ONCE - models)
    random = np.random.default_rng(0)
    order = np.concatenate([random.permutation(len(event)) for _ in range(_EPOCHS)])
    base = logit((event @ weight + 0.5) / (weight.sum(axis=0) + 1))
    intercepts = np.pad(base, padding[1])
    padded = np.pad(weight, padding), np.pad(variance, padding)
    weights = solve(terms, starts, event, *padded, intercepts, order, min_terms)
    return weights[:, :models], intercepts[:models] - base


def _prior_variances(
    terms: Int32s, starts: Ints, event: Bools, weight: Floats, is_private: Bools
) -> Weights:
    from scipy.sparse import csc_array

    shape = len(is_private), len(event)
    has_term = csc_array((np.ones(len(terms), np.float32), terms, starts.astype(np.int32)), shape)
    # Counted by rows, since a heavy weight is no evidence that a term is common.
    used = (weight > 0).astype(np.float32)
    texts, events = has_term @ used, has_term @ (used * event[:, None])
    rate = ((event @ used + 0.5) / (used.sum(axis=0) + 1)).astype(np.float32)
    # The prior is one event, with non-events at the table's rate.
    log_ratio = np.log((events + 1) / ((texts - events) * rate / (1 - rate) + 1))
    variance = np.abs(log_ratio) * (np.log((used.sum(axis=0) + 1) / (texts + 1)) + 1)
    is_weighed = (texts >= MIN_TEXTS) & ~is_private[:, None]
    variance *= is_weighed
    # Where many terms are too rare to weigh, as in a small table, the other terms must weigh more.
    uses = texts.sum(axis=0, dtype=float).clip(1)
    share = (np.sum(texts * is_weighed, axis=0, dtype=float) / uses).clip(0.5)
    typical = np.sum(variance * texts, axis=0, dtype=float) / uses * share**2
    variance *= (_PRIOR_VARIANCE / typical.clip(1e-3)).astype(np.float32)
    some = is_weighed.any(axis=1)
    variance[some] *= _reliability(texts[some], events[some], rate, is_weighed[some])
    return np.asarray(variance)


def _reliability(texts: Weights, events: Weights, rate: Weights, is_weighed: Bools) -> Weights:
    """Return the share of its prior variance that each term keeps.

    If a few terms clearly tell and the rest differ only by chance, the noise of the rest would
    drown the few. The spread of the rest's true rates is estimated from the pairs of their texts.
    """
    from scipy.special import rel_entr

    expected, excess = texts * rate, events - texts * rate
    deviance = 2 * (rel_entr(events, expected) + rel_entr(texts - events, texts - expected))
    is_clear = deviance > _CLEAR
    pairs = excess**2 - events * (1 - 2 * rate) - expected * rate
    precision = (is_weighed & ~is_clear) / (expected * (1 - rate) + 1) ** 2
    by_rates = np.sum(precision * expected * (expected - rate) * (1 - rate) ** 2, dtype=float)
    spread = np.sum(precision * pairs, dtype=float) / max(by_rates, 1e-9)
    kept = np.clip(spread / _USUAL_SPREAD, _LEAST_KEPT, 1) ** 2 if is_clear.any() else 1
    return np.where(is_clear, np.float32(1), np.float32(kept))


@kernel
def solve(
    terms: Int32s,
    starts: Ints,
    event: Bools,
    weight: Floats,
    variance: Weights,
    intercepts: Floats,
    order: Ints,
    min_terms: int,
) -> Weights:
    """Visit the texts in order, and return the terms' weights. ``intercepts`` is updated too."""
    weights, residuals = np.zeros_like(variance), np.zeros_like(weight)
    score, spread, step = np.zeros((3, _MODELS_AT_ONCE), np.float32)
    for row in order:
        row_terms, sign = terms[starts[row] : starts[row + 1]], 1.0 if event[row] else -1.0
        score[:], spread[:], scale = 0, 0, 1 / np.sqrt(max(len(row_terms), min_terms))
        for term in row_terms:
            for model in range(_MODELS_AT_ONCE):
                score[model] += weights[term, model]
                spread[model] += variance[term, model]
        for model in range(_MODELS_AT_ONCE):
            change = 0.0
            if weight[row, model]:
                leverage = weight[row, model] * (spread[model] * scale**2 + _INTERCEPT_VARIANCE)
                margin = sign * (score[model] * scale + intercepts[model])
                residual = _best_residual(margin, residuals[row, model], leverage)
                change = sign * weight[row, model] * (residual - residuals[row, model])
                residuals[row, model] = residual
            step[model] = change * scale
            intercepts[model] += change * _INTERCEPT_VARIANCE
        for term in row_terms:
            for model in range(_MODELS_AT_ONCE):
                weights[term, model] += step[model] * variance[term, model]
    return weights


@kernel
def _best_residual(margin: float, residual: float, leverage: float) -> float:
    """Solve r = sigmoid(-margin - leverage * (r - residual)), by Newton's method on the margin."""
    without_row = margin - leverage * residual
    # From 0 the steps approach the root from one side, and so cannot overshoot.
    new = 0.0 if without_row < 0 else without_row
    for _ in range(50):
        residual = 1 / (1 + np.exp(new))
        step = (new - without_row - leverage * residual) / (
            1 + leverage * residual * (1 - residual)
        )
        new -= step
        if abs(step) < 1e-3:
            break
    return float(1 / (1 + np.exp(new)))
