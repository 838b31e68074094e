"""Quick slices of benchmarks/late_labels.py and blocks.py, with room for the chance of few runs."""

import pytest

from benchmarks import blocks, late_labels

pytestmark = pytest.mark.usefixtures("few_resamples", "one_thread")


def test_late_labels_give_true_probabilities_and_intervals():
    runs = late_labels.synthetic(range(6))
    assert runs["unreported"].mean() > 0.2
    assert runs["level"].mean() == pytest.approx(1, abs=0.05)
    assert runs.drop("unreported", "level").to_numpy().mean() >= 0.85


def test_an_audit_covers_the_truth_and_raises_no_alarm():
    assert blocks.audits(range(3)).select("precision", "money_saved").to_numpy().mean() > 0.8
    assert not blocks.monitoring(range(2, 3)).to_numpy().any()
