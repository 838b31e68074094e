"""Hold the verdicts of train, retune, evaluate and backtest against a known truth.

Each run plants none, one or two faults in the judged rows of a synthetic table: in all of them, or
only in the latest. The truth is measured on a large fresh sample, whose true probabilities stand
in for its labels. A "yes" is false if the fault that it denies is large, and a "no" is false if the
fault that it claims is too small to matter. verdicts_monitoring.py does the same for monitor.

    python benchmarks/verdicts.py [--rounds 30] [--seed 1]
"""

import argparse
import re
import warnings
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import rarecast

TRUTH_ROWS, TRAINING_EVENTS = 60_000, 1200
WEIGHTS = np.array([0.7, 0.5, 0.4, 0.3, 0.1])  # their squares add up to 1
RULES = ("min_precision=0.25", "min_recall=0.7", "max_fpr=0.05")
# A factor on the odds, and the share of the signal that the columns still explain.
FAULTS = {
    "none": (1, 1),
    "odds up": (1.55, 1),
    "odds down": (0.5, 1),
    "ranking": (1, 0.62),
    "ranking, odds up": (1.55, 0.62),
    "ranking, odds down": (0.5, 0.62),
}
# The events that are judged, and the last share of their rows that the fault covers.
SIZES = ((60, 1), (300, 1), (300, 0.6), (1200, 1), (1200, 0.25))
CASES = [(fault, *size) for fault in FAULTS for size in SIZES]
LEARNERS = ("logistic", "lightgbm", "auto")
QUESTIONS = {
    "probabilities": "(?:Can the probabilities be trusted|Do the probabilities hold up)",
    "ranking": "(?:Does it tell events from the rest|Does the ranking hold up)",
    "promise": "Is the promise kept",
}


@dataclass(frozen=True)
class World:
    """Five normal columns, whose weighted sum sets the log-odds of an event."""

    strength: float
    intercept: float

    def draw(self, random, rows, fault="none"):
        """Return a table, and each row's true probability."""
        factor, explained = FAULTS[fault]
        columns = random.normal(size=(rows, len(WEIGHTS)))
        hidden = np.sqrt(1 - explained**2) * random.normal(size=rows)
        signal = explained * columns @ WEIGHTS + hidden
        probability = expit(self.intercept + np.log(factor) + self.strength * signal)
        table = pl.DataFrame(columns, schema=list("abcde"))
        return table.with_columns(y=random.random(rows) < probability), probability

    def span(self, random, events, days, fault="none", share=1.0):
        """Return rows over some days, with about so many events, and a fault in the last share."""
        rate = self.draw(random, 20_000)[1].mean()
        rows = int(events / rate)
        late = int(rows * share)
        parts = [self.draw(random, rows - late)[0], self.draw(random, late, fault)[0]]
        return pl.concat(parts).with_columns(day=np.linspace(*days, rows, endpoint=False))


def measured(model, rule, world, random, fault):
    """Return the model's true odds ratio, slope, ROC AUC and share by which it misses its floor."""
    table, truth = world.draw(random, TRUTH_ROWS, fault)
    table = table.with_columns(day=1e3)
    scored = model.predict_table(table)
    log_odds, flagged = logit(scored["probability"].to_numpy()), scored["prediction"].to_numpy()
    both, label = np.tile(log_odds, 2), np.repeat([1, 0], len(truth))
    weight = np.append(truth, 1 - truth)
    slope = LogisticRegression(C=np.inf).fit(both[:, None], label, weight).coef_.item()
    shift = brentq(lambda x: expit(log_odds + x).mean() - truth.mean(), -9, 9)
    name, bound = rule.split("=")
    ratio = {
        "min_precision": truth[flagged].mean() if flagged.any() else 1,
        "min_recall": truth[flagged].sum() / truth.sum(),
        "max_fpr": (1 - truth[flagged]).sum() / (1 - truth).sum(),
    }[name] / float(bound)
    miss = ratio - 1 if name == "max_fpr" else 1 - ratio
    return abs(shift), abs(np.log(slope)), roc_auc_score(label, both, sample_weight=weight), miss


def truths(model, rule, world, random, fault):
    """Say of each question whether its fault is "large", "small" or "absent"."""
    seed = random.integers(2**32)
    (*_, sound_auc, _), (shift, slope, auc, miss) = (
        measured(model, rule, world, np.random.default_rng(seed), name) for name in ("none", fault)
    )

    def size(is_large, matters):
        return "large" if is_large else "small" if matters else "absent"

    return {
        "probabilities": size(
            max(shift, slope) >= np.log(1.5), shift > np.log(1.1) or slope > np.log(1.25)
        ),
        "ranking": size(sound_auc - auc >= 0.1, sound_auc - auc > 0.02),
        "promise": size(miss >= 0.2, miss > 0),
    }


