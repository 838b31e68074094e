"""A forked child scores what it can, and refuses the rest instead of hanging."""

import json
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import rarecast

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

# Synthetic rows, as a web server would get them: dates as text, and some bad cells.
START = """
import faulthandler, io, json, os, signal, sys, warnings
import numpy as np, pandas as pd, rarecast
records = [
    {
        "size": [k / 37, f"{k // 50},000.5", None, "oops"][k % 4],
        "shop": [" North", "south", "NA", "new", None][k % 5],
        "code": float(k % 3),
        "day": f"2024-03-{k % 28 + 1:02} 10:{k:02}:07",
        "hour": f"{k % 24}:30",
    }
    for k in range(60)
]
frame = pd.DataFrame(records * 300).astype({"shop": "category"})
frame["size"] = np.where(np.arange(len(frame)) % 9, 1.5, np.nan)
frame["day"] = pd.to_datetime(frame["day"]).dt.tz_localize("Asia/Tokyo")

def outcome(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", rarecast.DataWarning)
        try:
            return [eval(call), [str(each.message) for each in caught]]
        except RuntimeError as error:
            return str(error)

def fork(name, calls):
    if not (child := os.fork()):
        faulthandler.register(signal.SIGALRM, chain=True)  # which shows where it hangs
        signal.alarm(120)
        print(json.dumps({name: [outcome(call) for call in calls]}), flush=True)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""
SCORED = ["model.predict_proba(records[0]).tolist()", "model.predict(records[:1]).tolist()"]
REFUSED = [
    "model.predict_table(records).rows()",
    "model.predict_proba(frame, allow='time-zone-changed')[:99].tolist()",
    "model.predict_table(frame, keep='shop', top=9, allow='time-zone-changed').tail(99).rows()",
    "model.predict_proba('t.csv').tolist()",
    "model.predict_proba('t.parquet').tolist()",
    "model.predict_table(records, reasons=1).height",
    "model.predict_file(records, 'out.csv')",
    "model.evaluate(frame.assign(y=frame['code'] > 1)).to_dict()['rows']",
    "rarecast.train(frame.assign(y=frame['code'] > 1)[:300], 'y', learner='logistic').features",
    "rarecast.read_table(records[:1]).height",
    "rarecast.evaluate([0, 1, 0, 1], [0.1, 0.8, 0.4, 0.3], by=[1, 1, 2, 2]).to_dict()['rows']",
    "model.report.curve('roc').height",
]


def python(script, folder):
    done = subprocess.run(
        [sys.executable, "-c", START + script],
        cwd=folder,
        env=os.environ | {"POLARS_MAX_THREADS": "2"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return {k: v for line in done.stdout.splitlines() for k, v in json.loads(line).items()}


def test_a_child_scores_as_its_parent_or_says_why_not(tmp_path):
    random = np.random.default_rng(0)
    size, code, hour = random.normal(size=900), *random.integers(0, [[3], [24]], (2, 900))
    table = pl.DataFrame(
        {
            "size": size,
            "shop": random.choice(["north", "south"], 900),
            "code": code,
            "day": [f"2024-03-{day + 1:02}" for day in random.integers(0, 28, 900)],
            "hour": [f"{each}:15" for each in hour],
            "y": size + code + hour / 12 + random.logistic(size=900) > 4,
        }
    )
    table.write_csv(tmp_path / "t.csv")
    table.write_parquet(tmp_path / "t.parquet")
    model = rarecast.train(table, "y", learner="logistic", types={"code": "category"})
    model.save(tmp_path / "model")
    script = f"""
model = rarecast.load("model")
model.predict_proba(records[0])
fork("early", {SCORED + REFUSED[:4]})
print(json.dumps({{"parent": [outcome(call) for call in {SCORED + REFUSED[:4]}]}}), flush=True)
rarecast._core.forks._PROBE_SECONDS = 1
fork("late", {SCORED + REFUSED})
"""
    found = python(script, tmp_path)
    assert found["early"] == found["parent"]
    assert "[unreadable-value]" in " ".join(found["parent"][2][1])
    assert found["late"][: len(SCORED)] == found["parent"][: len(SCORED)]
    for call, message in zip(REFUSED, found["late"][len(SCORED) :], strict=True):
        assert "forked" in message, call
        assert "spawn" in message, call


def test_a_child_that_exits_leaves_its_parents_copy_of_a_stream(tmp_path):
    script = """
table = rarecast.scan_table(io.StringIO("a,b\\n1,2\\n"))
if not (child := os.fork()):
    sys.exit()
os.waitpid(child, 0)
print(json.dumps({"rows": rarecast.read_table(table).rows()}))
"""
    assert python(script, tmp_path) == {"rows": [[1, 2]]}
