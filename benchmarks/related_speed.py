"""The time to build features of a related table, beside featuretools with cut-off times.

    python benchmarks/related_speed.py --featuretools PYTHON [--rows 2000 10000]

PYTHON is that of an environment with featuretools and pyarrow. Both build the same six features of
the same synthetic tables, on one thread, from frames in memory: the count of each customer's logins
in the 30 days before a payment, the time since the last, and the sum, mean, lowest and highest of a
number. The values are compared.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

os.environ["POLARS_MAX_THREADS"] = "1"
STATISTICS = ("count", "recency", "sum", "mean", "min", "max")


def with_featuretools(folder):
    import featuretools as ft
    import pandas as pd

    payments, logins = (pd.read_parquet(folder / name) for name in ("payments", "logins"))
    start = perf_counter()
    tables = ft.EntitySet("shop")
    tables.add_dataframe(
        logins[["customer", "at", "seconds"]].astype({"at": "datetime64[ns]"}),
        "logins",
        index="id",
        make_index=True,
        time_index="at",
    )
    customers = pd.DataFrame({"customer": pd.concat([logins, payments])["customer"].unique()})
    tables.add_dataframe(customers, "customers", index="customer")
    tables.add_relationship("customers", "customer", "logins", "customer")
    cutoffs = pd.DataFrame(
        {"instance_id": payments["customer"], "time": payments["at"].astype("datetime64[ns]")}
    )
    values, _ = ft.dfs(
        entityset=tables,
        target_dataframe_name="customers",
        agg_primitives=["count", "time_since_last", "sum", "mean", "min", "max"],
        trans_primitives=[],
        max_depth=1,
        cutoff_time=cutoffs,
        training_window="30 days",
        include_cutoff_time=False,
    )
    print(perf_counter() - start)
    names = ["COUNT(logins)", "TIME_SINCE_LAST(logins.at)"]
    names += [f"{name.upper()}(logins.seconds)" for name in STATISTICS[2:]]
    values[names].astype(float).to_parquet(folder / "values", index=False)


def with_rarecast(payments, logins):
    from rarecast import scan_table
    from rarecast._core.column import Column
    from rarecast._core.runner import Threads
    from rarecast._core.time.duration import DAY, Duration
    from rarecast._history.extension import FeatureColumns
    from rarecast._history.related.outline import KeyedReader
    from rarecast._history.spec import FeatureGroup, RelatedSpec
    from rarecast._history.statistics import HistoryFeature

    key, time, number = (
        Column("customer", "category"),
        Column("at", "date"),
        Column("seconds", "number"),
    )
    features = [
        HistoryFeature.of(name, key, 30 * DAY, time, None if name in STATISTICS[:2] else number)
        for name in STATISTICS
    ]
    start, reader = perf_counter(), KeyedReader.of_rows(key, time, DAY)
    ours, _ = reader.read(scan_table(payments), Threads())
    related = reader.of_related(RelatedSpec("logins", key, key, time), [number])
    theirs, _ = related.read(scan_table(logins), Threads())
    columns = FeatureColumns.of(
        FeatureGroup(features, time, Duration(0.0)), ours, theirs, Threads()
    )
    return perf_counter() - start, columns.by_part[0].value.T


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--featuretools", required=True)
    parser.add_argument("--rows", type=int, nargs="+", default=[2000, 10_000])
    options = parser.parse_args()
    import numpy as np
    import polars as pl
    from related_scale import draw

    with_rarecast(*draw(np.random.default_rng(0), 100, 5, 0, 100))  # loads the kernels
    print(
        "| payments | cut-offs | rarecast s | featuretools s | times as fast |\n" + "|---" * 5 + "|"
    )
    for rows in options.rows:
        exact, logins = draw(np.random.default_rng(0), rows, rows // 20, 0, 100)
        # featuretools works one cut-off at a time, so daily ones suit it far better.
        daily = exact.with_columns(pl.col("at").dt.truncate("1d")).unique(
            ["customer", "at"], maintain_order=True
        )
        for payments in (exact, daily):
            seconds, values = with_rarecast(payments, logins)
            with TemporaryDirectory() as name:
                payments.write_parquet(Path(name, "payments"))
                logins.write_parquet(Path(name, "logins"))
                command = [options.featuretools, "-W", "ignore", __file__, "peer", name]
                peer = float(subprocess.check_output(command))
                expected = pl.read_parquet(Path(name, "values")).to_numpy()
            np.testing.assert_allclose(values * [1, 86_400, 1, 1, 1, 1], expected, rtol=1e-5)
            cells = payments.height, payments["at"].n_unique()
            print(
                f"| {cells[0]:,} | {cells[1]:,} | {seconds:.3f} | {peer:.1f}",
                f"| {peer / seconds:,.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    with_featuretools(Path(sys.argv[2])) if sys.argv[1:2] == ["peer"] else main()
