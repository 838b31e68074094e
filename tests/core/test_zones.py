"""Local clocks and their periods, against Polars' own time zones."""

import numpy as np
import polars as pl
import pytest

from rarecast._core.column import Column
from rarecast._core.time.duration import DAY, MINUTE, Duration
from rarecast._core.time.zones import clock_of
from rarecast._roles.periods import period_ends

INSTANTS = np.arange(19_358 * DAY, 19_723 * DAY, 30 * MINUTE)  # all of 2023
ZONES = ["America/Denver", "Australia/Lord_Howe", "Asia/Kathmandu", "America/Santiago"]


def local(zone):
    moments = pl.Series(INSTANTS).cast(pl.Int64).cast(pl.Datetime("us", zone))
    return moments.dt.replace_time_zone(None)


@pytest.mark.parametrize("zone", ZONES)
def test_a_clock_reads_the_local_time(zone):
    assert (clock_of((zone,)).reading(INSTANTS) == local(zone).to_physical().to_numpy()).all()


@pytest.mark.parametrize("every", ["1h", "2h", "1d", "1w", "1mo"])
@pytest.mark.parametrize("zone", ["America/Denver", "America/Santiago"])
def test_periods_are_local_and_leave_no_gap(zone, every):
    time, length = Column("at", "date", zones=(zone,)), Duration(every)
    starts, counts = np.unique(length.period_start(INSTANTS, time), return_counts=True)
    assert (period_ends(length, starts, time)[:-1] == starts[1:]).all()
    if every == "1h":
        assert set(counts) == {2}
    else:
        _, expected = np.unique(local(zone).dt.truncate(every).to_numpy(), return_counts=True)
        assert counts.tolist() == expected.tolist()
