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


def _design_effect(period: Ints, event: Bools, group: Ints | None) -> float:
    """Return the design effect of events that cluster within a group and period (Rao-Scott)."""
    if group is None:
        return 1.0
    residual = event - event.mean()
    cell = np.unique(group, return_inverse=True)[1] * (period.max() + 1) + period
    cluster_sums = np.bincount(np.unique(cell, return_inverse=True)[1], residual)
    return max(1.0, float(cluster_sums @ cluster_sums / (residual @ residual)))
