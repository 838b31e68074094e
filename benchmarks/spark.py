"""The Spark query beside the library, in a real local Spark, on synthetic models and rows.

    python benchmarks/spark.py [--environment DIR]

PySpark is installed into an environment of its own, which `--environment` keeps between runs. It
needs Java 17 or later. The session's time zone is not UTC, so that a query which depends on it
shows. The exit status is 1 if a probability differs by over 1e-9, or a flag differs.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import venv
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from quality import show

import rarecast

sys.path.append(str(Path(__file__).parents[1]))
from tests.export import models
from tests.export.edges import edge_rows
from tests.export.engines import library_scores

PYSPARK = "pyspark==4.3.0"
ROWS, TOLERANCE = 3000, 1e-9
SPARK_SCRIPT = """
import pathlib
from pyspark.sql import SparkSession

settings = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.sql.session.timeZone": "America/Sao_Paulo",
    "campaign": "replaced",
}
spark = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
spark.sparkContext.setLogLevel("OFF")  # it logs each plan that is too long to compile
for query in sorted(pathlib.Path().glob("*.sql")):
    spark.read.parquet(f"{query.stem}.parquet").createOrReplaceTempView("input")
    scores = spark.sql(query.read_bytes().decode()).select("row", "probability", "flagged")
    scores.write.parquet(query.stem)
"""
TEXTS = ["${campaign}", "a${env:HOME}", "o'brien; --", 'say "hi"', "back\\", "{x} :y ?", "été", "x"]


def orders(zone):
    random = np.random.default_rng(0)
    seconds = 1_680_307_200 + random.integers(0, 300 * 86_400, ROWS)
    at = pl.Series(seconds * 1_000_000).cast(pl.Datetime("us", zone))
    amount, abroad = random.lognormal(3, 1, ROWS), random.random(ROWS) < 0.2
    shop = random.integers(0, 60, ROWS)
    log_odds = np.log(amount) + abroad + 2 * (at.dt.hour() < 5).to_numpy() + shop % 3 - 8
    columns = {"at": at, "amount": amount, "abroad": abroad, "shop": [f"Shop {n}" for n in shop]}
    return pl.DataFrame(columns | {"fraud": random.logistic(size=ROWS) < log_odds})


def cases():
    """Yield a name, a model and its rows."""
    trees = {"n_bags": 1, "learner_params": {"num_leaves": 8, "num_iterations": 100}}
    for learner, zone in (("logistic", None), ("additive", "Europe/Oslo"), ("lightgbm", None)):
        table, options = orders(zone), trees if learner == "lightgbm" else {}
        model = rarecast.train(table, "fraud", time="at", learner=learner, **options)
        yield learner, model, table
        yield f"{learner}, edge rows", model, edge_rows(model, table, 1000)
    for name, more in (("awkward text", ()), ("awkward text, joined", models.SHOPS)):
        model = models.of_levels([*TEXTS, *more], "a `b` 'c'")
        yield name, model, pl.DataFrame({"a `b` 'c'": [*TEXTS, "replaced", None]})


def spark_python(folder):
    python = folder / "bin" / "python"
    if not python.exists():
        venv.create(folder, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", PYSPARK], check=True)
    return python


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--environment", type=Path)
    environment = parser.parse_args().environment
    warnings.simplefilter("ignore", rarecast.DataWarning)
    with tempfile.TemporaryDirectory() as name:
        scratch, expected = Path(name), {}
        python = spark_python((environment or scratch / "environment").absolute())
        for number, (case, model, rows) in enumerate(cases()):
            model.export(scratch / f"{number}.sql", dialect="spark", allow="out-of-range")
            rows.with_columns(row=pl.int_range(rows.height)).write_parquet(
                scratch / f"{number}.parquet"
            )
            scores = library_scores(model, rows)
            expected[case] = scores["probability"], scores["prediction"] == model.classes[1]
        variables = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": str(python)}
        subprocess.run([python, "-c", SPARK_SCRIPT], cwd=scratch, env=variables, check=True)
        show("model", "rows", "largest difference", "flags that differ")
        show(*["---"] * 4)
        faults = 0
        for number, (case, (probability, flagged)) in enumerate(expected.items()):
            found = pl.read_parquet(scratch / str(number) / "*.parquet").sort("row")
            gap = (found["probability"].fill_null(-1) - probability.fill_null(-1)).abs().nan_max()
            flags = found["flagged"].ne_missing(flagged).sum()
            show(case, str(found.height), f"{gap:.0e}", str(flags))
            faults += not gap <= TOLERANCE or flags
    return sys.exit(bool(faults))


if __name__ == "__main__":
    main()
