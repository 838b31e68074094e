"""One connection to SQLite or PostgreSQL, whose errors quote neither a value nor a password."""

import os
import re
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic, sleep
from typing import Any

from rarecast._core.errors import DataError, UsageError, needs_extra

_APPLICATION_ID = b"RARE"
WAIT_SECONDS = 3  # for a lock or a connection

_URL = re.compile(r"postgres(ql)?://", re.IGNORECASE)
_HOST = r"(?:[\w.%-]*|\[[\w.%:]*\])(?::\d{1,5})?"
_PLAIN_URL = re.compile(rf"\w+://(?:[^@/?#]*@)?({_HOST}(?:,{_HOST})*(?:/[\w.%-]*)?)(?:\?[^@]*)?")
# Another kind of URL, one with a slip in its start, or libpq's keywords.
_NOT_A_PATH = re.compile(r".*://|\s*postgres[\w+]*:|.*\bpassword\s*=")
_URL_FORM = (
    "Write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with any punctuation in the "
    "password percent-encoded."
)


class StoreError(OSError):
    """The store cannot be used just now."""


class ConflictError(Exception):
    """Another writer has added or changed one of the rows, and nothing was written."""


def is_database_url(address: object) -> bool:
    """Say whether an address is PostgreSQL's."""
    return isinstance(address, str) and bool(_URL.match(address))


def is_store_file(start: bytes) -> bool:
    """Say whether a file that starts with these bytes is a store."""
    return start.startswith(b"SQLite format") and start[68:72] == _APPLICATION_ID


def without_password(address: str) -> str:
    """Return an address as it may be shown.

    >>> without_password("postgresql://ann:secret@db:5432/fraud?sslmode=require")
    'postgresql://db:5432/fraud'
    >>> without_password("postgresql://ann:not/escaped@db/fraud")
    'postgresql://...'
    >>> without_password("postgresql://ann:secret/fraud")
    'postgresql://...'
    """
    if not is_database_url(address):
        return address
    plain = _PLAIN_URL.fullmatch(address)
    return f"postgresql://{plain[1] if plain else '...'}"


class Database(ABC):
    """Connects when it is first used, and again after any failure. One thread at a time may use it.

    Statements mark their parameters with ``?``.
    """

    key_type: str
    concat: str  # the aggregate that joins texts
    quoted_id: str  # a row's id as JSON
    begin: str  # starts a transaction that writes
    begin_reading: str  # starts one that sees no later write
    lock_creation: str
    has_store: str

    def __init__(self, address: str, wait: float) -> None:
        self.name, self._address, self._wait = without_password(address), address, wait
        self._connection: Any = None

    def execute(self, statement: str, *parameters: object) -> list[tuple[Any, ...]]:
        """Run one statement, and return any rows."""
        try:
            cursor = self._connected().execute(self._marked(statement), parameters)
            return cursor.fetchall() if cursor.description else []
        except self._driver.Error as error:
            raise self._translated(error) from None

    def execute_many(self, statement: str, rows: Iterable[Sequence[object]]) -> int:
        """Run one statement for each row, and count the rows that it changed."""
        try:
            cursor = self._connected().cursor()
            cursor.executemany(self._marked(statement), rows)
            return int(cursor.rowcount)
        except self._driver.Error as error:
            raise self._translated(error) from None

    @contextmanager
    def transaction(self, *, writes: bool = True) -> Iterator[None]:
        """Commit the statements together, or none of them."""
        self.execute(self.begin if writes else self.begin_reading)
        try:
            yield
            self.execute("COMMIT")
        except BaseException:
            with suppress(self._driver.Error):
                if self._connection:
                    self._connection.rollback()
            raise

    def close(self) -> None:
        """Drop the connection, and with it any open transaction."""
        connection, self._connection = self._connection, None
        with suppress(self._driver.Error):
            if connection:
                connection.close()

    def check(self) -> None:  # noqa: B027
        """Raise StoreError if what is written now would be lost."""

    def _connected(self) -> Any:
        if self._connection is None:
            self._connection = self._connect()
        return self._connection

    def _translated(self, error: Exception) -> Exception:
        if isinstance(error, self._driver.IntegrityError):
            return ConflictError()
        self.close()
        return StoreError(f"The store {self.name} cannot be used: {self._cause(error)}.")

    def _marked(self, statement: str) -> str:
        return statement

    @property
    @abstractmethod
    def _driver(self) -> Any: ...

    @abstractmethod
    def _connect(self) -> Any: ...

    @abstractmethod
    def _cause(self, error: Any) -> str: ...


