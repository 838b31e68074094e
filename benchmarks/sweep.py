"""Every pair of training options, on synthetic tables with a known truth and on pure noise.

    python benchmarks/sweep.py [--rounds 20] [--rows 6000] [--workers 2] [--seed 0]

A round is a set of combinations in which every two values of different options meet at least
once. Each combination is trained on both kinds of table, saved, loaded, and compared with the truth
on fresh rows. The exit status is 1 if any check fails.
"""

import argparse
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import combinations, product
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
from scipy import stats
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import rarecast

OPTIONS = {
    "learner": ["auto", "lightgbm", "logistic", "additive"],
    "sampling": ["none", "uniform", "guided"],
    "groups": [False, True],
    "time": [False, True, "history"],
    "weights": [False, True],
    "calibration": ["auto", "sigmoid", "beta", "isotonic", "none"],
    "rule": [
        *("f1", "min_recall=0.7", "min_precision=0.25", "max_fpr=0.05"),
        *("cost_fp=9,cost_fn=sum", "top=40,per=branch"),
    ],
    "monotone": [False, True],
    "by": [False, True],
    "cross": [False, True],
    "many_levels": [False, True],
    "text": [False, True],
    "gaps": [False, True],
    "form": ["polars", "pandas", "csv", "parquet parts"],
    "test_size": ["auto", 0.25],
}
ROWS_A_GROUP, ROWS_A_CARD, FRESH_ROWS = 4, 60, 40_000
LAST_QUARTER = 270  # the day on which it starts
WORDS = np.array(["".join(letters) for letters in product("abcdefgh", repeat=3)])
FALSE_ALARMS = 0.01  # allowed to each check, over all the pairs together
AUC_TOLERANCE, LEVEL_TOLERANCE, ROUNDING = 0.01, 0.03, 1e-14


def pairs_of(combination):
    return set(combinations(combination.items(), 2))


def covering(random):
    """Return combinations that hold every pair, each the best of some random candidates."""
    unmet = {
        pair
        for first, second in combinations(OPTIONS, 2)
        for pair in product(product([first], OPTIONS[first]), product([second], OPTIONS[second]))
    }
    chosen = []
    while unmet:
        candidates = [
            {name: values[random.integers(len(values))] for name, values in OPTIONS.items()}
            for _ in range(200)
        ]
        chosen.append(max(candidates, key=lambda each: len(pairs_of(each) & unmet)))
        unmet -= pairs_of(chosen[-1])
    return chosen


