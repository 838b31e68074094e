"""A real PostgreSQL server, which listens only on a socket in its own folder."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import psycopg

PASSWORD = "passw0rd-of-the-tests"


def postgres_programs():
    """Return the folder of PostgreSQL's server programs, which Debian keeps off the path."""
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = installed[-1] if installed else shutil.which("initdb")
    return initdb and Path(initdb).parent


class Postgres:
    def __init__(self, folder):
        self._folder, self._databases = folder, count()
        self._user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
        if self._user:
            shutil.chown(folder, self._user)
        Path(folder, "password").write_text(PASSWORD)
        access = "--username=test", "--auth=scram-sha-256", "--pwfile=password"
        self._run("initdb", *access, "-E", "UTF8", "--locale=C", "--no-sync")

    def _run(self, program, *arguments):
        command = [postgres_programs() / program, "--pgdata", f"{self._folder}/data", *arguments]
        subprocess.run(
            command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL
        )

    def start(self):
        settings = f"-k {self._folder} -c listen_addresses='' -c fsync=off -c jit=off"
        self._run("pg_ctl", "start", "--log", f"{self._folder}/log", "--options", settings)

    def stop(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    def url(self, database="postgres"):
        return f"postgresql://test:{PASSWORD}@/{database}?host={self._folder}"

    def new_database(self, options=""):
        """Make an empty database, and return its URL."""
        name = f"store_{next(self._databases)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return self.url(name)


@contextmanager
def running_postgres():
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(folder)
        server.start()
        try:
            yield server
        finally:
            server.stop()


@contextmanager
def postgres_server():
    """Start a server, and yield a connection."""
    with running_postgres() as server, psycopg.connect(server.url(), autocommit=True) as connection:
        yield connection
