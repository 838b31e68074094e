"""Train, report and score with the rarecast that is installed in the environment given.

The model and its scores stay in that folder. Those of the environments beside it are compared.
"""

import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import polars as pl

import rarecast

SOURCE = Path(__file__).resolve().parents[1] / "src" / "rarecast"
ENVIRONMENT = Path(sys.argv[1]).resolve()


def run(*arguments: str | Path) -> None:
    """Run the installed command, away from the checkout."""
    command = [ENVIRONMENT / "bin" / "rarecast", *arguments]
    subprocess.run(command, cwd=ENVIRONMENT, check=True, stdout=subprocess.DEVNULL)


def files_in(package: Path) -> set[Path]:
    """Return the package's files, templates and py.typed included."""
    files = (path for path in package.rglob("[!.]*") if path.is_file())
    return {path.relative_to(package) for path in files if "__pycache__" not in path.parts}


def labelled_table() -> tuple[Path, str, str]:
    """Return a file, its target, and a column to ignore."""
    if data := os.environ.get("RARECAST_DATA"):
        return Path(data).resolve() / "tables" / "bank_marketing.csv.gz", "y", "duration"
    print("RARECAST_DATA is not set, so the demo's table stands in for bank_marketing.")
    run("demo", "--out", "demo")
    return ENVIRONMENT / "demo" / "transactions.csv", "fraud", "transaction_id"


installed = Path(rarecast.__file__).resolve().parent
assert installed.is_relative_to(ENVIRONMENT), f"rarecast was imported from {installed}"
missing = files_in(SOURCE) - files_in(installed)
assert not missing, f"Not installed: {missing}"

table, target, ignored = labelled_table()
outputs = ["-o", "model.rarecast", "--report", "report.html"]
run("train", table, "--target", target, "--ignore", ignored, *outputs)
run("predict", "model.rarecast", table, "--keep", target, "--reasons", "2", "-o", "scores.parquet")

page = (ENVIRONMENT / "report.html").read_text(encoding="utf-8")
for part in ("<svg", "<style", "<script", "</html>"):
    assert part in page, f"The report has no {part}"

model = rarecast.load(ENVIRONMENT / "model.rarecast")
scored = pl.read_parquet(ENVIRONMENT / "scores.parquet")
scores, events = scored["probability"].to_numpy(), (scored[target] == model.classes[1]).to_numpy()
roc_auc = rarecast.metrics.roc_auc(events, scores)
assert roc_auc > 0.78, f"ROC AUC is {roc_auc}"
np.testing.assert_allclose(scores.sum(), events.sum(), rtol=0.08)
libraries = ", ".join(f"{name} {version(name)}" for name in ("polars", "numpy", "lightgbm"))
print(f"{ENVIRONMENT.name} ({libraries}): {len(scores):,} rows of {table.name} scored")

for other in sorted({path.parent for path in ENVIRONMENT.parent.glob("*/model.rarecast")}):
    if other != ENVIRONMENT:
        there = pl.read_parquet(other / "scores.parquet")["probability"].to_numpy()
        here = rarecast.load(other / "model.rarecast").predict_proba(table)[:, 1]
        np.testing.assert_allclose(here, there, rtol=1e-12)
        print(
            f"  Largest difference from the scores of {other.name}: {abs(here - there).max():.2g} "
            f"with its model, {abs(scores - there).max():.2g} with the model trained here"
        )