def population(random, rows, options, shop_effects, is_noise):
    """Return a table with about 7% events, and each row's true probability.

    The rows of a group share a column and a hidden risk, so even noise can be memorised.
    """
    group = np.arange(rows) // ROWS_A_GROUP if options["groups"] else np.arange(rows)
    trait, hidden = random.normal(size=(2, rows))[:, group]
    a, b, c = random.normal(size=(3, rows))
    region = random.choice(["north", "south", "east"], rows)
    signal = 1.3 * a + 0.6 * np.abs(b) + 0.5 * trait + 0.6 * (region == "south") - 1.5
    columns = {"a": a, "b": b, "c": c, "trait": trait, "region": region}
    columns["sum"] = random.lognormal(4, 0.7, rows).round(2)
    columns["branch"] = random.choice(list("pqrs"), rows)
    if options["cross"]:  # neither column matters alone
        kind, channel = random.integers(6, size=(2, rows))
        columns |= {"kind": [f"k{k}" for k in kind], "channel": [f"c{k}" for k in channel]}
        signal += 1.2 * (kind == channel) - 0.2
    if options["time"] == "history":  # a card's own risk shows only in its earlier labels
        card = random.integers(max(rows // ROWS_A_CARD, 1), size=rows)
        columns["card"] = card
        signal += random.normal(0, 0.8, rows)[card] - 0.2
    if options["many_levels"]:
        shop, device = random.integers(len(shop_effects), size=(2, rows))
        columns |= {"shop": [f"s{k}" for k in shop], "device": [f"d{k}" for k in device]}
        signal += shop_effects[shop]
    if options["text"]:  # two of a group's words are its own, and two are the row's
        shared, own = random.integers(len(WORDS), size=(2, rows, 2))
        words = np.hstack([shared[group], own])
        columns["note"] = [" ".join(row) for row in WORDS[words].tolist()]
        signal += 0.8 * (words < len(WORDS) // 20).sum(axis=1)
    truth = expit(-2.8 + (0 if is_noise else signal) + 0.8 * options["groups"] * hidden)
    table = pl.DataFrame({**columns, "y": random.random(rows) < truth})
    if options["gaps"]:
        table = table.with_columns(
            pl.when(pl.Series(random.random(rows) > share)).then(name)
            for name, share in (("a", 0.1), ("c", 0.5), ("region", 0.2))
        )
    if options["groups"]:
        table = table.with_columns(customer=pl.Series(group))
    if options["time"]:
        table = table.with_columns(day=random.random(rows)[group] * 330 + random.random(rows) * 30)
    return table, truth


def surveyed(random, table):
    """Keep the non-events and the rows of low `b` less often, with the weights that undo it."""
    chance = np.where(table["y"], 1, 0.5) * np.where(table["b"] > 0, 1, 0.6)
    return table.with_columns(weight=1 / chance).filter(random.random(len(table)) < chance)


def in_form(table, form, folder):
    if form == "csv":
        table.write_csv(folder / "table.csv")
        return folder / "table.csv"
    if form == "parquet parts":
        (folder / "parts").mkdir()
        for index, part in enumerate(table.iter_slices(len(table) // 3 + 1)):
            part.write_parquet(folder / "parts" / f"{index}.parquet")
        return folder / "parts"
    return table.to_pandas() if form == "pandas" else table


def keywords(options):
    history = {"entities": ["card"], "ignore": ["card"], "label_delay": 3}
    if options["weights"]:  # the history at scoring is sampled as the training rows are
        history["allow"] = ["history-short"]
    return {
        **{name: options[name] for name in ("learner", "sampling", "calibration", "test_size")},
        "negatives_per_positive": "auto" if options["sampling"] == "none" else 2,
        "groups": "customer" if options["groups"] else None,
        "time": "day" if options["time"] else None,
        "sample_weight": "weight" if options["weights"] else None,
        "threshold": options["rule"],
        "monotone": {"a": 1} if options["monotone"] else None,
        "by": "branch" if options["by"] else None,
        **(history if options["time"] == "history" else {}),
        "refit": False,  # so that the report is of the saved model
    }


def floor_missed(model, flagged, truth):
    """Say whether the floor in force fails in the population; None where there is none."""
    promise = model._artifact.model.decision.promise
    if promise is None:
        return None
    caught, false_alarms = truth[flagged].sum(), (1 - truth)[flagged].sum()
    if promise.name == "max_fpr":
        return bool(false_alarms / (1 - truth).sum() > promise.value)
    among = truth.sum() if promise.name == "min_recall" else caught + false_alarms
    return bool(caught < promise.value * among)


def trained(data, options, seed):
    """Train. A floor may rightly be refused: then the kept model's weaker one is checked."""
    try:
        return rarecast.train(data, "y", random_state=seed, n_jobs=1, **keywords(options))
    except rarecast.DataError as error:
        if error.model is None:
            raise
        return error.model


def run(task):
    """Measure one combination. Every table is sound, so a refusal is a needless one."""
    try:
        return measured(task) | {"refused": False}
    except rarecast.DataError as error:
        print(f"Refused, with {task}: {error}", file=sys.stderr)
        return {"options": task[0], "refused": True}


def measured(task):
    """Train one combination on one table, and measure it against the truth."""
    options, is_noise, rows, seed = task
    random = np.random.default_rng(seed)
    world = options, random.normal(0, 0.5, rows // 4), is_noise
    table, _ = population(random, rows * (2 if options["weights"] else 1), *world)
    table = surveyed(random, table) if options["weights"] else table
    fresh, truth = population(random, FRESH_ROWS, *world)
    scoring = {"n_jobs": 1}
    if options["time"] == "history":  # other cards, with as much history as the test rows have
        scoring["history"] = surveyed(random, fresh) if options["weights"] else fresh
        scoring["allow"] = keywords(options).get("allow", ())
        is_late = (fresh["day"] > LAST_QUARTER).to_numpy()
        fresh, truth = fresh.filter(is_late).drop("y"), truth[is_late]
    with tempfile.TemporaryDirectory() as name, warnings.catch_warnings(action="ignore"):
        data = in_form(table, options["form"], Path(name))
        model = trained(data, options, seed[-1])
        model.save(Path(name) / "model")
        loaded, some = rarecast.load(Path(name) / "model"), fresh[:2000]
        scores, first = (loaded.predict_table(rows, **scoring) for rows in (fresh, some))
        alike = first.equals(model.predict_table(some.to_pandas(), **scoring))
        if "history" in scoring:  # or else a changed row would count as a second row
            scoring["history"] = scoring["history"].with_columns(pl.col("a") + 0.3)
        raised = model.predict_table(some.with_columns(pl.col("a") + 0.3), **scoring)
    found = [finding.code for finding in model.report.findings]
    probability = scores["probability"].to_numpy()
    both = np.repeat([True, False], len(truth)), np.tile(probability, 2)
    true_auc = 0.5 if is_noise else roc_auc_score(*both, sample_weight=np.append(truth, 1 - truth))
    auc = model.report.metrics.filter(metric="roc_auc").row(0, named=True)
    return {
        "options": options,
        "is_noise": is_noise,
        "is_tested": model.report.to_dict()["basis"] == "test",
        "auc_error": auc["estimate"] - true_auc,
        "covered": auc["lower"] <= true_auc <= auc["upper"],
        "level_error": probability.mean() / truth.mean() - 1,
        "floor_missed": floor_missed(model, scores["prediction"].to_numpy(), truth),
        "alike": alike,
        "falls": (raised["probability"] < first["probability"] * (1 - ROUNDING)).any()
        if options["monotone"]
        else None,
        "segment_found": "segment-miscalibrated" in found if options["by"] else None,
    }


def sweep(rounds, rows, seed, workers=1):
    random = np.random.default_rng(seed)
    chosen = [each for _ in range(rounds) for each in covering(random)]
    tasks = [
        (options, is_noise, rows, (seed, int(is_noise), index))
        for index, options in enumerate(chosen)
        for is_noise in (False, True)
    ]
    if workers == 1:
        return list(map(run, tasks))
    with ProcessPoolExecutor(workers, mp_context=get_context("spawn")) as pool:
        return list(pool.map(run, tasks))


def by_pair(results, figure):
    values = {}
    for result in results:
        for pair in pairs_of(result["options"]) if result[figure] is not None else ():
            values.setdefault(pair, []).append(result[figure])
    return {
        " with ".join(f"{n}={v}" for n, v in pair): values[pair] for pair in sorted(values, key=str)
    }


def mean_check(title, results, figure, tolerance, two_sided=True):
    """Fail if the mean error of any pair is beyond the tolerance, by more than chance."""
    pairs = {name: values for name, values in by_pair(results, figure).items() if len(values) > 2}
    means = {name: np.mean(values) for name, values in pairs.items()}
    sizes = {name: abs(mean) if two_sided else mean for name, mean in means.items()}
    chance = min(
        stats.t.sf((sizes[name] - tolerance) / stats.sem(values), len(values) - 1)
        for name, values in pairs.items()
    )
    worst, overall = max(sizes, key=sizes.get), np.mean([result[figure] for result in results])
    detail = f"{worst}: {means[worst]:+.3f} ± {stats.sem(pairs[worst]):.3f}"
    return title, f"{overall:+.3f}", detail, chance > FALSE_ALARMS / len(pairs)


def rate_check(title, results, figure, counts, allowed):
    """Fail if runs with some outcome are more common than allowed, overall or for any pair."""
    outcomes = [result[figure] == counts for result in results if result[figure] is not None]
    pairs = {name: np.equal(values, counts) for name, values in by_pair(results, figure).items()}

    def chance(values):
        return stats.binom.sf(sum(values) - 1, len(values), allowed)

    worst = min(pairs, key=lambda name: chance(pairs[name]))
    passed = chance(outcomes) > FALSE_ALARMS and chance(pairs[worst]) > FALSE_ALARMS / len(pairs)
    detail = f"{worst}: {sum(pairs[worst])} of {len(pairs[worst])}" if any(outcomes) else ""
    return title, f"{np.mean(outcomes):.1%} of {len(outcomes):,}", detail, passed


def checks(results):
    """Return each check's title, its figure, its worst pair and whether it passed."""
    refusals = rate_check("A sound table is refused", results, "refused", True, 0.01)
    results = [result for result in results if not result["refused"]]
    noise = [result for result in results if result["is_noise"]]
    signal = [result for result in results if not result["is_noise"]]
    tested = [result for result in signal if result["is_tested"]]
    untested = [result for result in signal if not result["is_tested"]]
    return [
        refusals,
        rate_check("Noise: the interval of ROC AUC misses 0.5", noise, "covered", False, 0.1),
        mean_check("Noise: ROC AUC less 0.5", noise, "auc_error", AUC_TOLERANCE),
        rate_check(
            "Test rows: the interval misses the true ROC AUC", tested, "covered", False, 0.1
        ),
        mean_check("Test rows: ROC AUC less the true one", tested, "auc_error", AUC_TOLERANCE),
        # Single bags, fitted on fewer rows, are expected to do worse than the saved model.
        mean_check("Out of fold: ROC AUC less the true one", untested, "auc_error", 0, False),
        mean_check(
            "Mean probability over the true rate, less 1", results, "level_error", LEVEL_TOLERANCE
        ),
        rate_check("Floors missed", signal, "floor_missed", True, 0.1),
        rate_check("Floors missed on noise", noise, "floor_missed", True, 0.1),
        rate_check("The loaded model scores otherwise", results, "alike", False, 0),
        rate_check("A probability falls as a constrained column grows", results, "falls", True, 0),
        rate_check("A sound segment is called miscalibrated", results, "segment_found", True, 0.1),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--rows", type=int, default=6000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    found = checks(sweep(**vars(parser.parse_args())))
    print("| check | all runs | worst pair | passed |\n|---|---|---|---|")
    for title, figure, worst, passed in found:
        print(f"| {title} | {figure} | {worst} | {'yes' if passed else 'NO'} |")
    sys.exit(not all(passed for *_, passed in found))


if __name__ == "__main__":
    main()
