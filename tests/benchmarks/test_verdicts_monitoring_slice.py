"""A quick slice of benchmarks/verdicts_monitoring.py, with room for the chance of so few runs."""

import pytest

from benchmarks import verdicts_monitoring


@pytest.mark.usefixtures("few_resamples", "one_thread")
@pytest.mark.filterwarnings("ignore::rarecast.DataWarning")
def test_verdicts_are_true_and_overlapping_changes_are_placed():
    results = verdicts_monitoring.sweep(range(9), models=3)
    share = {measure: hits / trials for measure, (hits, trials) in results.items()}
    assert share['false among "yes"'] <= 0.02
    assert share['false among "no"'] <= 0.05
    assert share['no fault, 300 events: "yes"'] >= 0.8
    assert share["two faults: right period and remedy"] >= 0.75
