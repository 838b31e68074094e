"""`rarecast serve` with two workers, a token and a history: its routes, guards and ending."""

import asyncio
import fcntl
import json
import logging
import os
import shutil
import signal
import socket
import sys
import time
import zlib
from codecs import BOM_UTF8
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import inf, nan
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

import rarecast
from rarecast._server import app, workers
from rarecast._server.messages import MAX_BODY_BYTES, MAX_HISTORY, MAX_NESTING, MAX_RECORDS
from rarecast._storage.pickles import model_digest
from tests.seams import main
from tests.server.service import (
    HISTORY,
    SAVED,
    TOKEN,
    Server,
    answer_on,
    assert_as_library,
    records_in,
    rewind,
    stored_rows,
)

pytestmark = pytest.mark.filterwarnings("ignore::rarecast.DataWarning")

MODEL = SAVED / "format_2" / "history.rarecast"
RECORDS, EARLIER = records_in(MODEL.with_name("rows.csv")), records_in(HISTORY)
FIRST = RECORDS[0]
IMPORTED = ["-m", "rarecast", "serve", SAVED / "format_1" / "imported.rarecast"]


@pytest.fixture(scope="module")
def model():
    return rarecast.load(MODEL)


@pytest.fixture(scope="module")
def started():
    servers = []
    yield servers
    for server in servers:
        server.stop()


@pytest.fixture
def server(started, tmp_path_factory):
    """Return the server that the tests share, or a new one if a test has ended it.

    It remembers only its --history, as it does again after `forget`.
    """
    if not started or started[-1].process.poll() is not None:
        folder = tmp_path_factory.mktemp("served")
        history = Path(shutil.copy(HISTORY, folder))
        store = folder / "store"
        arguments = ["-m", "rarecast", "serve", MODEL, "--history", history, "--store", store]
        started.append(Server(arguments, folder, TOKEN))
        started[-1].wait_until_ready()
        history.unlink()  # which no worker may need
        started[-1].forget = partial(rewind, store, stored_rows(store))
    started[-1].forget()
    return started[-1]


