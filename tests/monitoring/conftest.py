import pytest

import rarecast
from benchmarks.monitored_tables import Month, later_year, training_table


@pytest.fixture(scope="session")
def model():
    table, options = training_table(0, 3), {"learner": "logistic", "refit": False, "n_jobs": 1}
    return rarecast.train(table, "fraud", time="day", ignore="card", **options)


@pytest.fixture(scope="session")
def steady():
    return later_year(0, 3, [Month()] * 6)
