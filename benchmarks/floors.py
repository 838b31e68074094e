"""How often a floor is missed on new data, in synthetic populations whose truth is known.

Run `python benchmarks/floors.py`. It needs the peer MAPIE (`pip install mapie`).
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit, logit, ndtr

import rarecast

RATE, APART = 0.02, 2.5
SCORE_RULES = ["min_precision=0.5", "min_precision=0.8", "min_recall=0.9", "max_fpr=0.01"]
MODEL_RULES = [
    *("min_precision=0.5", "min_precision=0.2"),
    *("min_recall=0.9", "min_recall=0.5", "min_recall=0.2"),
    *("max_fpr=0.01", "max_fpr=0.2"),
]


def rates(caught, false_alarms, event_rate):
    """Return precision, recall and the false-positive rate, from shares of the population."""
    return {
        "min_precision": caught / (caught + false_alarms) if caught else 1.0,
        "min_recall": caught / event_rate,
        "max_fpr": false_alarms / (1 - event_rate),
    }


def line(rule, method, outcomes):
    """Summarise runs. One that made no promise misses nothing, and counts as recall 0."""
    name, floor = rule.split("=")
    made, runs = [each for each in outcomes if each], len(outcomes)
    reached = np.array([each[name] for each in made])
    missed = np.sum(reached > float(floor) if name == "max_fpr" else reached < float(floor)) / runs
    error = np.sqrt(missed * (1 - missed) / runs)
    recall = sum(each["min_recall"] for each in made) / runs
    return (
        f"| `{rule}` | {method} | {len(made) / runs:.0%} | {missed:.1%} ± {error:.1%} "
        f"| {reached.mean() if made else np.nan:.3g} | {recall:.3f} |"
    )


def by_rarecast(event, probability, rule):
    try:
        return rarecast.choose_threshold(event, probability, rule)
    except rarecast.DataError:
        return None


def by_curve(event, probability, rule):
    return by_rarecast(event, probability, f"{rule},confidence=none")


def by_mapie(event, probability, rule):
    from mapie.risk_control import BinaryClassificationController

    controller = BinaryClassificationController(
        lambda p: np.column_stack([1 - p, p]),
        risk="precision",
        target_level=float(rule.split("=")[1]),
        confidence_level=0.9,
        fwer_method="bonferroni",  # the default gives no threshold once a grid point flags nobody
    )
    return controller.calibrate(probability, event.astype(int)).best_predict_param


def given_scores(runs, rows):
    """Give each method the true probabilities of scores that are normal, 2.5 apart."""
    methods = {"`choose_threshold`": by_rarecast, "MAPIE": by_mapie, "read off the curve": by_curve}
    offset = logit(RATE) - APART**2 / 2
    for rule in SCORE_RULES:
        for method, choose in methods.items():
            if choose is by_mapie and not rule.startswith("min_precision"):
                continue
            outcomes = []
            for run in range(runs):
                random = np.random.default_rng(run)
                event = random.random(rows) < RATE
                score = random.normal(size=rows) + APART * event
                threshold = choose(event, expit(APART * score + offset), rule)
                if threshold is None:
                    outcomes.append(None)
                    continue
                cut = (logit(threshold) - offset) / APART
                outcomes.append(rates(RATE * ndtr(APART - cut), (1 - RATE) * ndtr(-cut), RATE))
            yield line(rule, method, outcomes)


def population(random, rows):
    """Return a table of six columns, and each row's true risk (about 4% on average)."""
    x = random.normal(size=(6, rows))
    risk = expit(-7 + 2.5 * x[0] + 1.4 * np.abs(x[1]) + 1.1 * x[2] * x[3])
    return pl.DataFrame({f"x{i}": column for i, column in enumerate(x)}), risk


def saved_models(runs, rows, learner, forward, folder):
    """Train, save and load a model, and score new rows whose risks are known.

    One training serves every rule, since `retune` gives the threshold that `train` would have.
    """
    outcomes = {rule: [] for rule in MODEL_RULES}
    for run in range(runs):
        random = np.random.default_rng(run)
        table, risk = population(random, rows)
        table = table.with_columns(y=random.random(rows) < risk)
        settings = {"learner": learner, "threshold": "min_recall=0.9", "random_state": run}
        settings["allow"] = "floor-not-supported"  # each rule is judged below, by `retune`
        if forward:
            table, settings["time"] = table.with_row_index("t"), "t"
        rarecast.train(table, "y", n_jobs=1, **settings).save(folder / "model")
        model = rarecast.load(folder / "model")
        new, risk = population(random, 100_000)
        probability = model.predict_proba(new, n_jobs=1)[:, 1]
        for rule, found in outcomes.items():
            try:
                flagged = probability >= model.retune(threshold=rule).threshold
            except rarecast.DataError:
                found.append(None)
                continue
            found.append(rates(np.mean(risk * flagged), np.mean((1 - risk) * flagged), risk.mean()))
    for rule, found in outcomes.items():
        yield line(rule, "saved model", found)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="runs on given scores")
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--model-runs", type=int, default=200, help="trainings")
    parser.add_argument("--model-rows", type=int, default=5_000)
    parser.add_argument("--learner", default="lightgbm")
    parser.add_argument("--time", action="store_true", help="validate forward in time")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| rule | method | promise made | promise missed | mean reached | mean recall |")
    print("|---|---|---|---|---|---|")
    for row in given_scores(options.runs, options.rows) if options.runs else ():
        print(row, flush=True)
    with tempfile.TemporaryDirectory() as folder:
        models = saved_models(
            options.model_runs, options.model_rows, options.learner, options.time, Path(folder)
        )
        for row in models if options.model_runs else ():
            print(row, flush=True)


if __name__ == "__main__":
    main()
