"""The exports beside the library on real tables: their agreement, and the time of SQL in DuckDB.

    RARECAST_DATA=... python benchmarks/export.py [--only agreement|time] [--models DIR] [TABLE ...]

Agreement is on up to 10,000 of a table's rows and 2,000 edge rows: the default model in ONNX
Runtime, and a logistic and a small tree model in DuckDB, SQLite and PostgreSQL.

Time is that of a new process which scores a CSV of 10,000 rows into another, for DuckDB and for
`rarecast predict`, with the largest models that SQL takes. `--models` keeps models between runs.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from quality import read, show

import rarecast
from rarecast._export.chain import model_graph
from rarecast._export.sql.limits import CELLS_PER_BRANCH, query_size
from rarecast._export.sql.steps import plan_steps

sys.path.append(str(Path(__file__).parents[1]))
from tests.export.edges import edge_rows
from tests.export.engines import Engine
from tests.postgres import postgres_server

ROWS, EDGE_ROWS = 10_000, 2_000
RECIPES = {
    "auto": {},
    "logistic": {"learner": "logistic"},
    "trees": {  # as the refusal of a larger model advises
        "learner": "lightgbm",
        "n_bags": 1,
        "learner_params": {"num_leaves": 8, "num_iterations": 300},
    },
    "many_trees": {
        "learner": "lightgbm",
        "learner_params": {"num_leaves": 20, "num_iterations": 64, "learning_rate": 0.03},
    },
}
DATABASES = ("duckdb", "sqlite", "postgres")
CHECKED = {"auto": ("onnx",), "logistic": DATABASES, "trees": DATABASES}
TIMED = (
    ("taiwan_bankruptcy", "logistic"),  # the most columns
    ("amazon_access", "logistic"),  # the most levels
    ("bank_marketing", "trees"),
    ("bank_marketing", "many_trees"),  # just within the limit
)
DUCKDB_SCRIPT = """
import duckdb, pathlib
types = "auto_type_candidates = ['BIGINT', 'DOUBLE', 'TIMESTAMP']"  # so that yes and no stay text
duckdb.execute(f"CREATE TABLE input AS FROM read_csv('rows.csv', {types})")
query = pathlib.Path("model.sql").read_text()
duckdb.execute(f"COPY (SELECT probability, flagged FROM ({query})) TO 'theirs.csv'")
"""


def trained(table, entry, recipe, folder):
    path = folder / f"{entry['name']}.{recipe}.rarecast"
    if not path.exists():
        types = dict.fromkeys(entry.get("categories", ()), "category")
        options = {"types": types, "allow": "rare-levels", **RECIPES[recipe]}  # to export them all
        rarecast.train(table, "event", n_jobs=1, **options).save(path)
    return path


def typed(table, model):
    """Parse the dates and times, as a database would hold them. Categories stay as they are."""
    kinds = {c.name: c.kind for c in model._model.columns if c.kind in ("date", "time")}
    parsed = rarecast.read_table(table.select(list(kinds)), types=kinds) if kinds else ()
    return table.with_columns(*parsed)


def agreement(data, entries, models, scratch):
    show("table", "model", "engine", "largest difference", "flags that differ")
    show(*["---"] * 5)
    results = []
    with postgres_server() as server:
        for entry, (recipe, names) in product(entries.values(), CHECKED.items()):
            table = read(data, entry)
            model = rarecast.load(trained(table, entry, recipe, models))
            rows = typed(table, model).sample(min(ROWS, table.height), seed=0)
            rows = pl.concat([rows, edge_rows(model, rows, EDGE_ROWS)], how="vertical_relaxed")
            for name in names:
                gap, flags = Engine(name, scratch, server).differences(model, rows)
                results.append((gap, flags))
                show(entry["name"], recipe, name, f"{gap:.0e}", str(flags))
    gaps, flags = zip(*results, strict=True)
    show("all", "", "", f"{np.max(gaps):.0e}", str(sum(flags)))


def seconds(command, folder):
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def timing(data, entries, models, scratch, repeats):
    show("table", "model", "branches", "DuckDB s", "`rarecast predict` s", "ratio", "difference")
    show(*["---"] * 7)
    program = Path(sys.executable).with_name("rarecast")
    for name, recipe in ((name, recipe) for name, recipe in TIMED if name in entries):
        table = read(data, entries[name])
        path = trained(table, entries[name], recipe, models)
        model = rarecast.load(path)
        model.export(scratch / "model.sql")
        table.sample(ROWS, with_replacement=True, seed=0).write_csv(scratch / "rows.csv")
        commands = (
            [sys.executable, "-c", DUCKDB_SCRIPT],
            [program, "predict", path, "rows.csv", "-o", "ours.csv"],
        )
        seconds(commands[1], scratch)  # to fill the cache of compiled kernels
        rounds = [[seconds(command, scratch) for command in commands] for _ in range(repeats)]
        theirs, ours = map(statistics.median, zip(*rounds, strict=True))
        a, b = (pl.read_csv(scratch / f"{who}.csv")["probability"] for who in ("theirs", "ours"))
        graph = model_graph(model._model)
        branches, cells = query_size(graph, plan_steps(graph))
        size = f"{branches + cells // CELLS_PER_BRANCH:,}"
        times = (f"{each:.2f}" for each in (theirs, ours, theirs / ours))
        show(name, recipe, size, *times, f"{(a - b).abs().max():.0e}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--only", choices=["agreement", "time"])
    parser.add_argument("--models", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore", rarecast.DataWarning)
    data = Path(os.environ["RARECAST_DATA"]) / "tables"
    index = json.loads((data / "index.json").read_text())
    entries = {e["name"]: e for e in index if e["name"] in (options.tables or [e["name"]])}
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        models = (options.models or scratch).resolve()
        models.mkdir(exist_ok=True)
        if options.only != "time":
            agreement(data, entries, models, scratch)
            print()
        if options.only != "agreement":
            timing(data, entries, models, scratch, options.repeats)


if __name__ == "__main__":
    main()
