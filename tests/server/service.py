"""A server on loopback, its client, and a comparison of its answers with the library's."""

import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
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

    def __init__(self, arguments, folder, token=None, workers=2, temporary=None, group=None):
        self._workers, self._killed = workers, []
        self.token, self._log = token, folder / "log"
        self.temporary = temporary or folder / "temporary"
        self.temporary.mkdir(parents=True, exist_ok=True)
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
                command, cwd=ROOT, env=environment, stdout=log, stderr=log, process_group=group
            )

    def wait_until_ready(self):
        self.port = int(self.wait_for(r"http://127\.0\.0\.1:(\d+)")[0])
        self.wait_for("Application startup complete", times=self._workers + len(self._killed))
        while not self.is_listening():
            time.sleep(0.01)
        return self

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop()

    @property
    def log(self):
        return self._log.read_text()

    def wait_for(self, pattern, times=1):
        deadline = time.monotonic() + 180
        while len(found := re.findall(pattern, self.log)) < times:
            assert self.process.poll() is None, self.log
            assert time.monotonic() < deadline, self.log
            time.sleep(0.02)
        return found

    @property
    def workers(self):
        """The ids of the workers that have started and that `kill_worker` has not killed."""
        started = map(int, self.wait_for(r"Started server process \[(\d+)\]"))
        return [worker for worker in started if worker not in self._killed]

    def kill_worker(self, worker):
        self._killed.append(worker)
        os.kill(worker, signal.SIGKILL)

    def kill(self):
        """Kill every process at once, of a server that was started with ``group=0``."""
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def connection_to_each_worker(self):
        """Pause each of two workers in turn, so that the other has to accept the connection."""
        connections = []
        for paused in self.workers:
            os.kill(paused, signal.SIGSTOP)
            try:
                connections.append(self.connect())
                connections[-1].request("GET", "/health")
                connections[-1].getresponse().read()
            finally:
                os.kill(paused, signal.SIGCONT)
        return connections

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

    def post(self, path, body, connection=None):
        """Send JSON, on a new connection or on one that is kept open."""
        if connection is None:
            return self.ask("POST", path, json.dumps(body))
        connection.request("POST", path, json.dumps(body), self.headers)
        return _answer(connection.getresponse())

    def predict(self, records, path="/predict", **more):
        return self.post(path, {"records": records, **more})

    def stop(self):
        self.process.terminate()
        return self.process.wait()


def _answer(response):
    return Answer(response.status, dict(response.headers), response.read())


def answer_on(connection):
    with closing(connection):
        return _answer(connection.getresponse())


def stored_rows(store):
    with closing(sqlite3.connect(store)) as database:
        return database.execute("SELECT * FROM rarecast_rows").fetchall()


def rewind(store, rows=()):
    """Make a running service forget all but these `stored_rows`."""
    with closing(sqlite3.connect(store)) as database, database:
        database.execute("DELETE FROM rarecast_rows")
        database.executemany(f"INSERT INTO rarecast_rows VALUES ({', '.join('?' * 10)})", rows)
        # After so many changes, each worker reads the whole store again.
        database.execute("UPDATE rarecast_changes SET total = total + 1000000")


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
        assert {key: value for key, value in found.items() if key not in ("warnings", "id")} == {
            "probability": probability,
            "prediction": row["prediction"],
            "reasons": reasons,
        } | {name: row[name] for name in ("rank", "action") if name in row}
