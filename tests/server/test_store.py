"""Services with a store, on loopback: their scores, reloads, failures and guards."""

import json
import re
import resource
import shutil
import socket
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import timedelta
from itertools import count, cycle, islice
from pathlib import Path
from threading import Barrier, Event

import polars as pl
import pytest
from jsonschema import Draft202012Validator

import rarecast
from benchmarks import store_kills
from rarecast._server.messages import MAX_BODY_BYTES, MAX_RECORDS
from rarecast._storage.pickles import model_digest
from rarecast._store.format import RECORDS, Row
from rarecast._store.store import Store
from tests.postgres import PASSWORD, postgres_programs, running_postgres
from tests.seams import main
from tests.server.payments import CUT, LABELS, Shop, sent
from tests.server.service import SAVED, TOKEN, Server, answer_on, records_in

pytestmark = pytest.mark.filterwarnings("ignore::rarecast.DataWarning")

PRIVATE = "Ada-Lovelace"
QUEUE = SAVED / "format_2" / "queue.rarecast"
NUMBERS = count()


@pytest.fixture(scope="module")
def shop(tmp_path_factory, few_resamples, one_thread):
    return Shop(tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="module")
def postgres():
    if not postgres_programs():
        pytest.skip("PostgreSQL is not installed; .ci/run installs it")
    with running_postgres() as server:
        yield server


class Deployed:
    """Two workers on one store, with a connection to each, and the stream of what happens."""

    def __init__(self, shop, store, servers):
        self.shop, self.store, self.servers, self.server = shop, str(store), servers, servers[0]
        for server in servers:
            server.wait_until_ready()
        self._connections = cycle(
            [server.connect() for server in servers]
            if servers[1:]
            else self.server.connection_to_each_worker()
        )
        later = shop.later.drop(LABELS)
        scores = shop.model.predict_table(
            later, history=shop.payments, related={"cards": shop.cards, "logins": shop.logins}
        )
        self.expected = dict(zip(later["payment"], scores["probability"], strict=True))
        labels = shop.later.filter(fraud=1).select(id="payment", label="fraud", time="reported")
        logins = sent(shop.logins.filter(pl.col("at") >= CUT))
        steps = [
            ("", "/events", {"table": "cards", "records": sent(shop.new_cards)}),
            *((r["at"], "/predict", {"records": [r | {"name": PRIVATE}]}) for r in sent(later)),
            *((r["time"], "/labels", {"labels": [r]}) for r in sent(labels)),
            *((r["at"], "/events", {"table": "logins", "records": [r]}) for r in logins),
        ]
        self.steps = [step[1:] for step in sorted(steps, key=lambda step: step[0])]

    def post(self, path, body):
        """Send a request to the worker that did not have the last one."""
        return self.server.post(path, body, next(self._connections))

    def stream(self, steps):
        for number in range(steps):
            path, body = self.steps.pop(0)
            answer = self.post(path, body)
            assert answer.status == 200, answer.body
            if path == "/predict":
                [found] = answer.predictions
                assert found["probability"] == pytest.approx(self.expected[found["id"]], abs=1e-9)
            else:
                assert answer.json["accepted"] > 0
            if number % 3 == 0:
                again = self.post(path, body).json
                assert again == answer.json | ({} if path == "/predict" else {"new": 0})

    def assert_refuses_then_recovers(self, failure):
        while self.steps[0][0] != "/predict":
            self.stream(1)
        with failure:
            for _ in range(2):
                answer = self.post(*self.steps[0])
                assert (answer.status, list(answer.json)) == (503, ["error"])
                assert answer.headers["retry-after"] == "1"
                assert_discreet(answer.json["error"])
            assert self.server.ask("GET", "/health").status == 503
        for _ in range(2):
            wait_until_healthy(next(self._connections))
        self.stream(40)
        assert_discreet(self.log)

    @property
    def log(self):
        return "".join(server.log for server in self.servers)


def assert_discreet(text):
    assert [word for word in (PRIVATE, TOKEN, PASSWORD, "Traceback") if word in text] == []


def wait_until_healthy(connection):
    for _ in range(1200):
        connection.request("GET", "/health")
        if b"ok" in connection.getresponse().read():
            return
        time.sleep(0.05)
    pytest.fail("The service did not recover.")


