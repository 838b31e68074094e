"""The checks of each period, on scores whose truth is known."""

import numpy as np
import pytest
from scipy.special import expit

from rarecast._core.column import Column
from rarecast._core.time.duration import Duration
from rarecast._evaluation.classification import estimate_metrics
from rarecast._evaluation.flags import Flags
from rarecast._evaluation.periods.checks import Expectation
from rarecast._evaluation.periods.timeline import PeriodScores, measure_timeline
from rarecast._metrics.scores import Scored
from rarecast._thresholds.decisions import Decision

PLAIN, QUEUE = Decision("0.1", 0.1), Decision("top=300", None)
FLOOR = Decision("min_recall=0.5", 0.1, promised=0.5)


def drawn(rng, rows=3000, known=1.0, shift=0.0, cut=0.1):
    """Return scores that see the share ``known`` of the risk, and the flags at a cut."""
    seen, hidden = rng.normal(size=(2, rows))
    risk = 1.5 * (known * seen + np.sqrt(1 - known**2) * hidden) - 3.6 + shift
    scored = Scored(expit(1.5 * seen - 3.6), rng.random(rows) < expit(risk))
    return scored, Flags.of(scored, scored.score >= cut)


def timeline(seed, decision, changes, training_rows=6000):
    rng = np.random.default_rng(seed)
    scored, flags = drawn(rng, training_rows)
    estimates = estimate_metrics(scored, ("roc_auc", "event_rate"))
    estimates |= {each.metric: each for each in flags.estimates(("precision", "recall"), 0.95)}
    periods = [
        PeriodScores(start, *drawn(rng, **change), Expectation(estimates, decision))
        for start, change in enumerate(changes)
    ]
    return measure_timeline(Column("t", "number"), Duration(1.0), periods)


def test_unchanged_periods_seldom_raise_an_alarm():
    found = [timeline(seed, (QUEUE, FLOOR)[seed % 2], [{}] * 4) for seed in range(40)]
    alarms = [bool(t.faults) or any(period.faults for period in t.periods) for t in found]
    assert sum(alarms) <= 2
    assert {check for t in found for check in t.checked} == {"ranking", "level", "floor", "queue"}


@pytest.mark.parametrize(
    ("decision", "change", "faults"),
    [
        (PLAIN, {"known": 0.4}, ("ranking",)),
        (PLAIN, {"shift": 0.8}, ("level",)),
        (PLAIN, {"shift": -1.0}, ("level",)),
        (FLOOR, {"cut": 0.4}, ("floor",)),
        (QUEUE, {"known": 0.3}, ("ranking", "queue")),
        (QUEUE, {"shift": -1.0}, ("level",)),  # precision falls, but recall does not
    ],
)
def test_a_change_is_found_in_its_own_period(decision, change, faults):
    found = timeline(0, decision, [{}, change, {}])
    assert [period.faults for period in found.periods] == [(), faults, ()]


def test_a_fault_too_small_for_one_period_shows_in_all_together():
    found = timeline(1, PLAIN, [{"rows": 300, "shift": -0.6}] * 20, training_rows=50_000)
    assert not any(period.faults for period in found.periods)
    assert found.faults == ("level",)
