"""The additive learner on the real tables, beside an EBM and a scorecard.

    RARECAST_DATA=... python -m benchmarks.additive PEERS.json

benchmarks/additive_peers.py writes PEERS.json; run both on one machine, for the times.
"""

import json
import os
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import rarecast
from benchmarks.quality import held_out, read, show

LATE = ("30-59DaysPastDueNotWorse", "60-89DaysPastDueNotWorse", "s90DaysLate")


def ours(train, test, **options):
    model = rarecast.train(train, "event", n_jobs=1, **options)
    return model.predict_proba(test, n_jobs=1)[:, 1]


def main():
    warnings.simplefilter("ignore", rarecast.DataWarning)
    folder, peers = (
        Path(os.environ["RARECAST_DATA"]) / "tables",
        json.loads(Path(sys.argv[1]).read_text()),
    )
    entries = {each["name"]: each for each in json.loads((folder / "index.json").read_text())}
    show("table", "log loss", "of the EBM's", "of the scorecard's", "CPU time, of the EBM's")
    show(*["---"] * 5)
    ratios = []
    for name, peer in peers.items():
        types = dict.fromkeys(entries[name].get("categories", ()), "category")
        method = partial(ours, learner="additive", types=types)
        loss, _, seconds = held_out(method, read(folder, entries[name]), 0)
        losses = (loss / peer[each]["log_loss"] for each in ("ebm", "scorecard"))
        ratios.append([*losses, seconds / peer["ebm"]["cpu_seconds"]])
        show(name, f"{loss:.5f}", *ratios[-1])
    show("median", "", *np.median(ratios, axis=0))
    show("worst", "", *np.max(ratios, axis=0))

    credit = read(folder, entries["give_me_some_credit"])
    monotone = {name: 1 for name in credit.columns if name.endswith(LATE)}
    assert len(monotone) == 3
    held = held_out(partial(ours, learner="additive", monotone=monotone), credit, 0)[0]
    default = held_out(ours, credit, 0)[0]
    print(f"give_me_some_credit, constrained: {held:.5f}, {held / default:.4f} of the default's")


if __name__ == "__main__":
    main()
