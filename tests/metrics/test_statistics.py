"""Influence functions against finite differences, and pooled entries against their rows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rarecast._metrics.catalogue import CLASSIFICATION, METRICS, REGRESSION
from rarecast._metrics.confusion import ConfusionMatrix
from rarecast._metrics.probability import ProbabilityMetrics
from rarecast._metrics.ranking import RANKING, RankBins
from rarecast._metrics.regression import RegressionMetrics
from rarecast._metrics.scores import Scored, sweep

RANDOM = np.random.default_rng(0)
SCORE = RANDOM.integers(1, 20, 60) / 20.3
RANKED = Scored(SCORE, RANDOM.random(60) < SCORE, RANDOM.uniform(0.5, 2, 60)).ranked()
ACTUAL, PREDICTED = RANDOM.integers(-5, 9, 60).astype(float), RANDOM.normal(2, 3, 60)


def statistic(metric, weight):
    family, ranked = METRICS[metric].family, Scored(RANKED.score, RANKED.event, weight)
    if family == "regression":
        return RegressionMetrics(ACTUAL, PREDICTED, weight).statistic(metric)
    if family == "threshold":
        return ConfusionMatrix(ranked.event, ranked.score >= 0.5, weight).statistic(metric)
    if family == "ranking":
        return RANKING[metric](RankBins(ranked))
    return ProbabilityMetrics(ranked, RankBins(ranked)).statistic(metric)


@pytest.mark.parametrize(
    "metric", sorted({*CLASSIFICATION, *REGRESSION} - {"median_absolute_error"})
)
def test_influence_is_the_derivative_by_each_weight(metric):
    weight = RANKED.weight
    slopes = [
        (statistic(metric, weight + step).value - statistic(metric, weight - step).value) / 2e-5
        for step in 1e-5 * np.eye(len(weight))
    ]
    assert statistic(metric, weight).influence() == pytest.approx(slopes, abs=1e-8)


ROWS = st.lists(st.tuples(st.integers(-3, 3), st.booleans(), st.integers(0, 4)), min_size=1)


@given(ROWS, st.booleans())
def test_pooling_keeps_every_sum(rows, weighted):
    score, event, weight = (np.array(column) for column in zip(*rows, strict=True))
    weight = weight.astype(float) if weighted else np.ones(len(rows))
    scored = Scored(score.astype(float), event, weight if weighted else None)
    pooled = Scored.concatenate([scored.pooled(), scored.pooled()]).pooled()
    assert list(zip(pooled.event, pooled.score, strict=True)) == sorted(
        set(zip(event, score, strict=True))
    )
    for i in range(len(pooled.score)):
        own = weight[(score == pooled.score[i]) & (event == pooled.event[i])]
        found = pooled.counts[i], pooled.weights[i], pooled.squared_weights[i]
        assert found == (2 * len(own), 2 * own.sum(), 2 * (own**2).sum())


@given(ROWS)
def test_sweep_counts_what_each_threshold_flags(rows):
    score, event, weight = (np.array(column) for column in zip(*rows, strict=True))
    swept = sweep(Scored(score.astype(float), event, weight.astype(float)))
    assert swept.threshold.tolist() == sorted(set(score), reverse=True)
    assert swept.tp.tolist() == [weight[event & (score >= t)].sum() for t in swept.threshold]
    assert swept.fp.tolist() == [weight[~event & (score >= t)].sum() for t in swept.threshold]
