"""The service with a store, beside a plain model's and beside FastAPI with Redis and LightGBM.

    python -m benchmarks.store [--only cost|peer|scale] [--requests 6000] [--rows 10000000]

Install fastapi, psutil and redis, and Debian's redis-server. The payments are synthetic. Each
server has one worker, and every request is of new records. The store is SQLite, in TMPDIR.
"""

import argparse
import asyncio
import json
import shutil
import socket
import subprocess
import time
import warnings
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import lightgbm
import msgspec
import numpy as np
import polars as pl
import uvloop

import rarecast
from benchmarks import store_peer
from benchmarks.service import ROUNDS, as_request, serving
from rarecast._cli.transactions import synthetic_payments
from rarecast._core.runner import Threads
from rarecast._scoring.inputs import as_tables, with_history

DAYS, START = 100, datetime(2025, 1, 1)
OPTIONS = {"time": "timestamp", "label_delay": "7d", "learner": "lightgbm", "refit": False}


def payments(cards, seed, days=DAYS):
    return synthetic_payments(cards, days, start=START, seed=seed).with_row_index("id")


def split(rows, count):
    """Return a history, and the records that follow it. They span less than the labels' delay."""
    return rows[:-count], rows[-count:].drop("fraud").cast({"timestamp": str}).to_dicts()


def timed(port, bodies, clients):
    """Send each body once. Return each one's seconds and first probability, and the total time."""
    turns, latencies, answers = enumerate([as_request(body) for body in bodies]), [], {}

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for turn, message in turns:
            start = time.perf_counter()
            writer.write(message)
            head = await reader.readuntil(b"\r\n\r\n")
            length = int(head.partition(b"content-length:")[2].partition(b"\r")[0])
            answers[turn] = await reader.readexactly(length)
            latencies.append(time.perf_counter() - start)
        writer.close()

    async def run():
        start = time.perf_counter()
        await asyncio.gather(*(client() for _ in range(clients)))
        return time.perf_counter() - start

    elapsed = uvloop.run(run())
    scores = [
        json.loads(answers[turn])["predictions"][0]["probability"] for turn in sorted(answers)
    ]
    assert None not in scores
    return latencies, scores, elapsed


def in_turns(cases, clients):
    """Print a row for each case. Return its requests a second, median time and probabilities."""
    runs, results = {name: [] for name in cases}, {}
    for turn in range(ROUNDS + 1):  # the first turn is not timed
        for name, (port, bodies) in cases.items():
            size = len(bodies) // (ROUNDS + 1)
            runs[name].append(timed(port, bodies[turn * size : (turn + 1) * size], clients))
    for name, rounds in runs.items():
        latencies = np.concatenate([latencies for latencies, _, _ in rounds[1:]])
        rate = len(latencies) / sum(elapsed for _, _, elapsed in rounds[1:])
        median, tail = np.quantile(latencies, [0.5, 0.99])
        results[name] = rate, median, np.concatenate([scores for _, scores, _ in rounds])
        print(f"| {name} | {clients} | {rate:,.0f} | {median * 1e3:.2f} | {tail * 1e3:.2f} |")
    return results


def heading(subject):
    print(f"\n| {subject} | clients | requests a second | median ms | 99th percentile ms |")
    print("|---" * 5 + "|")


def stored(folder, name, history, *flags):
    history.write_parquet(folder / f"{name}.parquet")
    files = "--history", f"{name}.parquet", "--store", f"{name}.store"
    return serving(folder, "rarecast", "serve", "entities.rarecast", "--id", "id", *files, *flags)


def singly(records, **more):
    return [{"records": [record], **more} for record in records]


def print_ratios(results):
    plain = results.pop("a plain model, with no store")[1]
    print()
    for name, (_, median, _) in results.items():
        print(f"{median / plain:.2f} times a plain model's time: {name}")


def cost(folder, model, arguments):
    history, records = split(payments(4000, 1), arguments.requests)
    pairs = [{"records": records[i : i + 2]} for i in range(0, len(records), 2)]
    bodies = {"one record": singly(records), "with reasons": singly(records, reasons=3)}
    with ExitStack() as stack:
        plain = stack.enter_context(serving(folder, "rarecast", "serve", "plain.rarecast"))[0]
        cases = {"a plain model, with no store": (plain, singly(records))}
        for index, (name, sent) in enumerate((bodies | {"two records": pairs}).items()):
            cases[name] = stack.enter_context(stored(folder, f"cost-{index}", history))[0], sent
        heading(f"{len(model._model.history.features)} history features")
        results = in_turns(cases, 1)
    found = results["one record"][2]
    offline = model.predict_proba(records, history=history)[: len(found), 1]
    print_ratios(results)
    print(f"The largest difference from the offline scores is {np.abs(found - offline).max():.1e}.")


