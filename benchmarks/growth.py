"""How CPU time and peak memory grow when a table is ten times as large along one axis.

    python benchmarks/growth.py [AXIS ...] [--jobs WORD ...]

Each axis runs in a process of its own, on one thread, after a first run that loads the kernels.
A job's memory is its peak above what the process held when it began, so the table is not counted.
Reading that peak needs Linux with glibc.
"""

import argparse
import ctypes
import gc
import os
import re
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
import polars as pl

import rarecast

# Polars' allocator must return freed memory at once, or a job would reuse the last one's.
ENVIRONMENT = dict.fromkeys(["POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
ENVIRONMENT["_RJEM_MALLOC_CONF"] = "dirty_decay_ms:0,muzzy_decay_ms:0"
MIN_SECONDS, MAX_REPEATS = 0.5, 5  # a quick job is repeated, and its least time taken
MIN_MEGABYTES = 2  # no ratio is given for a smaller peak
DAYS = 600


def labelled(random, columns, risk):
    """Add a target with about 7% events."""
    event = random.logistic(size=len(risk)) < 1.5 * (risk - risk.mean()) / risk.std() - 3.4
    return pl.DataFrame({**columns, "event": event})


def numbers(rows, columns, seed):
    """Numbers that share five factors, with a few gaps. Ten of them bear on the event."""
    fixed, random = np.random.default_rng(0), np.random.default_rng(seed + 1)
    x = fixed.normal(size=(columns, 5)) @ random.normal(size=(5, rows)) / 3
    x += random.normal(size=x.shape)
    risk = np.resize([1, -1], 10) @ x[:10] + x[0] * x[1]
    x[::4][random.random(x[::4].shape) < 0.05] = np.nan
    return labelled(random, {f"x{k}": column for k, column in enumerate(x)}, risk)


def categories(rows, columns, levels, seed):
    fixed, random = np.random.default_rng(0), np.random.default_rng(seed + 1)
    codes, x = random.integers(0, levels, (columns, rows)), random.normal(size=rows)
    risk = x + fixed.normal(size=levels)[codes[:2]].sum(axis=0)
    named = {f"c{k}": "level " + pl.Series(each).cast(pl.String) for k, each in enumerate(codes)}
    return labelled(random, {**named, "x": x}, risk)


def messages(rows, words, seed):
    """Texts whose words follow a Zipf law over 50,000."""
    fixed, random = np.random.default_rng(0), np.random.default_rng(seed + 1)
    letters, chance = np.array([*"abcdefghijklmnopqrstuvwxyz"]), 1 / np.arange(3, 50_003)
    known = pl.Series("".join(each) for each in fixed.choice(letters, (len(chance), 6)))
    chosen = random.choice(len(chance), (rows, words), p=chance / chance.sum())
    texts = known.gather(chosen.ravel()).reshape(chosen.shape).arr.join(" ")
    return labelled(random, {"message": texts}, fixed.normal(size=len(chance))[chosen].sum(axis=1))


def dated(rows, seed):
    return numbers(rows, 10, seed).with_columns(day=np.arange(rows) * DAYS // rows + seed * DAYS)


def table_jobs(table, size, folder, scoring_model=None):
    """Yield each job's name and function. Those after training use the default model."""
    old, new, path = table(size, seed=0), table(size, seed=1), folder / "model.rarecast"

    def train(learner):
        return rarecast.train(old, "event", learner=learner, n_jobs=1)

    yield "train, logistic", partial(train, "logistic")
    yield "train, additive", partial(train, "additive")
    models = []
    yield "train, default", lambda: models.append(train("auto"))
    model = models[-1] if models else train("auto")
    scorer = scoring_model or model
    yield "predict", lambda: scorer.predict_table(new, n_jobs=1)
    yield "predict, 3 reasons", lambda: scorer.predict_table(new[::4], reasons=3, n_jobs=1)
    yield "evaluate", lambda: scorer.evaluate(new, n_jobs=1)
    yield "report page", lambda: model.report.save(folder / "report.html")
    yield "save and load", lambda: (model.save(path), rarecast.load(path))


@cache
def small_model():
    return rarecast.train(numbers(5000, 10, 0), "event", n_jobs=1)


def row_jobs(rows, folder):
    """Score with one model at both sizes, since more training rows give more trees."""
    return table_jobs(partial(numbers, columns=10), rows, folder, small_model())


@cache
def dated_model():
    return rarecast.train(dated(20_000, 0), "event", time="day", learner="lightgbm", n_jobs=1)


def period_jobs(periods, folder):
    """Yield the jobs on a table of fixed size, cut into more or fewer periods."""
    model, new, past = dated_model(), dated(200_000, 1), dated(6000, 0)
    monitor = partial(model.monitor, new, every=DAYS / periods, n_jobs=1)
    yield "monitor", monitor
    yield "monitor's page", partial(monitor().save, folder / "report.html")
    reports, options = [], {"time": "day", "learner": "logistic", "n_jobs": 1}
    backtest = partial(
        rarecast.backtest, past, "event", every=DAYS / periods, periods=periods // 10, **options
    )
    yield "backtest the last tenth", lambda: reports.append(backtest())
    yield "backtest's page", partial((reports or [backtest()])[-1].save, folder / "report.html")


@dataclass(frozen=True)
class Axis:
    jobs: Callable
    size: int
    warm_up: int


AXES = {
    "rows": Axis(row_jobs, 20_000, 2000),
    "columns": Axis(partial(table_jobs, partial(numbers, 3000)), 100, 10),
    "few-levels": Axis(partial(table_jobs, partial(categories, 10_000, 20)), 20, 3),
    "many-levels": Axis(partial(table_jobs, partial(categories, 60_000, 2)), 2000, 300),
    "periods": Axis(period_jobs, 60, 20),
    "words": Axis(partial(table_jobs, partial(messages, 2000)), 50, 10),
}


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(job, repeats):
    """Return a job's CPU seconds and its peak memory."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    baseline, seconds, peaks = megabytes("VmRSS"), [], []
    while len(seconds) < repeats and sum(seconds) < MIN_SECONDS:
        start = process_time()
        job()
        seconds.append(process_time() - start)
        peaks.append(megabytes("VmHWM") - baseline)
    return min(seconds), peaks[0]


def run_axis(name, words):
    """Return each job's figures at the base size, and then at ten times that."""
    warnings.simplefilter("ignore", rarecast.DataWarning)
    axis, runs = AXES[name], []
    with TemporaryDirectory() as folder:
        for size in (axis.warm_up, axis.size, 10 * axis.size):
            repeats = MAX_REPEATS if runs else 1
            jobs = axis.jobs(size, Path(folder))
            runs.append({k: measure(job, repeats) for k, job in jobs if any(w in k for w in words)})
    return runs[1:]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("axes", nargs="*", metavar="AXIS", help=", ".join(AXES))
    parser.add_argument("--jobs", nargs="+", default=[""], help="only jobs with such a word")
    options = parser.parse_args()
    if unknown := set(options.axes) - set(AXES):
        parser.error(f"there is no axis {min(unknown)}. Choose from {', '.join(AXES)}.")
    os.environ.update(ENVIRONMENT)
    print("| axis | job | CPU s | ratio | peak MB | ratio |\n|---|---|---|---|---|---|")
    for name in options.axes or AXES:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            small, large = pool.submit(run_axis, name, options.jobs).result()
        axis = f"{name}, {AXES[name].size:,} to {10 * AXES[name].size:,}"
        for job, (seconds, peak) in small.items():
            more_seconds, higher_peak = large[job]
            growth = f"{higher_peak / peak:.1f}" if peak >= MIN_MEGABYTES else ""
            cells = [axis, job, f"{seconds:.3f} to {more_seconds:.3f}"]
            cells += [f"{more_seconds / seconds:.1f}", f"{peak:.0f} to {higher_peak:.0f}", growth]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
