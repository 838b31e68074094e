import pytest

from tests.export import engines
from tests.postgres import postgres_programs, postgres_server

DATABASES = ("duckdb", "sqlite", "postgres")


@pytest.fixture(scope="session")
def postgres():
    if not postgres_programs():
        pytest.skip("PostgreSQL is not installed; .ci/run installs it")
    with postgres_server() as connection:
        yield connection


@pytest.fixture(params=DATABASES)
def database(request, tmp_path):
    return _engine(request, tmp_path)


@pytest.fixture(params=["onnx", *DATABASES])
def engine(request, tmp_path):
    return _engine(request, tmp_path)


def _engine(request, folder):
    connection = request.getfixturevalue("postgres") if request.param == "postgres" else None
    return engines.Engine(request.param, folder, connection)