def scale(folder, model, arguments):
    """Start on a long store, in which one terminal has a tenth of the rows."""
    rows = payments(round(arguments.rows / (0.81 * DAYS)), 2)[-arguments.rows :]
    rows = rows.with_columns(
        terminal=pl.when(pl.col("id") % 10 > 0).then("terminal").otherwise(pl.lit("T"))
    )
    history, records = split(rows, 10 * arguments.requests)
    began = time.perf_counter()
    with stored(folder, "long", history):
        seconds = time.perf_counter() - began
        print(f"\nFilling a store with {history.height:,} rows, and starting: {seconds:.0f} s.")
    del rows, history
    began, flags = time.perf_counter(), ("--id", "id", "--store", "long.store")
    with ExitStack() as stack:
        port, process = stack.enter_context(
            serving(folder, "rarecast", "serve", "entities.rarecast", *flags)
        )
        family, size = [process, *process.children()], (folder / "long.store").stat().st_size
        print(
            f"Starting on those {size / 2**30:.1f} GiB: {time.perf_counter() - began:.1f} s. "
            f"The processes' peaks add up to {sum(map(peak_memory, family)):.2f} GiB."
        )
        plain = stack.enter_context(serving(folder, "rarecast", "serve", "plain.rarecast"))[0]
        usual, busy = ([r for r in records if (r["terminal"] == "T") == k] for k in (False, True))
        heading("A long store")
        cases = {
            "a plain model, with no store": (plain, singly(busy)),
            "one record": (port, singly(usual[: len(busy)])),
            "a record of the long terminal": (port, singly(busy)),
        }
        print_ratios(in_turns(cases, 1))


def peak_memory(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 2**20


def features_of(model, rows, history):
    """Return the peer's inputs, with the features as rarecast computes them offline."""
    frozen = model._model
    table = with_history(frozen, *as_tables(frozen, rows, history, None, ()), Threads())
    columns = frozen.schema.columns[frozen.own_inputs :]
    values = pl.concat(batch.frame for part in table.parts for batch in part.batches(columns))
    return np.column_stack([pl.DataFrame(rows)["amount"], values]).astype(np.float32)


@contextmanager
def redis_with(folder, history, entities):
    from redis import Redis

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--dir", folder]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            time.sleep(1)
            filling = Redis("127.0.0.1", port).pipeline(transaction=False)
            for row in (
                history.cast({"timestamp": pl.Datetime("us")})
                .cast({"timestamp": int})
                .iter_rows(named=True)
            ):
                for entity in entities:
                    filling.zadd(row[entity], {store_peer.member(row): row["timestamp"]})
            filling.execute()
            yield port
        finally:
            process.terminate()


def peer(folder, model, arguments):
    training, spec = payments(1000, 0), model._model.history
    history, records = split(payments(4000, 1), 2 * arguments.requests)
    # The peer has one booster, as large as one of the model's several bags.
    bags = model._model.ensemble.models
    trees = round(np.mean([len(bag.components[0].forest.split_counts) for bag in bags]))
    data = lightgbm.Dataset(features_of(model, training, training), training["fraud"].to_numpy())
    booster = lightgbm.train({"objective": "binary", "verbose": -1}, data, trees)
    booster.save_model(folder / "peer.txt")
    specs = [
        msgspec.structs.asdict(f) | {"entity": f.entity.name, "column": f.column and f.column.name}
        for f in spec.features
    ]
    entities = [entity.name for entity in spec.entities]
    shutil.copy(store_peer.__file__, folder)
    with ExitStack() as stack:
        redis = stack.enter_context(redis_with(folder, history, entities))
        settings = {
            "features": specs,
            "delay": spec.delay.length,
            "entities": entities,
            "port": redis,
        }
        (folder / "peer.json").write_text(json.dumps(settings))
        theirs = "uvicorn", "store_peer:create", "--factory", "--no-access-log"
        ports = {
            "rarecast": stack.enter_context(stored(folder, "beside", history))[0],
            "the peer": stack.enter_context(serving(folder, *theirs))[0],
        }
        heading(f"{len(specs)} history features; the peer has {trees} trees")
        halves = {1: records[: arguments.requests], 32: records[arguments.requests :]}
        results = {
            clients: in_turns({name: (port, singly(half)) for name, port in ports.items()}, clients)
            for clients, half in halves.items()
        }
    print()
    for clients, of_servers in results.items():
        ratio = of_servers["rarecast"][0] / of_servers["the peer"][0]
        print(f"Clients: {clients}. {ratio:.1f} times the peer's requests a second.")
    found = results[1]["the peer"][2]
    expected = booster.predict(features_of(model, records, history))[: len(found)]
    share = np.isclose(found, expected).mean()
    print(f"{share:.1%} of the peer's scores are those of the same features offline.")


def main():
    parts = {"cost": cost, "peer": peer, "scale": scale}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--requests", type=int, default=6000)
    parser.add_argument("--rows", type=int, default=10_000_000)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", rarecast.DataWarning)
    with TemporaryDirectory() as name:
        folder, table = Path(name), payments(1000, 0).drop("id")
        model = rarecast.train(table, "fraud", entities=["card", "terminal"], **OPTIONS)
        model.save(folder / "entities.rarecast")
        plain = rarecast.train(table, "fraud", ignore=["card", "terminal"], **OPTIONS)
        plain.save(folder / "plain.rarecast")
        for part in [arguments.only] if arguments.only else parts:
            parts[part](folder, model, arguments)


if __name__ == "__main__":
    main()
