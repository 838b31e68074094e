"""Helpers that read values from a report, and synthetic calibrated data."""

import numpy as np


def rows(report, model=None):
    """Return each metric's row, for one model."""
    frame = report.metrics if model is None else report.metrics.filter(model=model)
    return {row["metric"]: row for row in frame.iter_rows(named=True)}


def values(report, *names):
    return [rows(report)[name]["estimate"] for name in names]


def bounds(report, name):
    return [rows(report)[name][side] for side in ("lower", "upper")]


def findings(report):
    return {finding.code: finding.message for finding in report.findings}


def comparison(report, name):
    return next(c for c in report.to_dict()["comparisons"] if c["metric"] == name)


def calibrated(size=4000, centre=-3.5, seed=0):
    """Return synthetic labels and their true probabilities."""
    random = np.random.default_rng(seed)
    p = 1 / (1 + np.exp(-random.normal(centre, 1.5, size)))
    return (random.random(size) < p).astype(int), p
