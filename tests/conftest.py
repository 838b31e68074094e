"""Set-up that spares the tests work which none of them is about."""

from functools import partial

import pytest

from rarecast._assessment import assess
from rarecast._monitoring import assessment


@pytest.fixture(scope="module")
def few_resamples():
    """Shorten the bootstrap in a model's own report, for a file that reads no such interval."""
    with pytest.MonkeyPatch.context() as patch:
        quick = partial(assess.evaluate_scored, n_resamples=20)
        patch.setattr(assess, "evaluate_scored", quick)
        patch.setattr(assessment, "evaluate_scored", quick)
        yield


@pytest.fixture(scope="module")
def one_thread():
    """Make one thread the default, as on small tables more threads only wait for each other."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("os.sched_getaffinity", lambda _: {0}, raising=False)
        yield
