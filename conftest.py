"""Set-up shared by the tests and the examples in docstrings."""

import gc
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
# These would otherwise report their use over the network.
os.environ.update(ORT_DISABLE_TELEMETRY="1", MLFLOW_DISABLE_TELEMETRY="true")
# Idle threads must not spin, as the other test process needs the core.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
# Freed arrays are reused, instead of going back to the system. New processes read these.
os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(2**25))
os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**27))

_SHARED = os.environ.get("RARECAST_DATA") and Path(os.environ["RARECAST_DATA"]).resolve()

gc.set_threshold(20_000)  # by default, a collection follows every 700 new objects


def pytest_collection_finish():
    gc.freeze()  # so that garbage collection does not keep scanning the imported libraries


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
