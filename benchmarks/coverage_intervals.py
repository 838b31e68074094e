"""How often the 95% intervals of `evaluate` cover the truth, on a synthetic population.

The true log-odds are normal, about 2% of rows are events, and the model is a little overconfident.
The true metrics come from summing over a fine grid of that population. Samples are drawn as:

independent     rows at random
grouped         each row repeated 1 to 5 times, with ``groups``; the events count before repeating
weighted        a tenth of the non-events kept, with ``sample_weight``
groups-ignored  as grouped but without ``groups``: a control, which should fail

Exits with 1 if a headline metric is covered in under 92% or over 99% of runs, the control aside.
"""

import argparse
from collections import Counter

import numpy as np

import rarecast

HEADLINE = (
    "roc_auc",
    "average_precision",
    "precision",
    "recall",
    "log_loss",
    "calibration_slope",
)
DESIGNS = ("independent", "grouped", "weighted", "groups-ignored")
CENTRE, SPREAD, THRESHOLD = -5.4, 1.9, 0.1


def sigmoid(log_odds):
    return 1 / (1 + np.exp(-log_odds))


def predict(true_log_odds):
    return sigmoid(0.3 + 1.15 * true_log_odds)


def population_values():
    z = np.linspace(-7, 7, 200_001)
    log_odds, density = CENTRE + SPREAD * z, np.exp(-(z**2) / 2)
    y, p = np.repeat([0, 1], len(z)), np.tile(predict(log_odds), 2)
    weight = np.concatenate([density * sigmoid(-log_odds), density * sigmoid(log_odds)])
    report = rarecast.evaluate(y, p, threshold=THRESHOLD, sample_weight=weight, n_resamples=0)
    values = dict(report.metrics.select("metric", "estimate").iter_rows())
    return {name: value for name, value in values.items() if name not in ("tp", "fp", "tn", "fn")}


def draw(design, rows, random):
    log_odds = random.normal(CENTRE, SPREAD, rows)
    y, p = random.random(rows) < sigmoid(log_odds), predict(log_odds)
    if design == "independent":
        return y, p, {}
    if design == "weighted":
        kept = y | (random.random(rows) < 0.1)
        return y[kept], p[kept], {"sample_weight": np.where(y, 1, 10)[kept]}
    groups = np.repeat(np.arange(rows), random.integers(1, 6, rows))
    return y[groups], p[groups], {"groups": groups} if design == "grouped" else {}


def coverage(design, events, truth, options):
    """Return each metric's share of runs covered. A run with no interval counts as a miss."""
    random = np.random.default_rng([options.seed, events, DESIGNS.index(design)])
    covered = Counter()
    for run in range(options.runs):
        y, p, keywords = draw(design, round(events / truth["event_rate"]), random)
        report = rarecast.evaluate(
            y,
            p,
            threshold=THRESHOLD,
            n_resamples=1000 if options.all_metrics else 0,
            random_state=run,
            **keywords,
        )
        for name, lower, upper in report.metrics.select("metric", "lower", "upper").iter_rows():
            covered[name] += name in truth and lower is not None and lower <= truth[name] <= upper
    return {name: covered[name] / options.runs for name in truth}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--events", type=int, nargs="+", default=[50, 500])
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=DESIGNS)
    parser.add_argument("--all-metrics", action="store_true", help="also resample; slower")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    truth = population_values()
    cases = [(design, events) for design in options.designs for events in options.events]
    results = {case: coverage(*case, truth, options) for case in cases}
    print("| metric | truth |", " | ".join(f"{design} {events}" for design, events in cases), "|")
    print("|---|" + "---:|" * (1 + len(cases)))
    for name in [*HEADLINE, *(n for n in truth if options.all_metrics and n not in HEADLINE)]:
        shares = " | ".join(f"{results[case][name]:.1%}" for case in cases)
        print(f"| `{name}` | {truth[name]:.3g} | {shares} |")
    held = [results[case][name] for case in cases for name in HEADLINE if case[0] != DESIGNS[-1]]
    return int(not all(0.92 <= share <= 0.99 for share in held))


if __name__ == "__main__":
    raise SystemExit(main())