@pytest.fixture(scope="module")
def on_sqlite(shop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sqlite")
    arguments = ["-m", "tests.server.impatient", *shop.arguments(folder / "store")]
    with Server(arguments, folder, TOKEN) as server:
        yield Deployed(shop, folder / "store", [server])


@pytest.fixture(scope="module")
def on_postgres(shop, postgres, tmp_path_factory):
    """Start two services at once."""
    url = postgres.new_database()
    arguments = ["-m", "rarecast", *shop.arguments(url)]
    with ExitStack() as stack:
        folders = [tmp_path_factory.mktemp("postgres") for _ in range(2)]
        servers = [stack.enter_context(Server(arguments, f, TOKEN, workers=1)) for f in folders]
        yield Deployed(shop, url, servers)


@pytest.fixture(params=["on_sqlite", "on_postgres"])
def deployed(request):
    return request.getfixturevalue(request.param)


# The tests of these two deployments take up the stream where the last one left it. Those that
# send records of their own date them after its end.


def test_the_model_looks_back_on_entities_labels_and_both_tables(shop):
    model = shop.model._model
    assert {feature.entity.name for feature in model.history.features} == {"card", "terminal"}
    assert model.history.uses_labels
    assert [table.name for table in model.history.kept_tables] == ["logins"]
    assert model.joined_columns == {"cards": {"plan"}}


def test_services_that_start_at_once_fill_the_store_once(on_postgres, shop):
    table = rarecast.read_table(on_postgres.store).filter(pl.col("at") < CUT)
    assert table["payment"].to_list() == shop.earlier["payment"].to_list()
    with closing(Store(on_postgres.store)) as store:
        blocks = [json.loads(block.cells) for block in store.blocks("logins", with_answers=False)]
    filed = [row for block in blocks for row in block if row["at"] < CUT.isoformat()]
    assert len(filed) == shop.logins.filter(pl.col("at") < CUT).height


def test_streamed_records_get_their_offline_scores(deployed):
    deployed.stream(300)


@contextmanager
def locked(store):
    with closing(sqlite3.connect(store, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def no_room(server):
    def limit(size):
        for worker in server.workers:
            resource.prlimit(worker, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    limit(0)
    try:
        yield
    finally:
        limit(resource.RLIM_INFINITY)


@contextmanager
def deleted(store):
    """Delete the file and its side files, and afterwards restore a backup."""
    backup = Path(f"{store}.backup")
    backup.touch(0o600)
    with closing(sqlite3.connect(store)) as old, closing(sqlite3.connect(backup)) as new:
        old.backup(new)
    for suffix in ("", "-wal", "-shm"):
        Path(store + suffix).unlink()
    try:
        yield
    finally:
        backup.rename(store)


@contextmanager
def stopped(postgres):
    postgres.stop()
    try:
        yield
    finally:
        postgres.start()


def test_the_file_and_its_side_files_are_for_their_owner_alone(on_sqlite):
    files = [Path(on_sqlite.store + suffix) for suffix in ("", "-wal", "-shm")]
    assert [file.stat().st_mode & 0o777 for file in files] == [0o600] * 3


def test_a_locked_file_gives_503(on_sqlite):
    on_sqlite.assert_refuses_then_recovers(locked(on_sqlite.store))


def test_a_file_that_cannot_grow_gives_503(on_sqlite):
    on_sqlite.assert_refuses_then_recovers(no_room(on_sqlite.server))


def test_a_deleted_file_gives_503(on_sqlite):
    on_sqlite.assert_refuses_then_recovers(deleted(on_sqlite.store))


def test_a_stopped_postgres_gives_503(on_postgres, postgres):
    on_postgres.assert_refuses_then_recovers(stopped(postgres))


def test_a_full_disk_that_also_has_the_metrics_gives_503(shop, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk]).returncode:
        pytest.skip("Only root can make a small disk")

    @contextmanager
    def full(server, stack):
        # The last connection to close would free the space of the write-ahead log.
        other = stack.enter_context(closing(Store(str(disk / "store"))))
        other.changes()
        with suppress(OSError):
            (disk / "filler").write_bytes(bytes(16 * 2**20))
        yield
        for path in ("/labels", "/events", "/reload", "/nowhere"):  # each adds to the metrics
            assert server.post(path, {"x": 1}).status in (404, 422)
        time.sleep(2.5)  # in which an idle worker looks at the store, and can read it
        assert server.ask("GET", "/health").status == 503
        (disk / "filler").unlink()

    try:
        arguments = ["-m", "rarecast", *shop.arguments(disk / "store")]
        with Server(arguments, tmp_path, workers=1, temporary=disk) as server, ExitStack() as stack:
            alone = Deployed(shop, disk / "store", [server, server])
            alone.assert_refuses_then_recovers(full(server, stack))
            assert len(server.workers) == 1
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def new_record(shop, **cells):
    number = next(NUMBERS)
    at = shop.payments["at"].max() + timedelta(seconds=1 + number)
    usual = {"card": f"c{number % 400}", "terminal": f"t{number % 40}", "amount": 20}
    return {"payment": f"new {number}", "at": str(at)} | usual | cells


@pytest.fixture
def finished(deployed):
    """Return a deployment that has had the whole stream."""
    deployed.stream(len(deployed.steps))
    return deployed


def test_concurrent_writers_lose_nothing_and_agree(finished, shop):
    records = [new_record(shop) for _ in range(120)]

    def client(number):
        """Send half the records, each of which two other clients send too."""
        server, answers = finished.servers[number // 2 % len(finished.servers)], []
        for record in records[number % 2 :: 2]:
            answers += server.predict([record]).predictions
            label = {"id": record["payment"], "label": 1, "time": record["at"]}
            if record["terminal"] == "t1":
                assert server.post("/labels", {"labels": [label]}).status == 200
        return answers

    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(client, range(6)))
    assert answers == answers[:2] * 3
    table = rarecast.read_table(finished.store)
    stored = table.filter(pl.col("payment").is_in([record["payment"] for record in records]))
    given = [(each["id"], each["probability"]) for each in answers[0] + answers[1]]
    assert sorted(stored.select("payment", "probability").rows()) == sorted(given)
    assert stored.filter(fraud=1)["terminal"].to_list() == ["t1"] * 3
    history = table.select(shop.payments.columns).with_columns(pl.col("fraud").fill_null(0))
    at = new_record(shop)["at"]
    probes = [new_record(shop, at=at) for _ in range(20)]
    related = {"cards": shop.cards, "logins": shop.logins}
    expected = shop.model.predict_table(probes, history=history, related=related)["probability"]
    found = [finished.post("/predict", {"records": [p]}).predictions[0] for p in probes]
    assert [each["probability"] for each in found] == pytest.approx(list(expected), abs=1e-9)


def test_the_routes_match_their_description(finished, shop):
    document, record = finished.server.ask("GET", "/openapi.json").json, new_record(shop)
    login = {"card": "c1", "at": record["at"], "event": "ok"}

    def check(value, described):
        schema = described["content"]["application/json"]["schema"]
        Draft202012Validator(schema | {"components": document["components"]}).validate(value)

    for path, body, status in (
        ("/predict", {"records": [record]}, 200),
        ("/predict", {"records": [record | {"card": PRIVATE}]}, 409),
        ("/labels", {"labels": [{"id": record["payment"], "label": 0}]}, 200),
        ("/labels", {"labels": [{"id": PRIVATE, "label": 1}]}, 422),
        ("/events", {"table": "logins", "records": [login]}, 200),
        ("/events", {"table": "cards", "records": [{"card": "c1", "plan": PRIVATE}]}, 409),
        ("/events", {"table": "logins", "records": [login | {"at": PRIVATE}]}, 422),
        ("/reload", {}, 200),
    ):
        operation, answer = document["paths"][path]["post"], finished.post(path, body)
        assert answer.status == status, answer.body
        check(answer.json, operation["responses"][str(status)])
        if "requestBody" in operation:
            check(body, operation["requestBody"])
        assert_discreet(answer.body.decode())


def test_the_new_routes_have_the_limits_of_the_old(on_sqlite):
    server = on_sqlite.server
    for path in ("/labels", "/events", "/reload"):
        large = server.headers | {"Content-Length": str(MAX_BODY_BYTES + 1)}
        answers = [
            server.ask("POST", path, "{}", {}),
            server.ask("POST", path, None, large),
            server.ask("POST", path, "{}", server.headers | {"Content-Encoding": "gzip"}),
            server.ask("GET", path),
            server.post(path, {"unknown": 1}),
        ]
        assert [answer.status for answer in answers] == [401, 413, 415, 405, 422]
        assert all(answer.json["error"] for answer in answers)
    many = MAX_RECORDS + 1
    assert server.post("/labels", {"labels": [{"id": 1, "label": 1}] * many}).status == 413
    assert server.post("/events", {"table": "logins", "records": [{}] * many}).status == 413
    assert [server.ask("POST", path, "{").status for path in ("/labels", "/events")] == [400, 400]


TEXTS = ["", " ", "\0", "a\0b", "'", '"', "\\", "%s ?", "'); DROP TABLE x; --", "a\nb", "漢😀"]
TEXTS += ["x" * 9000, "9999-12-31 23:59:59", "0001-01-01", "inf", "nan"]
VALUES = [*TEXTS, None, True, 0.5, -1, 2**63, -(2**64), 10**400, 1e308, -1e308, 5e-324, [], {}]


def awkward_requests(shop):
    for value in VALUES:
        for key in ("payment", "at", "card", "amount", "fraud", "reported", "other"):
            yield "/predict", {"records": [new_record(shop, **{key: value})]}
        record = new_record(shop, **({value: 1} if value in TEXTS else {}))
        yield "/predict", {"records": [record]}
        label = {"id": record["payment"], "label": 1}
        for key in ("id", "label", "time"):
            yield "/labels", {"labels": [label | {key: value}]}
        login = {"card": "c1", "at": record["at"], "event": "ok"}
        card = {"card": f"issued {next(NUMBERS)}", "plan": "debit"}
        for table, row in (("logins", login), ("cards", card)):
            for key in (*row, "other"):
                yield "/events", {"table": table, "records": [row | {key: value}]}
        yield "/events", {"table": value, "records": [login]}


def test_awkward_bodies_give_no_500_and_leave_the_store_readable(finished, shop):
    faults = []
    for path, body in awkward_requests(shop):
        if (status := finished.post(path, body).status) not in (200, 409, 422):
            faults.append((path, str(body)[:200], status))
    assert faults == [], finished.log
    assert rarecast.read_table(finished.store).height > shop.payments.height
    assert finished.post("/reload", {}).status == 200
    # Not a new record, as the many with no event make the history fall short for later ones.
    for record in sent(shop.earlier.drop(LABELS)[-4:-2]):
        assert finished.post("/predict", {"records": [record]}).predictions[0]["probability"]
    assert_discreet(finished.log)


def test_a_queue_is_ranked_in_postgres(postgres, tmp_path):
    arguments = ["-m", "rarecast", "serve", QUEUE, "--store", postgres.new_database()]
    records = records_in(QUEUE.with_name("rows.csv"))
    with Server(arguments, tmp_path, workers=1) as server:
        predictions = server.wait_until_ready().predict(records).predictions
        answer = server.ask("GET", f"/queue?period={records[0]['timestamp'][:10]}")
        document = server.ask("GET", "/openapi.json").json
        periods = ("", "=", "=%00", "=%27", "=%ff", "=1e999", "=0001-01-01", "=9999-12-31")
        statuses = {server.ask("GET", f"/queue?period{period}").status for period in periods}
    Draft202012Validator(document | {"$ref": "#/components/schemas/Ranking"}).validate(answer.json)
    assert answer.json["queue"][0]["id"] in [p["id"] for p in predictions if p["rank"] == 1]
    assert statuses == {200, 422}


def read_to_end(client):
    received = b""
    with suppress(ConnectionResetError):
        while piece := client.recv(2**16):
            received += piece
    return received


def test_slow_clients_are_timed_out(on_sqlite, shop):
    server = on_sqlite.server
    start = f"POST /predict HTTP/1.1\r\nHost: here\r\nAuthorization: Bearer {TOKEN}\r\n".encode()
    # Its answer is more than the sockets hold.
    records = sent(shop.earlier.drop(LABELS).tail(1)) * MAX_RECORDS
    long = json.dumps({"records": records, "reasons": 30}).encode()
    with ExitStack() as stack:
        idle = stack.enter_context(closing(server.connect()))
        in_headers, in_body, deaf = (stack.enter_context(socket.socket()) for _ in range(3))
        deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
        for client in (in_headers, in_body, deaf):
            client.settimeout(60)
            client.connect(("127.0.0.1", server.port))
        deaf.sendall(b"%sContent-Length: %d\r\n\r\n%s" % (start, len(long), long))
        assert deaf.recv(12) == b"HTTP/1.1 200"
        time.sleep(1)
        in_headers.sendall(start)
        in_body.sendall(start + b'Content-Length: 99\r\n\r\n{"records": ')
        for client in (in_headers, in_body):
            head, body = read_to_end(client).split(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 408")
            assert "Send it again" in json.loads(body)["error"]
        head, body = read_to_end(deaf).split(b"\r\n\r\n")
        assert len(body) < int(re.search(rb"content-length: (\d+)", head)[1])
        idle.request("GET", "/health")
        assert answer_on(idle).status == 200
    assert_discreet(server.log)


def test_a_reload_under_load_loses_no_request(shop, tmp_path):
    path, store, new = shutil.copy(shop.path, tmp_path), tmp_path / "store", shop.train(5)
    old_digest, new_digest = (model_digest(model._model) for model in (shop.model, new))
    arguments = [*shop.arguments(store, path), "--shadow", shop.path, "--allow", "history-short"]
    stop, reloaded, answers = Event(), Event(), []

    def ask(connection):
        is_after = reloaded.is_set()
        answer = server.post("/predict", {"records": [new_record(shop)]}, connection)
        answers.append((is_after, answer.json.get("model"), *answer.predictions))
        return answer.json["model"]

    def client(connection):
        while not stop.wait(0.005):
            ask(connection)
        ask(connection)

    with Server(["-m", "rarecast", *arguments], tmp_path) as server, ThreadPoolExecutor() as pool:
        connections = server.wait_until_ready().connection_to_each_worker()
        Path(path).write_bytes(shop.path.read_bytes()[:-200])
        refused = server.post("/reload", {})
        assert (refused.status, "stays in place" in refused.json["error"]) == (422, True)
        assert list(map(ask, connections)) == [old_digest] * 2
        new.save(path)
        clients = [pool.submit(client, connection) for connection in connections]
        try:
            assert server.post("/reload", {}).json == {"model": new_digest, "shadow": old_digest}
            reloaded.set()
        finally:
            stop.set()
        for each in clients:
            each.result()
        Path(path).unlink()
        server.kill_worker(server.workers[0])
        for connection in server.wait_until_ready().connection_to_each_worker():
            ask(connection)
    assert {model for is_after, model, _ in answers if is_after} == {new_digest}
    table = rarecast.read_table(store).filter(pl.col("at") >= CUT)
    given = [(found["id"], model, found["probability"]) for _, model, found in answers]
    assert sorted(table.select("payment", "model", "probability").rows()) == sorted(given)
    assert set(table["shadow_model"]) == {old_digest}
    agrees = table["shadow_probability"] == table["probability"]
    assert agrees.to_list() == (table["model"] == old_digest).to_list()


def test_kills_lose_nothing_and_double_nothing(shop, tmp_path):
    done, faults = store_kills.run(shop, str(tmp_path / "store"), tmp_path, kills=3)
    assert all(done.values()), done
    assert not any(faults.values()), faults


def test_reading_a_store_ends_though_rows_keep_coming(tmp_path, monkeypatch):
    monkeypatch.setattr("rarecast._store.store._BLOCK_NUMBERS", 2)
    with closing(Store(str(tmp_path / "store"))) as store:
        store.create()
        store.commit([Row(RECORDS, None, {})] * 4)
        sizes = []
        for block in islice(store.blocks(RECORDS, with_answers=False), 9):
            sizes.append(len(json.loads(block.numbers)))
            store.commit([Row(RECORDS, None, {})])
    assert sizes == [2, 2]


def test_services_may_make_one_file_at_once(tmp_path):
    barrier = Barrier(4)

    def create(path):
        with closing(Store(str(path))) as store:
            barrier.wait(60)
            store.create()
            return store.secret()

    with ThreadPoolExecutor(4) as pool:
        for attempt in range(40):
            assert len(set(pool.map(create, [tmp_path / str(attempt)] * 4))) == 1


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (PASSWORD, f"{PASSWORD}x", "password was refused"),
        (PASSWORD, f"{PASSWORD}%zz", "URL cannot be read"),
        (PASSWORD, f"{PASSWORD}%ff", "URL cannot be read"),
        ("?", f"?{PASSWORD}&", "URL cannot be read"),
        ("@/postgres", "@/absent", "Check that the server runs"),
        ("postgresql:", "postgresql+psycopg:", "Write it as postgresql://"),
        ("postgresql://", "postgresql:/", "Write it as postgresql://"),
        ("postgresql://test:", "user=test password=", "Write it as postgresql://"),
    ],
)
def test_a_wrong_address_is_refused_without_its_password(postgres, capsys, old, new, words):
    assert main(["serve", str(QUEUE), "--store", postgres.url().replace(old, new)]) in (1, 2)
    error = capsys.readouterr().err
    assert words in error
    assert_discreet(error)


def test_a_database_that_cannot_hold_every_character_is_refused(postgres):
    url = postgres.new_database("ENCODING 'LATIN1' TEMPLATE template0")
    with closing(Store(url)) as store, pytest.raises(OSError, match="UTF8"):
        store.create()
