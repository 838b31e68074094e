"""Each flag gives what its keyword gives, and something else than its absence does."""

import json
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import rarecast
from rarecast._assessment import assess
from rarecast._cli.main import cli, main
from rarecast._cli.options import READING
from rarecast._core.runner import Threads
from rarecast._storage.archive import load_model
from rarecast._workflows.evaluate.models import evaluate_models
from tests.times_at_risk import machines

pytestmark = [
    pytest.mark.filterwarnings("ignore::rarecast.DataWarning"),
    pytest.mark.usefixtures("one_thread"),
]


@dataclass(frozen=True)
class Flag:
    """A flag's text and its keyword's value, with what both calls need for it to matter."""

    text: str | None
    value: object
    data: str = "t.csv"
    beside: dict = field(default_factory=dict)
    matters: bool = True


def same(value, **more):
    return Flag(str(value), value, **more)


MISREAD = {"allow": ["out-of-range", "unlabelled-rows"]}  # as numbers 1,000 times too large are
READ = {
    "encoding": same("cp1251", data="accents.csv"),
    "separator": same(":", data="colons.csv"),
    "decimal": same(",", data="three-places.csv", beside=MISREAD),
    "thousands": same(".", data="three-places.csv", beside=MISREAD),
    "date_order": same("dmy", data="slashes.csv"),
    "missing": Flag("north", ["north"]),
    "sheet": same("second", data="t.xlsx"),
    "header": same(3, data="two-headers.csv"),
    "types": Flag("code=category", {"code": "category"}),
}
READ_FOR_MODEL = READ | {"types": Flag("code=category", {"code": "category"}, matters=False)}
ROLES = {"pos_label": same(0), "sample_weight": same("weight"), "groups": same("customer")}
ACTED = {"time": "day", "ignore": ["reported", "blocked", "logged", "audited"]}
FOLLOWED = {"pos_label": "failed", "duration": "days", "horizon": 200}
THREADS = {"n_jobs": same(2, matters=False)}
RECIPE = {
    "target": same("other"),
    "ignore": Flag("size", ["size"]),
    "threshold": same("min_recall=0.9"),
    "time": same("day"),
    "entities": same("customer", beside={"time": "day"}),
    "label_delay": same("5d", beside={"time": "day"}),
    "label_time": same("reported", data="acted.csv", beside=ACTED),
    "blocked": same("blocked", data="acted.csv", beside=ACTED),
    "logged": same("logged", data="acted.csv", beside=ACTED | {"blocked": "blocked"}),
    "audited": same("audited", data="acted.csv", beside=ACTED | {"blocked": "blocked"}),
    "exposure": same("weight", beside={"allow": "time-to-event"}),  # the events do not follow it
    "duration": same("days", data="followed.csv", beside=FOLLOWED | {"duration": None}),
    "horizon": same(100, data="followed.csv", beside=FOLLOWED),
    "competing": Flag("sold", ["sold"], data="followed.csv", beside=FOLLOWED),
    "by": same("shop"),
    "learner": same("lightgbm", beside={"n_bags": 1, "learner_params": {"num_iterations": 3}}),
    "learner_params": Flag("C=0.001", {"C": 0.001}),
    "monotone": Flag("size=-1", {"size": -1}),
    "sampling": same("uniform", beside={"negatives_per_positive": 1}),
    "negatives_per_positive": same(1.5),
    "n_bags": same(2),
    "calibration": same("isotonic"),
    "test_size": same(0.4),
    "random_state": same(3),
    **ROLES,
    **THREADS,
    **READ,
}
JUDGING = {
    "target": same("other"),
    "threshold": same("f1"),
    "by": same("shop"),
    "confidence_level": same(0.8),
    "n_resamples": same(0),
    "random_state": same(4),
    **THREADS,
}
FLAGS = {
    "train": RECIPE | {"refit": Flag(None, False, beside={"test_size": 0.2})},
    "compare": RECIPE | {"test": same("half.csv")},
    "predict": {
        "keep": Flag("customer", ["customer"]),
        "top": same(3),
        "reasons": same(2),
        "adverse": Flag(None, True, beside={"reasons": 2}),
        **THREADS,
        **READ_FOR_MODEL,
    },
    "retune": {
        "threshold": same("youden"),
        "calibration": same("isotonic"),
        "prevalence": same(0.02),
        "target": same("other"),
        **READ,  # as for evaluate
    },
    "evaluate": {
        "model": same("other-model"),
        "sample_weight": ROLES["sample_weight"],
        "groups": ROLES["groups"],
        **JUDGING,
        **READ,  # with types, the report gains the finding that it is ignored
    },
    "evaluate columns": {
        "probability": same("weight"),
        "prediction": same("other", beside={"probability": None, "prediction": "y"}),
        "regression": Flag(None, True, beside={"probability": None, "prediction": "other"}),
        "negative_keep_rate": same(0.1),
        **ROLES,
        **JUDGING,
    },
}
USUAL = {
    "train": {"target": "y", "learner": "logistic"},
    "compare": {"target": "y", "learner": "logistic"},
    "predict": {},
    "retune": {},
    "evaluate": {"model": "model", "n_resamples": 20},
    "evaluate columns": {"target": "y", "probability": "score", "n_resamples": 20},
}
# These have no keyword, and are tested with the commands and with the cluster.
WITHOUT_KEYWORD = {"out", "reports", "as_json", "strict", "escape_formulas", "progress"}
WITHOUT_KEYWORD |= {"scheduler", "workers"}
TESTED_ELSEWHERE = {"history", "allow", "action"}  # with entities, each refusal, and actions
TESTED_ELSEWHERE |= {"related", "related_on", "related_time", "like"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Write one synthetic table in the forms that each need a reading option."""
    folder, random, rows = tmp_path_factory.mktemp("flags"), np.random.default_rng(1), 500
    size = random.uniform(1, 9, rows).round(3)
    table = pl.DataFrame(
        {
            "size": size,
            "shop": random.choice(["north", "café"], rows),
            "code": random.integers(1, 5, rows),
            "day": [f"2024-{m:02}-{d:02}" for m, d in random.integers(1, 13, (rows, 2))],
            "customer": [f"c{each}" for each in random.integers(0, 100, rows)],
            "weight": random.integers(1, 4, rows),
            "score": random.beta(size, 12).round(3),
            "y": (size + random.logistic(size=rows) > 8).astype(int),
            "other": (random.random(rows) < 0.2).astype(int),
        }
    )
    other_rows = table.with_columns(pl.col("size") + 0.01)
    text = table.write_csv()
    slashes = table.with_columns(pl.col("day").str.to_date().dt.to_string("%d/%m/%Y"))
    thousands = table.with_columns(score=1).write_csv(float_precision=3)
    acted = table.with_columns(
        reported=pl.when(y=1).then(pl.col("day").str.to_date().dt.offset_by("3d")),
        blocked=pl.int_range(rows) % 12 == 0,
        logged="score",
        audited=pl.int_range(rows) % 12 == 1,
    )
    followed = machines(rows, base=0.5)[0].rename({"status": "y"})
    texts = {
        "followed.csv": followed.write_csv(),
        "acted.csv": acted.write_csv(),
        "t.csv": text,
        "colons.csv": table.write_csv(separator=":"),
        "three-places.csv": thousands,
        "slashes.csv": slashes.write_csv(),
        "half.csv": other_rows.head(250).write_csv(),
        "two-headers.csv": "\n".join(text.splitlines()[:2]) + "\n" + text,
    }
    for name, content in texts.items():
        (folder / name).write_text(content, "utf-8")
    partly_utf8 = text.replace("north", "caf\xe8", 1).encode().replace(b"north", b"caf\xe8", 1)
    (folder / "accents.csv").write_bytes(partly_utf8)
    with xlsxwriter.Workbook(folder / "t.xlsx") as book:
        table.head(300).write_excel(book, "first")
        table.tail(300).write_excel(book, "second")
    for name, target in (("model", "y"), ("other-model", "other")):
        inputs = other_rows.select("size", "shop", "code", "day", target)
        rarecast.train(inputs, target, learner="logistic").save(folder / name)
    return folder


def comparable(results):
    return {key: value for key, value in results.items() if key != "fit_seconds"}


def in_python(command, data, keywords):
    keywords = {name: value for name, value in keywords.items() if value is not None}
    reading = {name: keywords.pop(name) for name in READING if name in keywords}
    table = rarecast.scan_table(data, **reading)
    model = rarecast.load("model")
    match command:
        case "train":
            report = rarecast.train(table, **keywords).report
        case "compare":
            report = rarecast.compare(table, **keywords)
        case "predict":
            model.predict_file(table, "expected.csv", **keywords)
            return Path("expected.csv").read_text("utf-8")
        case "retune":
            report = model.retune(table, **keywords).report
        case "evaluate":  # Model.evaluate has fewer keywords, and calls this
            keywords.pop("n_jobs", None)
            artifact = load_model(keywords.pop("model"))
            report = rarecast.Report(
                evaluate_models({"model": artifact}, table, Threads(), **keywords)[0]
            )
        case _:
            return of_arrays(rarecast.read_table(table), **keywords)
    return comparable(report.to_dict())


def of_arrays(frame, target, probability=None, prediction=None, regression=False, **keywords):
    keywords.pop("n_jobs", None)
    predicted = frame[probability or prediction].to_numpy()
    if rate := keywords.pop("negative_keep_rate", None):
        predicted = rarecast.correct_undersampling(predicted, negative_keep_rate=rate)
    for name in keywords.keys() & {"by", "groups", "sample_weight"}:
        keywords[name] = frame[keywords[name]]
    function = rarecast.evaluate_regression if regression else rarecast.evaluate
    return figures(
        function(frame[target], {probability or prediction: predicted}, **keywords).to_dict()
    )


def figures(results):
    return {key: results.get(key) for key in ("metrics", "segments", "threshold")}


def words(keywords):
    for name, value in keywords.items():
        values = [f"{k}={v}" for k, v in value.items()] if isinstance(value, dict) else [value]
        for each in value if isinstance(value, list) else values:
            flag = name.replace("_", "-")
            if isinstance(each, bool):
                yield f"--{flag}" if each else f"--no-{flag}"
            elif each is not None:
                yield f"--{flag}={each}"


@pytest.fixture(scope="module")
def without():
    """Return a function that gives, and remembers, the result of a call that lacks the flag."""

    @cache
    def result(command, data, keywords):
        try:
            return in_python(command, data, json.loads(keywords))
        except ValueError as error:
            return str(error)

    return lambda command, data, keywords: result(command, data, json.dumps(keywords))


@pytest.mark.parametrize("command", ["train", "compare", "predict", "evaluate", "retune"])
def test_every_flag_has_an_entry(command):
    options = {each.name for each in cli.commands[command].params if each.opts[0][0] == "-"}
    entries = {name for key, flags in FLAGS.items() if key.startswith(command) for name in flags}
    options = {name.replace("models", "model") for name in options}
    assert options - WITHOUT_KEYWORD - TESTED_ELSEWHERE == entries


@pytest.mark.parametrize(
    ("command", "name"), [(command, name) for command, flags in FLAGS.items() for name in flags]
)
def test_a_flag_gives_what_its_keyword_gives(command, name, folder, without, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    # The bootstrap is half of the time that compare takes, and no flag of compare sets it.
    quick = partial(assess.evaluate_scored, n_resamples=0)
    monkeypatch.setattr(assess, "evaluate_scored", quick)
    flag = FLAGS[command][name]
    usual = USUAL[command] | flag.beside
    before = ["model"] if command in ("predict", "retune") else []
    after = {"train": "-o new --json", "retune": "-o new --json", "predict": ""}.get(
        command, "--json"
    )
    given = words(usual | {name: flag.text or flag.value})
    status = main([command.split()[0], *before, flag.data, *given, *after.split()])
    out, err = capsys.readouterr()
    assert status == 0, err
    if command != "predict":
        out = (figures if command == "evaluate columns" else comparable)(json.loads(out))
    assert out == in_python(command, flag.data, usual | {name: flag.value})
    assert (out != without(command, flag.data, usual)) == flag.matters