class Sqlite(Database):
    """A file, which the processes of one machine share."""

    key_type, concat, quoted_id = "INTEGER", "group_concat", "json_quote(id)"
    begin, begin_reading = "BEGIN IMMEDIATE", "BEGIN"
    lock_creation = f"PRAGMA application_id = {int.from_bytes(_APPLICATION_ID)}"
    has_store = "SELECT 1 FROM sqlite_master WHERE name = 'rarecast_store'"
    _driver = sqlite3

    def __init__(self, address: str, wait: float, *, writes: bool) -> None:
        super().__init__(address, wait)
        self._path, self._writes = Path(address).expanduser().absolute(), writes

    def create_file(self) -> None:
        """Make an empty file that only its owner can read, unless there is one."""
        try:
            with suppress(FileExistsError):
                os.close(os.open(self._path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        except OSError as error:
            raise StoreError(
                f"The store {self.name} cannot be made: {error.strerror}. Give another place with "
                "--store."
            ) from None

    def claim(self) -> None:
        """Mark a file that has no tables as a store's. Refuse one that has others."""
        names = self.execute("SELECT name FROM sqlite_master")
        if ("rarecast_store",) in names:
            return
        if names:
            raise DataError(f"{self.name} is another program's database. Give a new file.")
        self.execute(self.lock_creation)
        # With a write-ahead log, readers delay no writer. SQLite does not wait for the lock that
        # this change needs, which another service that is starting may hold.
        deadline = monotonic() + WAIT_SECONDS
        while True:
            try:
                self.execute("PRAGMA journal_mode = WAL")
                return
            except StoreError:
                if monotonic() > deadline:
                    raise
                sleep(0.01)

    def check(self) -> None:
        """Notice a file that was deleted or replaced, which SQLite would go on writing to."""
        if self._connection and self._inode() != self._opened:
            self.close()
            raise StoreError(f"The store {self.name} cannot be used: it was moved or deleted.")

    def _inode(self) -> int | None:
        try:
            return self._path.stat().st_ino
        except OSError:
            return None

    def _connect(self) -> sqlite3.Connection:
        self._opened = self._inode()
        uri = f"{self._path.as_uri()}?mode={'rw' if self._writes else 'ro'}"
        connection = sqlite3.connect(
            uri, self._wait, isolation_level=None, check_same_thread=False, uri=True
        )
        # A commit waits for the disk, so that it outlasts a power cut too.
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute(f"PRAGMA journal_size_limit = {64 * 2**20}")
        return connection

    def _cause(self, error: sqlite3.Error) -> str:
        return str(error)  # SQLite never quotes a parameter


class Postgres(Database):
    """A server, which several machines share."""

    key_type, concat, quoted_id = "BIGINT", "string_agg", "to_json(id)::text"
    begin, begin_reading = (
        "BEGIN ISOLATION LEVEL READ COMMITTED",
        "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
    )
    lock_creation = f"SELECT pg_advisory_xact_lock({int.from_bytes(_APPLICATION_ID)})"
    # Not to_regclass, whose cache may not yet show a table that another service has just made.
    has_store = (
        "SELECT 1 FROM pg_tables "
        "WHERE tablename = 'rarecast_store' AND schemaname = ANY(current_schemas(false))"
    )

    @property
    def _driver(self) -> Any:
        try:
            import psycopg
        except ImportError:
            raise ImportError(needs_extra("A PostgreSQL store", "psycopg", "postgres")) from None
        return psycopg

    def _connect(self) -> Any:
        try:
            connection = self._driver.connect(
                self._address,
                autocommit=True,
                client_encoding="utf8",
                connect_timeout=WAIT_SECONDS,
                tcp_user_timeout=3 * WAIT_SECONDS * 1000,
                keepalives_idle=WAIT_SECONDS,
            )
        except (self._driver.ProgrammingError, UnicodeError):
            raise StoreError(f"The store's URL cannot be read. {_URL_FORM}") from None
        # In any other encoding, one record's text could fail every request that shares its commit.
        if connection.info.parameter_status("server_encoding") not in ("UTF8", "SQL_ASCII"):
            connection.close()
            raise StoreError(
                f"The store {self.name} cannot hold every character. Give a database that was "
                "created with ENCODING 'UTF8'."
            )
        connection.execute(f"SET lock_timeout = {round(self._wait * 1000)}")
        # A host that stops in mid-transaction must not keep the lock from the others.
        connection.execute(f"SET idle_in_transaction_session_timeout = {round(self._wait * 5000)}")
        return connection

    def _marked(self, statement: str) -> str:
        return statement.replace("?", "%s")

    def _cause(self, error: Any) -> str:
        """Name the kind of error. The driver's own words may quote a row or an address."""
        if error.sqlstate:
            words = re.sub("(?<=.)(?=[A-Z])", " ", type(error).__name__).lower()
            return f"{words} (SQLSTATE {error.sqlstate})"
        if "password" in str(error) and "authentication" in str(error):
            return "its user or password was refused"
        return (
            "there is no connection to it. Check that the server runs, and the address's host, "
            "port, database and user"
        )


def open_database(address: str, wait: float = WAIT_SECONDS, *, writes: bool = True) -> Database:
    """Return the database at a path or a URL, without connecting yet."""
    if is_database_url(address):
        return Postgres(address, wait)
    if _NOT_A_PATH.match(address):  # as a file's name it would be shown, with any password
        raise UsageError(f"The store is neither a local file nor PostgreSQL's URL. {_URL_FORM}")
    return Sqlite(address, wait, writes=writes)
