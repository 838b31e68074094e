"""How often a back-test gives each verdict, on synthetic tables whose truth is known.

Run `python benchmarks/backtest.py`.
"""

import argparse
from collections import Counter

import numpy as np
import polars as pl
from scipy.special import expit

import rarecast

DAYS, ROWS_A_DAY = 84, 200
# For each day: the share of the risk that the column shows, and a shift in the log-odds.
TABLES = {
    "Nothing changes": lambda day: (1.0, 0.0),
    "The signal fades to half over the 6 weeks": lambda day: (
        np.interp(day, [42, 84], [1, 0.5]),
        0,
    ),
    "The signal halves in the last week": lambda day: (np.where(day < 77, 1, 0.5), 0.0),
    "The odds double in the last week": lambda day: (1.0, np.log(2) * (day >= 77)),
    "Pure noise": lambda day: (0.0, 0.0),
}
VERDICTS = {
    "Hold up": "results hold up in",
    "Do not": "do not hold up",
    "No signal": "not clearly t",
}


def table(change, seed):
    day = np.arange(DAYS).repeat(ROWS_A_DAY)
    rng, (share, shift) = np.random.default_rng(seed), change(day)
    x, other, hidden = rng.normal(size=(3, len(day)))
    risk = 1.5 * (share * x + np.sqrt(1 - share**2) * hidden) - 3.6 + shift
    return pl.DataFrame(
        {"day": day, "x": x, "other": other, "y": rng.random(len(day)) < expit(risk)}
    )


def verdict(rows, learner):
    report = rarecast.backtest(
        rows, "y", time="day", every=7, threshold="top=20,per=1", learner=learner, n_jobs=1
    )
    text = " ".join(str(report).split())
    return next((name for name, words in VERDICTS.items() if words in text), "Other")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--learner", default="logistic")
    options = parser.parse_args()
    names = [*VERDICTS, "Other"]
    print(f"| Table | {' | '.join(names)} |\n|---{'|---' * len(names)}|")
    for title, change in TABLES.items():
        found = Counter(verdict(table(change, s), options.learner) for s in range(options.runs))
        print(f"| {title} | {' | '.join(str(found[name]) for name in names)} |", flush=True)


if __name__ == "__main__":
    main()
