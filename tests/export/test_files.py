"""The file that an export writes, the models that it refuses, and the command."""

import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import onnx
import polars as pl
import pytest
from msgspec import structs

import rarecast
from rarecast._core.column import Column
from rarecast._export.graph import Graph, Read, call
from rarecast._export.onnx import onnx_bytes
from rarecast._model.additive import AdditiveTerms, Curve
from rarecast._model.artifact import Artifact
from tests.export import engines, models
from tests.model.models import with_foreign_learner
from tests.seams import main

PROMISES = Path(__file__).parents[1] / "promises"


@pytest.fixture(scope="module")
def model():
    return models.random_model()


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_onnx_file_is_valid_and_has_the_promised_inputs_and_outputs(model):
    model.export("m.onnx")
    onnx.checker.check_model("m.onnx", full_check=True)
    session = engines.onnx_session("m.onnx")
    types = ["string" if name in ("city", "shop") else "double" for name in model.features]
    described = [(e.name, e.type, e.shape) for e in session.get_inputs() + session.get_outputs()]
    assert described == [
        (name, f"tensor({dtype})", ["N", 1])
        for name, dtype in zip(
            [*model.features, "probability", "flagged"], [*types, "double", "bool"], strict=True
        )
    ]


def test_a_model_that_kept_no_history_feature_is_exported_with_all_its_columns():
    released = rarecast.load(PROMISES / "format_2/history.rarecast")._model.history
    history = structs.replace(released, features=())
    model = rarecast.Model(Artifact(structs.replace(models.of_numbers()._model, history=history)))
    model.export("m.onnx")
    assert len(model.features) > 1
    assert [each.name for each in engines.onnx_session("m.onnx").get_inputs()] == model.features


def test_a_logarithm_in_onnx_is_rounded_correctly():
    rng, x = np.random.default_rng(0), Read(Column("x", "number"))
    values = [*np.exp(rng.normal(0, [[0.01], [2], [200]], (3, 300))).ravel(), 1, 5e-324, 1.7e308]
    graph = Graph((x,), call("c_log", x), x > 0)
    found = engines.in_onnx(onnx_bytes(graph), pl.DataFrame({"x": [*values, None]}))["probability"]
    assert found[:-1].to_list() == [float(Decimal(each).ln()) for each in values]
    assert np.isnan(found[-1])


def test_onnx_fails_on_a_cost_that_the_library_refuses(tmp_path):
    model = models.of_numbers().retune(threshold="cost_fp=1,cost_fn=loss")
    rows = pl.DataFrame({"x": [1.0, 1.0], "loss": [1.0, None]})
    with pytest.raises(Exception, match="a cost is missing or infinite"):
        engines.Engine("onnx", tmp_path).scores(model, rows)


def _released(name):
    return lambda: rarecast.load(PROMISES / "format_2" / f"{name}.rarecast")


def _foreign():
    return with_foreign_learner().model_


def _vertical():
    curve = Curve(0, np.array([0, 5e-324]), np.array([0, 1.0]), 0.0)
    return models.of_numbers(AdditiveTerms((curve,)))


@pytest.mark.parametrize("path", ["m.onnx", "m.sql"])
@pytest.mark.parametrize(
    ("build", "message"),
    [
        (_released("text"), 'free text from "note".*ignore'),
        (_released("history"), 'history of ".*without entities'),
        (_released("queue"), "top=.* is a queue.*retune"),
        (_foreign, "scikit-learn learner"),
        (lambda: models.of_numbers(names=["x", "Probability"]), '"Probability".*Rename'),
        (lambda: models.of_numbers(names=["_rc_1"]), '"_rc_1".*Rename'),
        (lambda: models.of_levels("ab").retune(threshold="cost_fp=x,cost_fn=9"), "as a category"),
        (_vertical, "slope.*Rescale"),
    ],
    ids=["text", "history", "queue", "learner", "output", "prefix", "cost", "slope"],
)
def test_what_cannot_be_exported_is_refused_by_name(build, message, path):
    Path(path).write_text("earlier")
    with pytest.raises(ValueError, match=f"Cannot export.*{message}"):
        build().export(path)
    assert [each.read_text() for each in Path().iterdir()] == ["earlier"]


@pytest.mark.parametrize(
    ("build", "path", "options", "message"),
    [
        (models.of_numbers, "m.txt", {}, r"End it in \.onnx or \.sql"),
        (models.of_numbers, "no/m.sql", {}, "the folder no does not exist"),
        (models.of_numbers, None, {}, "Give the path"),
        (models.of_numbers, "m.sql", {"dialect": "postgresql"}, "Use one of: duckdb, postgres"),
        (models.of_numbers, "m.sql", {"table": "a."}, "table is 'a.'"),
        (models.of_numbers, "m.sql", {"table": None}, "table is None"),
        (models.of_numbers, "m.sql", {"table": "_rc_step_1"}, "does not start with _rc_"),
        (lambda: models.of_numbers(names="xX"), "m.sql", {}, '"x", "X" differ only in'),
        (lambda: models.of_levels(["a\0b"]), "m.sql", {}, "NUL character"),
    ],
)
def test_bad_arguments_leave_no_file(build, path, options, message):
    with pytest.raises(ValueError, match=message):
        build().export(path, **options)
    assert not [*Path().iterdir()]


def test_options_of_sql_are_reported_as_ignored_for_onnx():
    with pytest.warns(rarecast.DataWarning, match="ignored") as caught:
        models.of_numbers().export("m.ONNX", dialect="sqlite", table="t")
    assert [str(each.message).count("(--") for each in caught] == [1, 1]
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("path", "flags", "options"),
    [
        ("m.onnx", "", {}),
        ("m.sql", "", {}),
        ("m.sql", "--dialect postgres --table t", {"dialect": "postgres", "table": "t"}),
    ],
)
def test_the_command_writes_what_the_method_writes(model, path, flags, options, capsys):
    model.save("m")
    model.export(f"own-{path}", **options)
    assert main(f"export m -o {path} {flags}".split()) == 0
    assert capsys.readouterr() == ("", f"Wrote {path}\n")
    assert Path(path).read_bytes() == Path(f"own-{path}").read_bytes()


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("export saved.onnx -o saved.onnx", 2, "would overwrite an input"),
        ("export absent -o m.sql", 1, "absent"),
        ("export saved.onnx -o m.onnx --table t --strict", 1, "--strict allows no warnings"),
        ("export saved.onnx -o m.sql --dialect excel", 2, "Use one of"),
    ],
)
def test_the_command_explains_a_failure(line, status, message, capsys):
    models.of_numbers().save("saved.onnx")
    assert main(line.split()) == status
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(("extra", "package"), [("onnx", "onnx"), ("sql", "sqlglot")])
def test_without_its_extra_the_command_says_what_to_install(extra, package, monkeypatch, capsys):
    for name in ("rarecast._export.onnx", "rarecast._export.sql.query"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.setitem(sys.modules, package, None)
    models.of_numbers().save("m")
    assert main(["export", "m", "-o", f"m.{extra}"]) == 1
    assert f"rarecast[{extra}]" in capsys.readouterr().err
    assert not Path(f"m.{extra}").exists()


def test_the_onnx_file_has_no_constant_that_no_node_reads():
    read = Read(Column("x", "number"))
    is_listed = call("among", read, 2.0, 3.0)
    graph = onnx.load_from_string(onnx_bytes(Graph((read,), is_listed, is_listed))).graph
    used = {name for node in graph.node for name in node.input}
    assert {tensor.name for tensor in graph.initializer} <= used
