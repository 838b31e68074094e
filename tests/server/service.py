"""A server on loopback, its client, and a comparison of its answers with the library's."""

import json
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

import polars as pl
import pytest

ROOT = Path(__file__).parents[2]
SAVED = ROOT / "tests" / "promises"
HISTORY = SAVED / "format_2" / "history.csv"
TOKEN = "s3cret-of-the-tests"


@dataclass
class Answer:
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def predictions(self):
        assert self.status == 200, self.body
        return self.json["predictions"]


class Server:
    """A process that listens on a free port, and says which in its log."""

    def __init__(self, arguments, folder, token=None, workers=2):
        self._workers = workers
        self.token, self.temporary, self._log = token, folder / "temporary", folder / "log"
        self.temporary.mkdir()
        environment = {k: v for k, v in os.environ.items() if k != "RARECAST_TOKEN"}
        environment |= {"TMPDIR": str(self.temporary)} | (
            {"RARECAST_TOKEN": token} if token else {}
        )
        with self._log.open("wb") as log:
            command = [
                sys.executable,
                *map(str, arguments),
                "--port",
                "0",
                "--workers",
                str(workers),
            ]
            self.process = subprocess.Popen(
                command, cwd=ROOT, env=environment, stdout=log, stderr=log
            )

    def wait_until_ready(self):
        self.port = int(self.wait_for(r"http://127\.0\.0\.1:(\d+)")[0])
        self.wait_for("Application startup complete", times=self._workers)
        while not self.is_listening():
            time.sleep(0.01)

    @property
    def log(self):
        return self._log.read_text()

    def wait_for(self, pattern, times=1):
        while len(found := re.findall(pattern, self.log)) < times:
            assert self.process.poll() is None, self.log
            time.sleep(0.02)
        return found

    def is_listening(self):
        try:
            self.connect().close()
        except (ConnectionRefusedError, ConnectionResetError):
            return False
        return True

    def connect(self):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=120)
        connection.connect()
        return connection

    @property
    def headers(self):
        return {"Authorization": f"Bearer {self.token}"} if self.token else {}

    def ask(self, method, path, body=None, headers=None):
        connection = self.connect()
        connection.request(method, path, body, self.headers if headers is None else headers)
        return answer_on(connection)

    def predict(self, records, path="/predict", **more):
        return self.ask("POST", path, json.dumps({"records": records, **more}))

    def stop(self):
        self.process.terminate()
        return self.process.wait()


def answer_on(connection):
    response = connection.getresponse()
    answer = Answer(response.status, dict(response.headers), response.read())
    connection.close()
    return answer


def records_in(path):
    return pl.read_csv(path).to_dicts()


def assert_as_library(predictions, table):
    """Compare the service's predictions with the frame that `predict_table` gave."""
    assert len(predictions) == table.height > 0
    for found, row in zip(predictions, table.to_dicts(), strict=True):
        reasons = [
            {
                "column": row[name],
                "value": row[f"{name}_value"],
                "effect": pytest.approx(row[f"{name}_effect"], abs=1e-12),
            }
            if row[name]
            else None
            for name in row
            if re.fullmatch(r"reason_\d+", name)
        ]
        if {"code": "queue-periods-partial", "column": None} in found["warnings"]:
            row["prediction"] = None  # the rest of the period may yet outrank it
        probability = row["probability"] and pytest.approx(row["probability"], rel=1e-12, abs=0)
        assert {key: value for key, value in found.items() if key != "warnings"} == {
            "probability": probability,
            "prediction": row["prediction"],
            "reasons": reasons,
        } | {name: row[name] for name in ("rank", "action") if name in row}
