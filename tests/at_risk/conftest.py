"""Models that several files share. Their events are common, so that small tables show a bias."""

import pytest

import rarecast
from tests.at_risk.tables import MACHINES, NEW_MACHINES, NEW_POLICIES, POLICIES
from tests.times_at_risk import FOLLOW_UP


@pytest.fixture(autouse=True, scope="module")
def _quick(few_resamples, one_thread):
    """No test here reads an interval that comes from the bootstrap."""


@pytest.fixture(scope="session")
def of_claims():
    """Return the default model of overdispersed counts that are not proportional to exposure."""
    return rarecast.train(POLICIES, "claims", exposure="years", n_jobs=1)


@pytest.fixture(scope="session")
def of_failures():
    """Return the default model of failures, with sales and with censoring that follows the risk."""
    return rarecast.train(MACHINES, "status", n_jobs=1, **FOLLOW_UP)


@pytest.fixture(params=["of_claims", "of_failures"])
def case(request):
    """Return each model with a table of new rows."""
    table = NEW_POLICIES if request.param == "of_claims" else NEW_MACHINES
    return request.getfixturevalue(request.param), table
