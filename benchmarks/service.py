"""The scoring service beside FastAPI with pandas and LightGBM, on loopback.

    python -m benchmarks.service [--seconds 10] [--requests 200000]

Install fastapi and psutil. The data is synthetic, and every request has one record. Both servers
run the same trees in one Uvicorn worker, with no access log, and the clients share one process.
Each client sends its next request when it has the last answer.
"""

import argparse
import asyncio
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.error import URLError
from urllib.request import ProxyHandler, build_opener

import lightgbm
import numpy as np
import psutil
import uvloop

import rarecast
from benchmarks.scoring import LEVELS, synthetic

PEER = """
import lightgbm, numpy as np, pandas as pd
from fastapi import FastAPI
from pydantic import BaseModel

app, booster = FastAPI(), lightgbm.Booster(model_file="model.txt")
names = booster.feature_name()
categories = dict(zip([n for n in names if n[0] == "c"], booster.pandas_categorical or ()))
dtypes = {n: pd.CategoricalDtype(levels) for n, levels in categories.items()}

class Request(BaseModel):
    records: list[dict[str, float | str | None]]

@app.post("/predict")
async def predict(request: Request):  # quicker than a plain def, which FastAPI runs in a thread
    if categories:
        frame = pd.DataFrame({
            n: pd.array([record[n] for record in request.records], dtypes.get(n, "float64"))
            for n in names
        })
    else:  # numbers need no pandas
        frame = np.array([[record[n] for n in names] for record in request.records], float)
    scores = booster.predict(frame, num_threads=1).tolist()
    return {"predictions": [{"probability": p, "prediction": p >= 0.5} for p in scores]}

@app.get("/health")
async def health():
    return {}
"""
ROUNDS = 3  # the servers take turns, so that a busy spell on the machine slows all alike


def get(port, path):
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}") as response:
        return response.read().decode()


@contextmanager
def serving(folder, *arguments):
    """Run a server on a free port, and yield the port and the process once it is ready."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = {name: value for name, value in os.environ.items() if name != "RARECAST_TOKEN"}
    command = [sys.executable, "-m", *arguments, "--host", "127.0.0.1", "--port", str(port)]
    with (folder / f"{port}.log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        while True:
            try:
                get(port, "/health")
                break
            except URLError:
                assert process.poll() is None, (folder / f"{port}.log").read_text()
                time.sleep(0.1)
        yield port, psutil.Process(process.pid)
    finally:
        process.terminate()
        process.wait()


def as_request(body):
    content = json.dumps(body).encode()
    head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return head + b"Content-Length: %d\r\n\r\n" % len(content) + content


def load(port, bodies, expected, clients, seconds=np.inf, requests=None):
    """Return each request's seconds, the seconds in all, and the number of wrong answers."""
    messages, latencies, answers = [as_request(body) for body in bodies], [], []
    turns = islice((turn % len(messages) for turn in range(2**62)), requests)

    async def client(deadline):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for turn in turns:
            start = time.perf_counter()
            writer.write(messages[turn])
            head = await reader.readuntil(b"\r\n\r\n")
            length = int(head.partition(b"content-length:")[2].partition(b"\r")[0])
            answers.append((turn, await reader.readexactly(length)))
            latencies.append((end := time.perf_counter()) - start)
            if end > deadline:
                break
        writer.close()

    async def run():
        start = time.perf_counter()
        await asyncio.gather(*(client(start + seconds) for _ in range(clients)))
        return time.perf_counter() - start

    elapsed = uvloop.run(run())
    return latencies, elapsed, sum(not is_right(body, expected[turn]) for turn, body in answers)


def is_right(answer, probability):
    predictions = json.loads(answer).get("predictions")
    return bool(predictions) and abs(predictions[0]["probability"] - probability) <= 1e-12


def in_turns(cases, clients, seconds):
    """Print a row for each case, and return their requests a second and median seconds."""
    runs = {name: [] for name in cases}
    for case in cases.values():
        load(*case, clients, seconds=0.5)
    for _ in range(ROUNDS):
        for name, case in cases.items():
            runs[name].append(load(*case, clients, seconds / ROUNDS))
    results = {}
    for name, rounds in runs.items():
        latencies, elapsed, wrong = zip(*rounds, strict=True)
        latencies = np.concatenate(latencies)
        rate, (median, tail) = len(latencies) / sum(elapsed), np.quantile(latencies, [0.5, 0.99])
        figures = f"{rate:,.0f} | {median * 1e3:.2f} | {tail * 1e3:.2f} | {sum(wrong)}"
        print(f"| {name} | {clients} | {figures} |", flush=True)
        results[name] = rate, median
    return list(results.values())


def heading(subject):
    print(f"\n| {subject} | clients | requests a second | median ms | 99th percentile ms | wrong |")
    print("|---" * 6 + "|")


def beside_the_peer(folder, arguments, levels):
    frame, _, event = synthetic(30_000, levels, seed=0)
    params = {"objective": "binary", "num_leaves": 31, "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(params, lightgbm.Dataset(frame, event), arguments.trees)
    booster.save_model(folder / "model.txt")
    rarecast.from_lightgbm(booster).save(folder / "trees.rarecast")
    (folder / "peer.py").write_text(PEER)
    new = synthetic(1000, levels, seed=1)[0]
    records = new.astype(object).where(new.notna(), None).to_dict("records")
    work = [{"records": [record]} for record in records], booster.predict(new)
    with (
        serving(folder, "rarecast", "serve", "trees.rarecast") as (port, process),
        serving(folder, "uvicorn", "peer:app", "--no-access-log") as (peer, _),
    ):
        heading(
            f"{arguments.trees} trees, {new.shape[1]} columns, {len(levels)} of them categories"
        )
        cases = {"rarecast": (port, *work), "FastAPI, pandas, LightGBM": (peer, *work)}
        results = {clients: in_turns(cases, clients, arguments.seconds) for clients in (1, 32)}
        print()
        for clients, (ours, theirs) in results.items():
            print(
                f"Clients: {clients}. {ours[0] / theirs[0]:.1f} times the peer's requests a second."
            )
        soak(port, process, work, arguments.requests)


def soak(port, process, work, requests):
    def counted():
        return float(get(port, "/metrics").partition("\nrarecast_records_total ")[2].split()[0])

    def memory():
        return sum(each.memory_info().rss for each in (process, *process.children())) / 2**20

    before, answered, wrong, sizes = counted(), 0, 0, [memory()]
    for _ in range(10):
        latencies, _, more = load(port, *work, 32, requests=requests // 10)
        answered, wrong = answered + len(latencies), wrong + more
        sizes.append(memory())
    print(
        f"\nOf {requests:,} requests from 32 clients, {requests - answered} were lost and {wrong} "
        f"were answered wrongly. /metrics counted {counted() - before:,.0f}.\n"
        f"Resident MiB at the start and after each tenth: {', '.join(f'{s:.1f}' for s in sizes)}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="for each row of a table")
    parser.add_argument("--trees", type=int, default=500)
    parser.add_argument("--requests", type=int, default=200_000)
    arguments = parser.parse_args()
    with TemporaryDirectory() as name:
        for levels in (LEVELS, ()):
            beside_the_peer(Path(name), arguments, levels)


if __name__ == "__main__":
    main()
