"""Programs rely on every line of surface.txt. One may leave only with an entry in CHANGELOG.md."""

import inspect
import io
import json
import re
from contextlib import redirect_stdout
from pathlib import Path
from typing import get_args

import click
import numpy as np
import polars as pl

import rarecast
from rarecast._cli.main import cli, main
from rarecast._core.column import Kind
from rarecast._evaluation.results import Remedy
from rarecast._export.chain import model_graph
from rarecast._export.sql.dialects import DIALECTS
from rarecast._model.artifact import Artifact
from rarecast._online.deployment import Deployment, Served
from rarecast._online.memory import Memory
from rarecast._online.scorer import OnlineScorer
from rarecast._server import metrics as service_metrics
from rarecast._server.access import TOKEN_VARIABLE
from rarecast._server.openapi import describe_service
from rarecast._storage.archive import load_model
from rarecast._thresholds import rules
from tests.synthetic import claims

ACTIONS = {"pass": [0, 9], "block": [1, 0]}
SNAPSHOT = Path(__file__).with_name("surface.txt")
# tests/docs holds it to the source
FINDINGS = Path(__file__).parents[2] / "docs/reference/findings.md"


def signature(name, function):
    """Yield a line for each parameter, so that adding one changes no line."""
    yield name
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        default = "" if each.default is each.empty else f"={each.default!r}"
        position = "*" if each.kind is each.KEYWORD_ONLY else place
        if each.name != "self":
            yield f"{name}({position}: {each.name}{default})"


def python_surface():
    for name in rarecast.metrics.__all__:
        yield from signature(f"metrics.{name}", getattr(rarecast.metrics, name))
    for name in rarecast.__all__:
        public = getattr(rarecast, name)
        if not inspect.isclass(public):
            yield from signature(name, public)
        elif issubclass(public, Exception):
            yield f"{name} is a {public.__base__.__name__}"
        else:
            if name not in ("Model", "Report"):  # which users do not construct
                yield from signature(name, public)
            for member, value in vars(public).items():
                if isinstance(value, property) and member[0] != "_":
                    yield f"{name}.{member}"
                elif inspect.isfunction(value) and member[0] != "_":
                    yield from signature(f"{name}.{member}", value)


def command_surface():
    for name, command in cli.commands.items():
        for each in command.params:
            for spelling in (*each.opts, *each.secondary_opts):
                yield f"rarecast {name} {spelling}"
            if isinstance(each.type, click.Choice):
                yield from (f"rarecast {name} {each.opts[0]} {c}" for c in each.type.choices)


def with_actions():
    model = rarecast.load(SNAPSHOT.with_name("format_1") / "imported.rarecast")
    return model.retune(threshold=ACTIONS)._model


def value_surface():
    """Yield the strings that programs pass in, or test for."""
    codes = re.findall(r"^\| `([a-z-]+)`", FINDINGS.read_text(encoding="utf-8"), re.MULTILINE)
    values = {
        "finding": codes,
        "remedy": get_args(Remedy),
        "column kind": get_args(Kind),
        "threshold rule key": rules._KEYS,
        "export dialect": DIALECTS,
        "export output": model_graph(with_actions()).outputs,
    }
    yield from (f"{kind} {value}" for kind, listed in values.items() for value in listed)


def service_surface():
    yield f"service variable {TOKEN_VARIABLE}"
    for name in re.findall(r'"(rarecast_\w+)"', inspect.getsource(service_metrics)):
        yield f"service metric {name}"
    paths = (SNAPSHOT.with_name("format_2") / f"{name}.rarecast" for name in ("history", "queue"))
    for model in (*(load_model(path).model for path in paths), with_actions()):
        deployment = Deployment(Served(Artifact(model), ""), store="any", audit=0.1)
        scorer = OnlineScorer(model, Memory(model), frozenset())
        document = describe_service(scorer, deployment, needs_token=True)
        for route, methods in document["paths"].items():
            for method, operation in methods.items():
                yield from (f"service {method} {route} {each}" for each in operation["responses"])
        for title, schema in document["components"]["schemas"].items():
            if not title.endswith("Record"):  # whose keys are the model's columns
                yield from (f"service {title}.{key}" for key in schema["properties"])


