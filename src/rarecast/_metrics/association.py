"""Tests of whether the event rate differs between rows, allowing for groups."""

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints


def p_value_of_periods(period: Ints, event: Bools, group: Ints | None) -> float:
    """Test that periods, numbered without gaps, share one event rate (chi-squared)."""
    from scipy.stats import chi2_contingency

    counts = np.array([np.bincount(period, event), np.bincount(period, ~event)])
    return float(chi2_contingency(counts / _design_effect(period, event, group)).pvalue)


def p_value_of_trend(values: Floats, period: Ints, event: Bools, group: Ints | None) -> float:
    """Test that events and non-events have the same distribution of values (Mann-Whitney)."""
    from scipy.stats import mannwhitneyu, norm

    independent = mannwhitneyu(values[event], values[~event]).pvalue
    z = norm.isf(independent / 2) / np.sqrt(_design_effect(period, event, group))
    return float(2 * norm.sf(z))


def p_value_of_difference(side: Bools, event: Bools, group: Ints | None) -> float:
    """Test that the marked rows have the event rate of the others (Fisher's exact test).

    With groups, the p-value is at least that of a score test with a cluster-robust variance.
    """
    from scipy.stats import hypergeom, norm

    observed, margins = (side & event).sum(), (len(event), event.sum(), side.sum())
    # The upper tail is computed as the other side's lower tail, so that both are summed alike.
    others = (len(event), event.sum(), (~side).sum())
    tails = hypergeom.cdf(observed, *margins), hypergeom.cdf(event.sum() - observed, *others)
    exact = min(1.0, 2 * float(min(tails)))
    if group is None or exact == 1:
        return exact
    scores = (side - side.mean()) * (event - event.mean())
    sums = np.bincount(np.unique(group, return_inverse=True)[1], scores)
    return max(exact, float(2 * norm.sf(abs(sums.sum()) / (np.sqrt(sums @ sums) or np.inf))))


def _design_effect(period: Ints, event: Bools, group: Ints | None) -> float:
    """Return the design effect of events that cluster within a group and period (Rao-Scott)."""
    if group is None:
        return 1.0
    residual = event - event.mean()
    cell = np.unique(group, return_inverse=True)[1] * (period.max() + 1) + period
    cluster_sums = np.bincount(np.unique(cell, return_inverse=True)[1], residual)
    return max(1.0, float(cluster_sums @ cluster_sums / (residual @ residual)))
