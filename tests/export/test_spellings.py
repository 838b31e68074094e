"""Every spelling of a category that training saw matches in an export, or the export is refused."""

# ruff: noqa: RUF001
import warnings
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
import pytest
from msgspec import structs

import rarecast
from rarecast._dataset.categories import spellings
from rarecast._model.artifact import Artifact
from tests.export import models

pytestmark = pytest.mark.filterwarnings("ignore::rarecast.DataWarning")

TEXTS = [
    "İzmir", "Izmir", "Straße Essen", "ООО Ромашка", "г. Москва", "Ростов-на-Дону", "ΑΕ Δέλτα",
    "ΟΔΟΣ Αθήνας", "Côte d'Azur Île", "Cafe\u0301", "ＡＢ", "ＮＡ", "東京", "Oslo", "7.00", "8,0",
    " left", "right  ", "Two  Spaces", "Gift\tCards", "\ttab", "\xa0\tmixed\u3000", "line\r",
    "line\n", "'quoted'", '="007"', " NA ", "\t", "A\x01b", "NA\u2003",
]  # fmt: skip


def _table(texts):
    x = pl.Series(texts * (600 // len(texts) + 1))
    return pl.DataFrame({"x": x, "y": np.random.default_rng(0).random(len(x)) < 0.3})


def _train(table):
    options = {"learner": "logistic", "n_bags": 1, "test_size": 0, "n_jobs": 1}
    return rarecast.train(table, "y", types={"x": "category"}, **options)


def _telling_apart(model):
    """Return a model of the same input that gives each level its own probability."""
    schema = model._model.schema
    scorer = models.of_levels(schema.inputs[0].levels)._model
    return rarecast.Model(Artifact(structs.replace(scorer, schema=schema)))


def _refusal_of(model, path):
    """Return the message that refuses an export, if any, and check that `allow` overrules it."""
    try:
        model.export(path)
    except ValueError as error:
        refused = error
    else:
        return None
    assert refused.code == "spellings-unknown"
    assert not path.exists()
    model.export(path, allow=refused.code)
    assert path.exists()
    return str(refused)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    for part, texts in enumerate((TEXTS[:12], TEXTS[12:])):
        _table(texts).write_parquet(folder / f"{part}.parquet")
    with warnings.catch_warnings(action="ignore"):
        _train(folder).save(path := tmp_path_factory.mktemp("model") / "m.rarecast")
    return _telling_apart(rarecast.load(path))


def test_every_training_spelling_matches(engine, trained):
    rows = pl.DataFrame({"x": TEXTS})
    assert trained.predict_proba(rows)[:, 1].min() > 0.1  # none is unseen
    engine.check(trained, rows)


def test_the_query_survives_being_read_as_a_text_file(trained, tmp_path):
    assert _refusal_of(trained, tmp_path / "q.sql") is None
    assert b"\r" not in (tmp_path / "q.sql").read_bytes()


def test_only_spellings_that_an_export_needs_are_kept(trained):
    kept = trained._model.schema.inputs[0].spellings
    assert set(TEXTS) - set(kept) == {"Izmir", "東京", "Oslo", "A\x01b"}


def test_a_model_from_lightgbm_keeps_its_spellings(engine):
    table = _table(["İzmir", "Straße Essen", " Ростов-на-Дону"]).to_pandas()
    data = lightgbm.Dataset(table[["x"]].astype("category"), table["y"])
    booster = lightgbm.train({"objective": "binary", "verbose": -1, "num_threads": 1}, data, 1)
    model = rarecast.from_lightgbm(booster, categorical_feature=["x"], pos_label=1)
    engine.check(_telling_apart(model), pl.DataFrame({"x": table["x"][:3].to_list()}))


@pytest.mark.parametrize("limit", ["MAX_SPELLINGS", "MAX_SPELLING_CHARACTERS"])
def test_too_many_spellings_stop_an_export(limit, monkeypatch, tmp_path):
    monkeypatch.setattr(spellings, limit, 2)
    _train(_table([" a", " b", " c"]).cast({"x": pl.Categorical})).save(tmp_path / "m")
    message = _refusal_of(rarecast.load(tmp_path / "m"), tmp_path / "m.onnx")
    assert '"x", as there were too many' in message


@pytest.mark.parametrize("path", ["m.onnx", "m.sql"])
@pytest.mark.parametrize(
    ("level", "stops"), [("москва", True), ("i\u0307zmir", True), ("oslo", False), ("5 €", False)]
)
def test_letters_outside_ascii_stop_a_model_without_spellings(level, stops, path, tmp_path):
    model = models.of_levels([level], spellings=None)
    assert bool(_refusal_of(model, tmp_path / path)) == stops


def test_a_model_of_the_first_release_has_no_spellings():
    model = rarecast.load(Path(__file__).parents[1] / "promises/release_1/blend.rarecast")
    assert {each.spellings for each in model._model.schema.inputs} == {None}


@pytest.mark.parametrize("engine", ["duckdb"], indirect=True)
@pytest.mark.parametrize(("yes", "no"), [("Yes", "No"), ("t", "f"), ("Y", None)])
def test_booleans_match_a_category_of_answers(engine, yes, no):
    random = np.random.default_rng(0)
    smokes = random.random(600) < 0.4
    events = random.random(600) < 0.1 + 0.4 * smokes
    table = pl.DataFrame({"x": [yes if each else no for each in smokes], "y": events})
    model = rarecast.train(table, target="y", learner="logistic", n_jobs=1)
    rows = pl.DataFrame({"x": [True, False if no else None]})
    expected = model.predict_proba({"x": [yes, no]})[:, 1]
    assert expected[0] > 2 * expected[1]
    assert np.array_equal(model.predict_proba(rows)[:, 1], expected)
    engine.check(model, rows)