def keys(path, value):
    if isinstance(value, list):
        for item in value:
            yield from keys(f"{path}[]", item)
    # The keys of these are users' names or a description, and not part of the format.
    elif isinstance(value, dict) and not path.endswith(
        ("thresholds", "importance", "origin", "details", "data.columns", "versions")
    ):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from keys(f"{path}.{key}", item) if key not in ("report", "recipe") else ()


def data_surface(folder):
    table, truth = claims(2000)
    scores = {"a": truth, "b": np.sqrt(truth)}
    report = rarecast.evaluate(
        table["y"], scores, by=table["region"], threshold="cost_fp=1,cost_fn=9"
    )
    regression = rarecast.evaluate_regression(truth, scores)
    model = rarecast.train(table, "y", learner="logistic")
    queued = model.retune(claims(2000, seed=1)[0], threshold="top=5,per=region")
    yield from keys("json report", report.to_dict())
    yield from keys("json report", {"periods": queued.report.to_dict()["periods"]})
    acting = model.retune(threshold=ACTIONS)
    yield from keys("json report", acting.report.to_dict())
    yield from (f"predict_table column {name}" for name in acting.predict_table(table).columns)
    weeks = claims(2000, seed=2)[0].with_columns(pl.col("a") + 1, week=np.arange(2000) // 1000)
    tested = rarecast.backtest(weeks, "y", time="week", every=1, learner="logistic")
    yield from (f"Report.scored_rows column {name}" for name in tested.scored_rows().columns)
    monitored = model.retune(threshold="cost_fp=1,cost_fn=9").monitor(weeks, time="week")
    yield from keys("json report", monitored.to_dict())
    for basis, metric in monitored.periods.select("basis", "metric").rows():
        yield f"Report.periods {basis} {metric}"
    for each in report.to_dict()["disparities"]:
        yield from (f"disparity {key} {each[key]}" for key in ("metric", "measure", "scope"))
    yield from (f"Model.effects column {name}" for name in model.effects("a").columns)
    for name in set(model.contributions(table[:1]).columns) - set(model.features):
        yield f"Model.contributions column {name}"
    yield from keys("json report", model.evaluate(weeks, against=queued).to_dict())
    yield from keys("Model.recipe", queued.recipe)
    yield from (f"Report.periods column {name}" for name in queued.report.periods.columns)
    yield from (f"predict_table column {name}" for name in queued.predict_table(table).columns)
    yield from (
        f"metric {name}" for each in (report, regression) for name in each.metrics["metric"]
    )
    yield from (f"Report.metrics column {name}" for name in report.metrics.columns)
    yield from (
        f"predict_table column {name}" for name in model.predict_table(table, reasons=1).columns
    )
    curves = "roc precision_recall thresholds reliability histogram gain net_benefit importance"
    curves += " bands"
    for source, names in ((model.report, curves), (regression, "actual residuals")):
        for name in names.split():
            yield from (f"curve {name} column {column}" for column in source.curve(name).columns)
    table.write_csv(folder / "table")
    model.save(folder / "model")
    for name in ("table", "model"):
        with redirect_stdout(io.StringIO()) as printed:
            main(["inspect", str(folder / name), "--json"])
        yield from keys(f"json inspect {name}", json.loads(printed.getvalue()))


def attribute_surface():
    """Yield the attributes that only an instance has."""
    table = claims(1000)[0]
    rows, labels = table.drop("y"), table["y"].to_numpy()
    classifier = rarecast.RareEventClassifier(learner="logistic", n_bags=1).fit(rows, labels)
    folds = rarecast.UnderBaggingKFold()
    folds.split(rows, labels)
    for fitted in (classifier, folds):
        yield from (f"{type(fitted).__name__}.{name}" for name in vars(fitted) if name[-1] == "_")
    finding = classifier.model_.report.findings[0]
    yield from (
        f"Report.findings[].{n}" for n in ("code", "level", "message") if hasattr(finding, n)
    )


def surface(folder):
    parts = python_surface(), command_surface(), value_surface(), service_surface()
    return set().union(*parts, attribute_surface(), data_surface(folder))


def test_the_public_surface_is_the_promised_one(tmp_path):
    promised, offered = set(SNAPSHOT.read_text().splitlines()), surface(tmp_path)
    assert not promised - offered, "To remove these, give the upgrade step in CHANGELOG.md."
    assert not offered - promised, "If these are meant to be public, add them."
