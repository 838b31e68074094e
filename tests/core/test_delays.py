"""The curve of the labels' delays, against its definition and against a known distribution."""

import numpy as np
import pytest
from scipy.stats import lognorm

from rarecast._core.time.delays import DelayCurve, Reports

TRUE = lognorm(0.65, scale=25)


def reported(seed, events, days):
    random = np.random.default_rng(seed)
    delays, ages = TRUE.rvs(events, random).clip(max=90), random.uniform(0, days, events)
    return delays[delays <= ages], ages[delays <= ages]


def test_it_is_the_product_of_the_reverse_hazards():
    delays, ages = map(np.floor, reported(0, 5000, 130))
    curve = DelayCurve.lynden_bell(Reports.exact(delays, ages))
    for age in (15, 30, 60):
        later = np.unique(delays[delays > age])
        hazards = [np.sum(delays == d) / np.sum((delays <= d) & (d <= ages)) for d in later]
        assert curve.share(np.array(age)) == pytest.approx(
            np.prod(1 - np.array(hazards)), abs=0.005
        )


def test_it_undoes_the_excess_of_short_delays():
    delays, ages = reported(1, 20_000, 120)
    assert np.mean(delays <= 25) > 0.58
    at = np.array([10.0, 25, 50])
    assert DelayCurve.lynden_bell(Reports.exact(delays, ages)).share(at) == pytest.approx(
        TRUE.cdf(at), abs=0.02
    )


@pytest.mark.parametrize(("days", "has_ended"), [(40, False), (60, False), (150, True)])
def test_a_short_table_does_not_show_the_end(days, has_ended):
    assert DelayCurve.lynden_bell(Reports.exact(*reported(2, 2000, days))).has_ended == has_ended


def test_it_takes_the_wait_for_a_batch_out_of_the_delays():
    delays, ages = reported(3, 20_000, 180)
    waited = ages - (ages - delays) // 30 * 30
    curve, at = DelayCurve.lynden_bell(Reports(waited - 30, waited, ages)), np.array([3.0, 25, 50])
    assert curve.share(at) == pytest.approx(TRUE.cdf(at), abs=0.03)


def test_one_long_delay_of_the_oldest_event_moves_little():
    delays, ages = np.append(np.ones(50), 99), np.append(np.linspace(1, 50, 50), 99)
    assert DelayCurve.lynden_bell(Reports.exact(delays, ages)).share(np.array(1.0)) > 0.9
