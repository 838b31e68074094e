from datetime import datetime

import pytest

import rarecast
from rarecast._cli.transactions import synthetic_payments
from tests.seams import short_bootstrap


@pytest.fixture(scope="session")
def payments():
    return synthetic_payments(300, 70, start=datetime(2025, 3, 1), seed=1)


@pytest.fixture(scope="session")
def options():
    return {
        "time": "timestamp",
        "entities": ["card", "terminal"],
        "label_delay": "3d",
        "learner": "lightgbm",
        "learner_params": {"num_iterations": 30, "learning_rate": 0.2},
        "n_jobs": 1,
    }


@pytest.fixture(scope="session")
def earlier(payments):
    return payments.filter(payments["timestamp"] < datetime(2025, 4, 25))


@pytest.fixture(scope="session")
def later(payments, earlier):
    return payments[earlier.height :]


@pytest.fixture(scope="session")
def model(earlier, options):
    with short_bootstrap():
        return rarecast.train(earlier, "fraud", **options)
