"""How often the disparities' intervals cover, and how often segment-miscalibrated is given.

    python benchmarks/segments.py [--runs 1000]

The rows are synthetic: each one's log-odds are normal about its segment's centre, so the true
rates are known by integration. The functions are those that `evaluate(by=)` calls, without the
other metrics of each segment, which would take most of the time.
"""

import argparse
from collections import defaultdict

import numpy as np
from scipy.special import expit, ndtri

from rarecast._evaluation.classification import estimate_metrics
from rarecast._evaluation.results import Estimate
from rarecast._evaluation.segments.calibration import FAULTS, calibration_verdicts
from rarecast._evaluation.segments.disparities import SegmentedRows, disparities
from rarecast._metrics.scores import Scored

THRESHOLD, SPREAD, KEEP_RATE = 0.1, 1.3, 0.2
DESIGNS = ("independent", "weighted", "grouped")
# Each segment's centre, and its share of the rows. The first is the largest.
POPULATIONS = {
    "2 equal": ([-3.8, -3.8], [0.7, 0.3]),
    "2 apart": ([-3.8, -3.0], [0.7, 0.3]),
    "5 equal": ([-3.8] * 5, [0.4, 0.2, 0.2, 0.1, 0.1]),
    "5 apart": ([-3.8, -4.2, -3.5, -3.2, -2.8], [0.4, 0.2, 0.2, 0.1, 0.1]),
}
SOUND = [-3.8 + 0.08 * (k - 10) for k in range(20)], (w := 1 / np.arange(1, 21)) / w.sum()


def sample(random, population, rows, design, odds=1.0):
    """Return probabilities and segments. The true odds are ``odds`` times those predicted."""
    centres, shares = map(np.asarray, population)
    segment = random.choice(len(shares), rows, p=shares)
    log_odds = random.normal(centres[segment], SPREAD)
    event = random.random(rows) < expit(log_odds + np.log(odds * np.ones(len(shares)))[segment])
    scored, kept = Scored(expit(log_odds), event), np.arange(rows)
    if design == "weighted":
        scored = Scored(scored.score, event, np.where(event, 1, 1 / KEEP_RATE))
        kept = np.flatnonzero(event | (random.random(rows) < KEEP_RATE))
    elif design == "grouped":
        scored, kept = (
            Scored(scored.score, event, group=kept),
            kept.repeat(random.integers(1, 6, rows)),
        )
    return SegmentedRows(scored.take(kept), segment[kept])


def true_rates(centres):
    p = expit(np.add.outer(centres, SPREAD * ndtri((np.arange(200_000) + 0.5) / 200_000)))
    flagged = p >= THRESHOLD
    caught, alerts, events = (p * flagged).mean(axis=1), flagged.mean(axis=1), p.mean(axis=1)
    return {
        "flag_rate": alerts,
        "false_positive_rate": (alerts - caught) / (1 - events),
        "false_negative_rate": 1 - caught / events,
        "recall": caught / events,
        "precision": caught / alerts,
        "observed_over_expected": np.ones(len(centres)),
    }


def coverage(population, design, runs, rows=20_000, seed=0):
    """Return the share of intervals that hold the truth, by scope, metric and measure."""
    random, truths, covered = (
        np.random.default_rng(seed),
        true_rates(population[0]),
        defaultdict(list),
    )
    names = [str(k) for k in range(len(population[0]))]
    for _ in range(runs):
        drawn = sample(random, population, rows, design)
        flagged = drawn.scored.with_score(1.0 * (drawn.scored.score >= THRESHOLD))
        for each in disparities("", names, 0, SegmentedRows(flagged, drawn.segment), drawn, 0.95):
            rates = truths[each.metric]
            first, second = rates[int(each.segment)], rates[0]
            if each.scope == "extremes":
                first, second = sorted([rates.min(), rates.max()], reverse=each.measure != "ratio")
            truth = first / second if each.measure == "ratio" else first - second
            holds = each.lower is not None and each.lower <= truth <= (each.upper or np.inf)
            covered[each.scope, each.metric, each.measure].append(holds)
    return {key: np.mean(values) for key, values in covered.items()}


def verdicts(drawn):
    present, segment = np.unique(drawn.segment, return_inverse=True)
    drawn, count = SegmentedRows(drawn.scored, segment), len(present)
    slopes = [Estimate("", "calibration_slope", None)] * count
    for k in np.flatnonzero(
        np.bincount(drawn.segment, drawn.scored.event) >= 40
    ):  # others go untested
        [slopes[k]] = estimate_metrics(
            drawn.scored.take(drawn.segment == k), [slopes[k].metric]
        ).values()
    return calibration_verdicts(drawn, slopes, 0.95)


def alarm_rate(design, runs, rows, odds=1.0, seed=0):
    """Return the share of runs in which any of 20 segments is called miscalibrated."""
    random = np.random.default_rng(seed)
    found = (verdicts(sample(random, SOUND, rows, design, odds)) for _ in range(runs))
    return np.mean([any(each in FAULTS for each in run) for run in found])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    runs = parser.parse_args().runs
    print("| Segments | Rows | Beside the largest | Extremes |")
    for seed, (name, population) in enumerate(POPULATIONS.items()):
        for design in DESIGNS:
            found = coverage(population, design, runs, rows=10_000, seed=seed)
            by_scope = ([v for k, v in found.items() if k[0] == s] for s in ("segment", "extremes"))
            cells = " | ".join(f"{np.mean(v):.1%} ({min(v):.1%} to {max(v):.1%})" for v in by_scope)
            print(f"| {name} | {design} | {cells} |", flush=True)
    print("\n| Rows | Sound, 2,000 | Sound, 20,000 | One doubled, 20,000 |")
    doubled = np.where(np.arange(20) == 4, 2.0, 1.0)
    for design in DESIGNS:
        rates = [alarm_rate(design, runs, rows) for rows in (2000, 20_000)]
        rates.append(alarm_rate(design, runs // 5, 20_000, doubled))
        print(f"| {design} | {' | '.join(f'{rate:.1%}' for rate in rates)} |", flush=True)


if __name__ == "__main__":
    main()
