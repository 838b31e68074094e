"""Set-up shared by the tests and the examples in docstrings."""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")
os.environ.setdefault("MPLBACKEND", "Agg")

_SHARED = os.environ.get("RARECAST_DATA") and Path(os.environ["RARECAST_DATA"]).resolve()


@pytest.fixture(scope="session")
def shared():
    """Return the folder of real tables and published values, which cannot ship with the code."""
    if not _SHARED:
        pytest.skip("RARECAST_DATA does not name the folder of real tables and published values")
    return _SHARED


@pytest.fixture(autouse=True)
def _doctests_write_to_scratch(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
