import json
from dataclasses import dataclass
from datetime import datetime

import pytest

import rarecast
from rarecast._cli.transactions import synthetic_transactions
from tests.seams import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture(scope="session")
def payments():
    return synthetic_transactions(12_000, start=datetime(2025, 3, 1), first_id=1, seed=2).drop(
        "timestamp"
    )


@pytest.fixture(scope="session")
def model(payments):
    return rarecast.train(payments, "fraud", ignore=["transaction_id"], learner="logistic")


@pytest.fixture
def run(payments, model, tmp_path, monkeypatch, capsys):
    """Run a command in a folder that holds t.csv and the model m."""
    monkeypatch.chdir(tmp_path)
    payments.write_csv("t.csv")
    model.save("m")

    def command(line, *more):
        return Outcome(main([*line.split(), *more]), *capsys.readouterr())

    return command