def verdicts(report):
    """Read each question's answer from the printed summary."""
    text, answers = " ".join(str(report).split()), {}
    for question, pattern in QUESTIONS.items():
        if match := re.search(rf"{pattern}\? (.{{30}})", text):
            is_no = re.match(r"No\b|Less well|It ranks them backwards|Only on average", match[1])
            answers[question] = "yes" if match[1].startswith("Yes") else "no" if is_no else "unsure"
    return answers


def remedy(report):
    """Return what the report's warnings tell the reader to do."""
    codes = {finding.code for finding in report.findings if finding.level == "warning"}
    if "ranking-decayed" in codes:
        return "train again"
    return "retune" if any(re.match("calibration|probabilities", code) for code in codes) else None


def reports(model, past, rows, options, trains):
    """Yield each command's report on the rows. In a back-test they follow one sound period."""
    yield "evaluate", model.evaluate(rows)
    yield "retune", model.retune(rows, threshold="f1").report
    if trains:
        whole = pl.concat([past, rows])
        size = rows.height / whole.height
        yield "train", rarecast.train(whole, "y", test_size=size, refit=False, **options).report
        yield "backtest", rarecast.backtest(whole, "y", every=100, periods=2, **options)


def one_round(seed, cases=CASES):
    """Yield a row for each verdict, on one world under one rule and learner."""
    random = np.random.default_rng(seed)
    world = World(random.uniform(1.3, 2.0), random.uniform(-4.6, -4.0))
    rule, learner = str(random.choice(RULES)), str(random.choice(LEARNERS))
    options = {"time": "day", "threshold": rule, "learner": learner, "n_jobs": 1}
    options["allow"] = "floor-not-supported"
    past = world.span(random, TRAINING_EVENTS, (0, 400))
    model = rarecast.train(past, "y", test_size=0, **options)
    truth_of = {fault: truths(model, rule, world, random, fault) for fault in FAULTS}
    for fault, events, share in cases:
        rows = world.span(random, events, (400, 500), fault, share)
        for command, report in reports(model, past, rows, options, (events, share) == (300, 1)):
            run = {"command": command, "fault": fault, "events": events, "remedy": remedy(report)}
            for question, verdict in verdicts(report).items():
                # Rows that have just calibrated the probabilities can show nothing of them.
                is_unknowable = (command, question) == ("retune", "probabilities")
                truth = "unknowable" if is_unknowable else truth_of[fault][question]
                yield run | {"question": question, "verdict": verdict, "truth": truth}


def shares(results):
    """Return each target's title, its count and total, and whether it is met."""
    verdict, truth = pl.col("verdict"), pl.col("truth")
    is_yes, is_large = verdict == "yes", truth.is_in(["large", "unknowable"])
    is_sound = (pl.col("fault") == "none") & (pl.col("events") == 300) & (truth == "absent")
    is_advised = pl.col("remedy").is_not_null() & (pl.col("question") == "ranking")
    is_advised &= (pl.col("fault") != "none") & (pl.col("events") >= 300)
    is_right = (pl.col("remedy") == "train again") == pl.col("fault").str.contains("ranking")
    targets = {
        "yes verdicts that deny a large fault": (is_large, is_yes, 0, 0.02),
        "large faults that get a yes": (is_yes, is_large, 0, 0.02),
        "no verdicts with no fault that matters": (truth == "absent", verdict == "no", 0, 0.05),
        "yes with 300 events and no fault": (is_yes, is_sound, 0.8, 1),
        "right remedy, from 300 events": (is_right, is_advised, 0.9, 1),
    }
    rows = []
    for title, (counted, among, lowest, highest) in targets.items():
        hits = results.filter(among).select(counted).to_series()
        if len(hits):
            rows.append((title, hits.sum(), len(hits), lowest <= hits.mean() <= highest))
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", rarecast.DataWarning)
    seeds = ((arguments.seed, index) for index in range(arguments.rounds))
    results = pl.DataFrame(
        [row for seed in seeds for row in one_round(seed)], infer_schema_length=None
    )
    groups = [(("all",), results)]
    groups += [*results.group_by("command", maintain_order=True)]
    groups += [*results.group_by("question", maintain_order=True)]
    for (name,), part in groups:
        print(name)
        for title, hits, total, is_met in shares(part):
            mark = "" if is_met else "  MISSED"
            print(f"  {title:<42}{hits:>5} of {total:<5}{hits / total:>7.1%}{mark}")


if __name__ == "__main__":
    main()
