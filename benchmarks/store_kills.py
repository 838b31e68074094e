"""Kill the service at random moments under load, and count what its store lost or doubled.

    python benchmarks/store_kills.py [--kills 100] [--postgres]

Four clients send synthetic payments, labels and logins to two workers, and repeat each request
until it is answered. A SIGKILL takes one worker, both, or the whole service, which then starts
again with the same command. Every count but those of kills and requests should be 0.
"""

import argparse
import random
import sys
import time
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from datetime import timedelta
from http.client import HTTPException
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

import polars as pl

import rarecast
from rarecast._store.store import Store

sys.path.append(str(Path(__file__).parents[1]))
from tests.postgres import running_postgres
from tests.server.payments import CUT, Shop, sent
from tests.server.service import Server

CLIENTS = 4
VICTIMS = ("one worker", "the whole service", "both workers")
PATIENCE_SECONDS = 120


class Load:
    """The clients, and all that the service has told them."""

    def __init__(self):
        self.server = None  # while there is none
        self.records, self.answers, self.labels, self.logins = {}, {}, {}, []
        self.interrupted, self._numbers = [], count()

    def post(self, path, body):
        deadline, tries = time.monotonic() + PATIENCE_SECONDS, 0
        while time.monotonic() < deadline:
            if server := self.server:
                with suppress(OSError, HTTPException):
                    if (answer := server.post(path, body)).status != 503:
                        assert answer.status == 200, answer.body
                        self.interrupted += [path] if tries else []
                        return answer.json
            tries += 1
            time.sleep(0.05)
        raise TimeoutError(f"{path} got no answer.")

    def client(self, stop):
        while not stop.is_set():
            number = next(self._numbers)
            id_, card, at = f"k{number}", f"c{number % 97}", CUT + timedelta(seconds=number)
            record = {"payment": id_, "at": str(at), "card": card, "terminal": f"t{number % 40}"}
            self.records[id_] = record | {"amount": 5 + number % 50}
            [self.answers[id_]] = self.predict([self.records[id_]])
            if number % 3 == 0:
                self.labels[id_] = at + timedelta(seconds=1)
                label = {"id": id_, "label": 1, "time": str(self.labels[id_])}
                self.post("/labels", {"labels": [label]})
            if number % 3 == 1:
                self.logins.append(login := {"card": card, "at": at, "event": "ok"})
                self.post("/events", {"table": "logins", "records": [login | {"at": str(at)}]})

    def predict(self, records):
        return self.post("/predict", {"records": records})["predictions"]


def kill_under_load(load, victim, start, seconds):
    stop, server = Event(), load.server
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(load.client, stop) for _ in range(CLIENTS)]
        time.sleep(seconds)
        try:
            if victim == "the whole service":
                load.server = None
                server.kill()
                load.server = start()
            else:
                for worker in server.workers[: 1 if victim == "one worker" else 2]:
                    server.kill_worker(worker)
                time.sleep(seconds)  # any other worker carries on
        finally:
            stop.set()
        for client in clients:
            client.result()
    load.server.wait_until_ready()


def faults_in_store(load, shop, address):
    table = rarecast.read_table(address)
    stored = {row["payment"]: row for row in table.iter_rows(named=True)}
    kept = {id_: stored[id_] for id_ in load.answers if id_ in stored}
    with closing(Store(address)) as store:
        blocks = store.blocks("logins", with_answers=False)
        logins = sum(block.numbers.count(",") + 1 for block in blocks)
    logins -= shop.logins.filter(pl.col("at") < CUT).height
    return {
        "records lost": len(load.answers) - len(kept),
        "records stored twice": table.height - shop.earlier.height - len(kept),
        "records stored with another answer": sum(
            row["probability"] != load.answers[id_]["probability"] for id_, row in kept.items()
        ),
        "labels lost": sum(
            id_ not in kept or (kept[id_]["fraud"], kept[id_]["reported"]) != (1, reported)
            for id_, reported in load.labels.items()
        ),
        "logins lost or stored twice": abs(logins - len(load.logins)),
    }


def faults_in_answers(load, shop):
    """Send every record again. Then score new ones, which see any row that a worker miscounts."""
    records = list(load.records.values())
    again = [p for at in range(0, len(records), 500) for p in load.predict(records[at : at + 500])]
    reported = [load.labels.get(record["payment"]) for record in records]
    history = pl.DataFrame(records).with_columns(
        pl.col("at").str.to_datetime(), reported=pl.Series(reported)
    )
    history = history.with_columns(fraud=pl.col("reported").is_not_null().cast(int))
    last = history["at"].max() + timedelta(seconds=5)
    new = history.head(40).select("card", "terminal", "amount", payment="new " + pl.col("payment"))
    new = new.with_columns(at=last)  # rows of one moment do not see each other
    logins = pl.concat([shop.logins.filter(pl.col("at") < CUT), pl.DataFrame(load.logins)])
    expected = shop.model.predict_table(
        new,
        history=pl.concat([shop.earlier, history], how="diagonal_relaxed"),
        related={"cards": shop.folder / "cards.parquet", "logins": logins},
        allow="history-short",
    )["probability"]
    found = pl.Series([load.predict([record])[0]["probability"] for record in sent(new)])
    return {
        "retries with another answer": sum(each != load.answers[each["id"]] for each in again),
        "later scores unlike the offline ones": ((found - expected).abs() > 1e-9).sum(),
    }


def run(shop, address, folder, kills):
    """Return the counts of what was done, and those of the faults."""
    load, rng, done = Load(), random.Random(0), Counter()
    # The load is much busier than the shop ever was, and has far more events.
    arguments = ["-m", "rarecast", *shop.arguments(address), "--allow", "history-short"]
    with ExitStack() as stack:

        def start():
            return stack.enter_context(Server(arguments, folder, group=0)).wait_until_ready()

        load.server = start()
        for kill in range(kills):
            victim = VICTIMS[kill % len(VICTIMS)]
            kill_under_load(load, victim, start, rng.uniform(0.05, 0.5))
            done[f"kills of {victim}"] += 1
        faults = faults_in_store(load, shop, address) | faults_in_answers(load, shop)
    requests = {"records": load.answers, "labels": load.labels, "logins": load.logins}
    requests["requests that were repeated"] = load.interrupted
    return dict(done) | {name: len(each) for name, each in requests.items()}, faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore", rarecast.DataWarning)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        address = str(folder / "payments.store")
        if options.postgres:
            address = stack.enter_context(running_postgres()).new_database()
        done, faults = run(Shop(folder), address, folder, options.kills)
    for name, number in (done | faults).items():
        print(f"{number:>8,}  {name}")
    return any(faults.values())


if __name__ == "__main__":
    sys.exit(main())
