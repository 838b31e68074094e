"""The whole loop on the payments of RARECAST_DATA, with and without retraining from the store.

    python -m benchmarks.store_loop [--seeds 1] [--audit 0.05]

A model learns from the first 180 days. The last 60 then go through a real service, one payment,
login or chargeback at a time. A payment that is blocked gets no chargeback. The first run leaves
the model alone; the second retrains it from the store every two weeks, and reloads.
"""

import argparse
import os
import shutil
import subprocess
import sys
import warnings
from datetime import timedelta
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import polars as pl

import rarecast
from benchmarks.acting import as_of
from benchmarks.service import serving

# For a genuine payment and for a fraud: a fixed cost, and a share of the amount.
COSTS = {
    "approve": [(0, 0), (15, 1)],
    "step_up": [(0.9, 0.008), (5.35, 0.35)],
    "review": [(4.2, 0.002), (4.75, 0.05)],
    "block": [(10, 0.1), (0, 0)],
}
KEYS = {"cards": {"on": "card"}, "merchants": {"on": "merchant"}}
KEYS["logins"] = {"on": "customer", "time": "at"}
FORTNIGHT = timedelta(days=14)


def cost(action, payment):
    fixed, share = COSTS[action][payment["fraud"]]
    return fixed + share * payment["amount"]


def prepare(folder, seed):
    """Write the first model and its tables. Return the launch, and what happens from then on."""
    data = Path(os.environ["RARECAST_DATA"], "payments")
    tables = {name: pl.read_parquet(data / f"{name}.parquet") for name in ("payments", *KEYS)}
    payments, logins = tables["payments"].drop("kind"), tables["logins"]
    launch = payments["at"].min() + timedelta(days=180)
    tables["payments"] = as_of(payments, launch, "at")
    tables["logins"] = logins.filter(pl.col("at") < launch)
    for name, table in tables.items():
        table.write_parquet(folder / f"{name}.parquet")
    rarecast.train(
        tables["payments"],
        "fraud",
        time="at",
        label_time="reported",
        entities=["card", "device", "merchant"],
        related={name: {"data": tables[name], **keys} for name, keys in KEYS.items()},
        ignore="payment_id",
        threshold={a: [f"{f} + {s} * amount" for f, s in pair] for a, pair in COSTS.items()},
        random_state=seed,
    ).save(folder / "first.rarecast")
    kinds = [
        (payments, "reported", "labels"),
        (logins, "at", "events"),
        (payments, "at", "predict"),
    ]
    stream = [
        (row[time], route, row)
        for table, time, route in kinds
        for row in table.filter(pl.col(time).is_between(launch, payments["at"].max())).to_dicts()
    ]
    return launch, sorted(stream, key=lambda item: item[0])


def run(folder, launch, stream, audit, retrains):
    """Return the loss with every payment approved, and the loss with the service's actions."""
    name, blocked, losses = f"run-{retrains}", set(), [0.0, 0.0]
    shutil.copy(folder / "first.rarecast", folder / f"{name}.rarecast")
    flags = ["--id", "payment_id", "--history", "payments.parquet", "--blocks", "block"]
    flags += ["--audit", str(audit), *(f"--related={table}={table}.parquet" for table in KEYS)]
    with serving(folder, "rarecast", "serve", f"{name}.rarecast", *flags) as (port, _):
        connection, due = HTTPConnection("127.0.0.1", port), launch + FORTNIGHT

        def post(route, **body):
            connection.request("POST", f"/{route}", msgspec.json.encode(body))
            response = connection.getresponse()
            answer = msgspec.json.decode(response.read())
            assert response.status == 200, answer
            return answer

        for time, route, row in stream:
            if retrains and time >= due:
                command = [
                    "train",
                    f"{name}.store",
                    "--like",
                    f"{name}.rarecast",
                    "-o",
                    "new.rarecast",
                ]
                subprocess.run(
                    [sys.executable, "-m", "rarecast", *command],
                    cwd=folder,
                    check=True,
                    stdout=subprocess.DEVNULL,
                )
                (folder / "new.rarecast").replace(folder / f"{name}.rarecast")
                post("reload")
                due += FORTNIGHT
            if route == "events":
                post(route, table="logins", records=[row])
            elif route == "predict":
                record = {key: row[key] for key in row.keys() - {"fraud", "reported"}}
                action = post(route, records=[record])["predictions"][0]["action"]
                blocked |= {row["payment_id"]} if action == "block" else set()
                losses = [losses[0] + cost("approve", row), losses[1] + cost(action, row)]
            elif row["payment_id"] not in blocked:
                post(route, labels=[{"id": row["payment_id"], "label": 1, "time": time}])
    return losses


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--audit", type=float, default=0.05)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", rarecast.DataWarning)
    print("| seed | loss with no model | saved by the first model | saved with retraining |")
    print("|---" * 4 + "|")
    for seed in range(arguments.seeds):
        with TemporaryDirectory() as name:
            start = prepare(Path(name), seed)
            (whole, alone), (_, retrained) = (
                run(Path(name), *start, arguments.audit, retrains) for retrains in (False, True)
            )
        print(
            f"| {seed} | {whole:,.0f} | {whole - alone:,.0f} | {whole - retrained:,.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