def samples(server):
    text = server.ask("GET", "/metrics").body.decode()
    return {
        (sample.name, *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def test_records_are_scored_against_the_services_history(server, model):
    answer = server.predict(RECORDS, reasons=2, adverse=False)
    assert_as_library(answer.predictions, model.predict_table(RECORDS, history=HISTORY, reasons=2))
    assert answer.json["model"] == model_digest(model._model)
    for record in (*RECORDS[:4], EARLIER[400], FIRST | {"card": "new"}):
        server.forget()
        expected = model.predict_table([record], history=HISTORY, reasons=1)
        assert_as_library(server.predict([record], reasons=1).predictions, expected)


def test_a_requests_history_adds_to_it_and_a_row_in_both_counts_once(server, model):
    answer = server.predict(RECORDS[30:], history=EARLIER[-200:] + RECORDS[:40])
    expected = model.predict_table(RECORDS[30:], history=EARLIER + RECORDS[:40])
    assert_as_library(answer.predictions, expected)
    server.forget()
    assert server.predict(RECORDS[30:]).status == 422  # the file alone leaves a gap


def test_a_history_that_has_grown_old_gives_no_score(server):
    assert server.predict([FIRST]).predictions[0]["warnings"] == []
    stale = FIRST | {"timestamp": "2026-01-01 10:00"}
    assert server.predict([stale]).status == 422
    server.forget()
    _, late = server.predict([FIRST, stale]).predictions
    assert late["probability"] is None
    assert late["warnings"] == [{"code": "history-short", "column": None}]


@pytest.mark.parametrize(
    "header", [None, "", "Bearer", "Bearer wrong", f"Bearer {TOKEN}x", f"Basic {TOKEN}", "Bearer é"]
)
def test_every_route_but_health_needs_the_token(server, header):
    headers = {} if header is None else {"Authorization": header}
    posts = [("POST", path) for path in ("/predict", "/labels", "/events", "/reload")]
    for method, path in (*posts, ("GET", "/queue"), ("GET", "/metrics"), ("GET", "/openapi.json")):
        answer = server.ask(method, path, headers=headers)
        assert (answer.status, answer.headers["www-authenticate"]) == (401, "Bearer")
        assert "RARECAST_TOKEN" in answer.json["error"]
    assert server.ask("GET", "/health", headers=headers).json == {"status": "ok"}


def request(*records, **more):
    return json.dumps({"records": records, **more})


def nested(levels):
    return {'"[': nested(levels - 1), "beside": []} if levels > 1 else ["[[{"]


def test_a_byte_order_mark_and_whatever_an_unused_key_holds_are_ignored(server):
    expected, more = server.predict([FIRST]).predictions, {"meta": nested(MAX_NESTING), "z": [1]}
    assert (
        server.ask("POST", "/predict", BOM_UTF8 + request(FIRST).encode()).predictions == expected
    )
    server.forget()
    assert server.predict([FIRST | more], history=[EARLIER[-1] | more]).predictions == expected


BROKEN = {
    "empty": ("", 400, "cannot be read"),
    "cut short": (request(FIRST)[:-3], 400, "truncated"),
    "NaN": (request(FIRST, FIRST | {"amount": nan}), 400, 'records[1], column "amount": NaN is'),
    "infinite": (request(history=[{"a": -inf}]), 400, 'history[0], column "a": Infinity is not'),
    "NaN elsewhere": (request(reasons=nan), 400, "byte 27: NaN is not valid JSON. Send null"),
    "not UTF-8": (b'{"records": [{"a": "\xff"}]}', 400, "UTF-8"),
    "a name not in UTF-8": (b'{"records": [{"\xff": 1}]}', 400, "UTF-8"),
    "half a character": (request({"card": "\ud800"}), 400, "cannot be read"),
    "a bare list": (json.dumps([FIRST]), 422, 'Send {"records"'),
    "no records": ("{}", 422, "missing required field `records`"),
    "misspelt": (request(FIRST, reason=1), 422, "unknown field `reason`"),
    "negative reasons": (request(FIRST, reasons=-1), 422, "reasons"),
    "adverse": (request(FIRST, adverse=2), 422, "adverse"),
    "adverse_alone": (request(FIRST, adverse=True), 422, "reasons"),
    "not an object": (request(FIRST, [1]), 422, "records[1] is not an object"),
    "nested": (request(FIRST, FIRST | {"amount": [1]}), 422, 'records[1], column "amount"'),
    "deeply nested": ('{"records": [{"a": ' + "[" * 500_000, 422, "nested too deeply"),
    "unused and deep": (request({"a": nested(MAX_NESTING + 1)}), 422, '"a" is nested too deeply'),
    "out of range": (request(FIRST | {"amount": 7e77}).replace("+77", "999"), 422, '"amount": the'),
    "no column": (request(FIRST).replace("amount", "amont"), 422, 'no column "amount". Did you'),
    "misspelt columns": (request(FIRST, {"timestamp": 1, "amont": 1}), 422, 'Did you mean "amont"'),
    "no columns": (request({}), 422, '"timestamp", "amount", "balance", "channel", "card". Give'),
    "long value": (request(FIRST | {"card": "c" * 10_001}), 422, 'column "card": the value has'),
    "ambiguous": (request(FIRST | {"timestamp": "01/02/2025"}), 422, '"2025-01-31"'),
    "zone": (request(FIRST | {"timestamp": "2025-04-20T11:00Z"}), 422, "has a time zone"),
    "label": (request(FIRST, history=[FIRST | {"fraud": 2}]), 422, 'history[0], column "fraud"'),
    "history": (request(FIRST, history=[{"card": "a"}]), 422, "history[0] has no column"),
    "many records": (request(*[{}] * (MAX_RECORDS + 1)), 413, "the limit is 10,000"),
    "much history": (request(history=[{}] * (MAX_HISTORY + 1)), 413, "the limit is 50,000"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_request_is_told_what_is_wrong(server, name):
    body, status, words = BROKEN[name]
    answer = server.ask("POST", "/predict", body)
    assert answer.status == status
    assert words in answer.json["error"]


def test_a_damaged_request_never_gives_a_500(server):
    body = request(FIRST, reasons=1, history=RECORDS[1:2]).encode()
    pieces = st.binary(max_size=3) | st.sampled_from([b"[", b"{", b'"', b"-", b"e9", b"null"])

    @given(st.integers(0, len(body)), st.integers(0, 4), pieces)
    def check(start, cut, piece):
        server.forget()
        answer = server.ask("POST", "/predict", body[:start] + piece + body[start + cut :])
        assert answer.status == 200 or (answer.status in (400, 422) and answer.json["error"])

    check()


def begun(server, length):
    """Send the headers of a request, and none of its body."""
    connection = server.connect()
    connection.request("POST", "/predict", headers=server.headers | {"Content-Length": str(length)})
    return connection


def test_a_large_body_is_refused_before_it_is_sent_or_as_it_arrives(server):
    assert answer_on(begun(server, MAX_BODY_BYTES + 1)).status == 413
    in_chunks = server.ask("POST", "/predict", iter([b" " * MAX_BODY_BYTES, b" "]))
    assert (in_chunks.status, "8 MiB" in in_chunks.json["error"]) == (413, True)


def test_other_routes_and_methods_are_pointed_to_the_right_ones(server):
    for path, status in (("/", 404), ("/health/", 404), ("/predict", 405)):
        answer = server.ask("GET", path)
        assert (answer.status, "POST /predict" in answer.json["error"]) == (status, True)


def test_the_metrics_are_summed_over_the_workers(server):
    records, before, predictions = [*EARLIER, FIRST | {"channel": "pigeon"}], samples(server), []
    for connection in server.connection_to_each_worker():
        server.forget()  # or the second request would be a retry, whose records count once
        connection.request("POST", "/predict", request(*records), server.headers)
        predictions += answer_on(connection).predictions
    server.ask("POST", "/predict", "{")
    server.ask("GET", "/pigeon")
    after = samples(server)
    # The history has nothing before its own first rows, so those have no score.
    scored = [each for each in predictions if each["probability"] is not None]
    assert 0 < len(scored) < len(predictions)
    alerts = sum(each["prediction"] for each in scored)
    expected = {
        ("rarecast_requests_total", "/predict", "200"): 2,
        ("rarecast_requests_total", "/predict", "400"): 1,
        ("rarecast_requests_total", "404", "other"): 1,
        ("rarecast_request_seconds_count", "/predict"): 3,
        ("rarecast_records_total",): 2 * len(records),
        ("rarecast_alerts_total",): alerts,
        ("rarecast_probability_sum",): sum(each["probability"] for each in scored),
        ("rarecast_warnings_total", "channel", "unseen-category"): 2,
    }
    assert {key: after[key] - before.get(key, 0) for key in expected} == pytest.approx(expected)
    assert alerts > 0
    assert "pigeon" not in str(after)


def short_answers_meanwhile(server, records, ask):
    """Each worker has a long request, so whichever takes a short one must do both at once."""
    long = request(*records * (MAX_RECORDS // len(records)), reasons=1)
    connections = server.connection_to_each_worker()
    for connection in connections:
        connection.request("POST", "/predict", long, server.headers)
    with ThreadPoolExecutor(2) as pool:
        answers, short = [pool.submit(answer_on, each) for each in connections], 0
        while not any(answer.done() for answer in answers):
            short += ask().status == 200
    assert [answer.result().status for answer in answers] == [200, 200]
    return short


def test_a_long_request_does_not_stall_short_ones(tmp_path):
    records = records_in(SAVED / "format_1" / "rows.csv")
    with Server(IMPORTED, tmp_path) as server:
        server.wait_until_ready()
        assert short_answers_meanwhile(server, records, partial(server.predict, records[:1])) >= 10
        refused = server.post("/labels", {"labels": []})
    assert (refused.status, "--store" in refused.json["error"]) == (404, True)


def test_with_a_store_requests_take_turns_but_health_is_answered(server):
    assert short_answers_meanwhile(server, RECORDS, partial(server.ask, "GET", "/health")) >= 10


def test_the_log_holds_no_record_and_no_token(server):
    private = FIRST | {"card": "Ada-Lovelace", "amount": "Ada-Lovelace"}
    assert server.predict([private], path=f"/predict?token={TOKEN}").status == 200
    assert server.predict([private | {"fraud": "Ada-Lovelace"}]).status == 422
    assert server.ask("GET", "/metrics", headers={"Authorization": "Ada-Lovelace"}).status == 401
    abandoned = begun(server, 1000)
    abandoned.send(b'{"records": [{"card": "Ada-Lovelace"')
    abandoned.close()
    assert server.predict([FIRST]).status == 200
    assert [word for word in ("Lovelace", TOKEN, "Traceback") if word in server.log] == []


def test_a_fault_is_logged_without_the_record_that_it_quotes(caplog):
    async def endpoint(record):
        raise KeyError(record["card"])

    with caplog.at_level("ERROR"), pytest.MonkeyPatch.context() as patch:
        patch.setattr(app, "_LOG", logging.getLogger(__name__))  # Uvicorn's may not propagate
        response = asyncio.run(app._catching(endpoint, FIRST))
    assert (response.status_code, "Unexpected KeyError" in caplog.text) == (500, True)
    assert FIRST["card"] not in caplog.text + response.body.decode()


def test_the_temporary_folder_is_locked_against_cleaners(server):
    [folder] = server.temporary.glob("rarecast-*")
    descriptor = os.open(folder, os.O_RDONLY)
    with pytest.raises(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    os.close(descriptor)


def test_without_that_folder_records_are_scored_and_the_metrics_say_why_they_fail(server):
    [folder] = server.temporary.glob("rarecast-*")
    moved = folder.rename(folder.with_name("moved"))
    try:
        scored, metrics = server.predict([FIRST]), server.ask("GET", "/metrics")
    finally:
        moved.rename(folder)
    assert (scored.status, metrics.status, "TMPDIR" in metrics.json["error"]) == (200, 503, True)


def test_a_worker_whose_snapshot_was_deleted_stops_the_service(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(workers, "parent_process", lambda: None)
    monkeypatch.setattr(logging.getLogger("uvicorn.error"), "handlers", [caplog.handler])
    with pytest.raises(SystemExit) as stop:
        workers._worker_app(tmp_path / "gone" / "settings.pickle", None)
    assert (stop.value.code, "TMPDIR" in caplog.text) == (workers.STARTUP_FAILURE, True)


def test_a_dead_worker_is_replaced_and_sigterm_finishes_open_requests(server, model):
    server.kill_worker(server.workers[0])
    server.wait_until_ready()
    body, connections = request(FIRST).encode(), server.connection_to_each_worker()
    for connection in connections:
        headers = server.headers | {"Content-Length": str(len(body))}
        connection.request("POST", "/predict", body[:9], headers)
    server.process.terminate()
    server.wait_for("Waiting for connections to close", times=2)
    assert not server.is_listening()
    expected = model.predict_table([FIRST], history=HISTORY)
    for connection in connections:
        connection.send(body[9:])
        assert_as_library(answer_on(connection).predictions, expected)
    assert server.process.wait() == 0
    assert list(server.temporary.iterdir()) == []


def test_a_worker_that_cannot_start_is_not_replaced_for_ever(tmp_path):
    server = Server(IMPORTED, tmp_path, workers=1)
    try:
        server.wait_until_ready()
        [snapshot] = server.temporary.glob("rarecast-*/deployment-0.pickle")
        snapshot.unlink()
        os.kill(int(server.wait_for(r"Started server process \[(\d+)\]")[0]), signal.SIGKILL)
        assert server.process.wait(timeout=60) == 1
    finally:
        server.stop()
    assert "A worker failed to start" in server.log


def test_the_port_is_held_from_the_start_and_sighup_ends_the_service(tmp_path):
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
    server = Server(IMPORTED, tmp_path, workers=1)
    signal.signal(signal.SIGHUP, inherited)
    try:
        server.port = int(server.wait_for(r"http://127\.0\.0\.1:(\d+)")[0])
        server.wait_for("Started parent process")
        assert server.is_listening()
        assert "startup complete" not in server.log
        connection = server.connect()
        for pause in (6, 0):  # Uvicorn would close an idle connection after 5 seconds
            connection.request("GET", "/health")
            assert connection.getresponse().read() == b'{"status":"ok"}'
            time.sleep(pause)
        server.process.send_signal(signal.SIGHUP)
        assert server.process.wait(timeout=60) == 0
    finally:
        server.stop()
    assert (server.is_listening(), list(server.temporary.iterdir())) == (False, [])


def test_a_compressed_body_is_named_as_such(server):
    headers = server.headers | {"Content-Encoding": "deflate"}
    answer = server.ask("POST", "/predict", zlib.compress(request(FIRST).encode()), headers)
    assert (answer.status, "compressed" in answer.json["error"]) == (415, True)


def test_workers_whose_parent_is_killed_free_the_port_and_the_folder(tmp_path):
    server = Server(IMPORTED, tmp_path, workers=1)
    server.wait_until_ready()
    [worker] = server.wait_for(r"Started server process \[(\d+)\]")
    server.process.kill()
    server.process.wait()
    deadline = time.monotonic() + 30
    while "Finished server process" not in server.log:
        if time.monotonic() > deadline:
            os.kill(int(worker), signal.SIGKILL)
            pytest.fail("The worker outlived its parent.")
        time.sleep(0.02)
    assert (server.is_listening(), list(server.temporary.iterdir())) == (False, [])


@pytest.fixture
def start(monkeypatch, capsys, tmp_path_factory):
    """Run the command up to where it would open its socket; return what it would have served."""
    calls = []
    monkeypatch.setattr(workers, "run_workers", lambda *arguments: calls.append(arguments))
    monkeypatch.delenv("RARECAST_TOKEN", raising=False)

    def command(*flags, model=MODEL, token=None):
        if token is not None:
            monkeypatch.setenv("RARECAST_TOKEN", token)
        copy = shutil.copy(model, tmp_path_factory.mktemp("started"))  # a store is put beside it
        status = main(["serve", copy, *map(str, flags)])
        return status, capsys.readouterr().err, calls.pop()[2:] if calls else None

    return command


def test_the_default_is_loopback(start):
    assert start() == (0, "", (None, "127.0.0.1", 8000, 1))
    assert [start("--host", host)[0] for host in ("localhost", "::1", "127.0.0.2")] == [0, 0, 0]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.invalid"])
def test_another_host_needs_a_token_or_no_auth(start, host):
    status, error, served = start("--host", host)
    assert (status, served) == (2, None)
    assert "RARECAST_TOKEN" in error
    assert "--no-auth" in error
    assert start("--host", host, "--no-auth")[2][:2] == (None, host)
    assert start("--host", host, token=f"{TOKEN}\n")[2][0].admits(f"bearer {TOKEN}")


def test_a_token_is_never_silently_dropped(start):
    status, error, served = start(token="")
    assert (status, "RARECAST_TOKEN is empty" in error, served) == (2, True, None)
    _, error, served = start("--no-auth", token=TOKEN)
    assert ("[option-ignored]" in error, served[0].admits("")) == (True, False)


def test_what_cannot_work_is_said_at_start_up(start):
    status, error, served = start("--history", SAVED / "format_1" / "rows.csv")
    assert (status, "In the history" in error, served) == (1, True, None)
    assert "the model has no history features" in start("--history", HISTORY, model=IMPORTED[-1])[1]
    _, error, _ = start(model=MODEL.with_name("queue.rarecast"))
    assert "get a rank and a null prediction" in error


def test_the_history_takes_the_reading_options(start, tmp_path):
    pending = tmp_path / "pending.csv"
    pending.write_text(HISTORY.read_text() + "2025-04-20 10:00:00,C1,T1,5,pending,0.1,web\n")
    assert start("--history", pending)[0] == 1
    assert start("--history", pending, "--missing", "pending")[:2] == (0, "")
    assert "it applies to --history" in start("--missing", "pending")[1]
    assert start("--history", pending, "--types", "card=text")[0] == 2


def test_without_the_extra_it_says_what_to_install(start, monkeypatch):
    monkeypatch.delitem(sys.modules, workers.__name__)
    for name in [name for name in sys.modules if name.startswith("uvicorn")]:
        monkeypatch.setitem(sys.modules, name, None)
    status, error, _ = start()
    assert (status, 'pip install ".[serve]"' in error) == (1, True)


def test_a_port_in_use_is_an_error(monkeypatch, capsys):
    monkeypatch.delenv("RARECAST_TOKEN", raising=False)
    monkeypatch.setenv(workers.FOLDER_VARIABLE, "")  # so that it is restored
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main([*map(str, IMPORTED[2:]), "--port", str(taken.getsockname()[1])]) == 1
    assert "Give another --host or --port" in capsys.readouterr().err
