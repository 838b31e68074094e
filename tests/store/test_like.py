"""Training like a model repeats its recipe on a store, or on any other table."""

import lightgbm
import numpy as np
import polars as pl
import pytest

import rarecast
from tests.seams import main
from tests.store.served import (
    LAUNCH,
    PLAIN,
    TODAY,
    cards,
    command,
    known_at,
    payments,
    served,
    stream,
)

pytestmark = pytest.mark.usefixtures("one_thread")

ROWS = payments(9000)
BEFORE, NOW = known_at(ROWS, LAUNCH), known_at(ROWS, TODAY)
TABLES = {"cards": cards()}


@pytest.fixture(scope="module")
def first():
    related = {"cards": {"data": cards(), "on": "card"}}
    options = PLAIN | {"label_time": "reported", "related": related, "types": {"z": "number"}}
    return rarecast.train(BEFORE, "fraud", **options | {"threshold": "f1"})


def test_the_same_rows_give_the_same_model(first):
    again = rarecast.train(BEFORE, like=first, related=TABLES)
    assert np.array_equal(*(m.predict_proba(NOW, related=TABLES) for m in (first, again)))


def test_the_loop_of_retraining_and_reloading(first, tmp_path, capsys):
    service = served(first.retune(threshold=0.4), BEFORE, tmp_path, related=TABLES)
    stream(service, ROWS, LAUNCH, 130, later=pl.col("x") ** 2)
    new = tmp_path / "new"
    command(capsys, "train", service.store, "--like", service.path, "-o", new)
    model = rarecast.load(new)
    assert (model.threshold, model.classes) == (0.4, first.classes)
    assert model.recipe["data"]["columns"] == first.recipe["data"]["columns"]
    service.reload(model)
    stream(service, ROWS, 130, TODAY)
    [note] = [f.message for f in model.evaluate(service.store).findings if f.code == "store-rows"]
    assert f"{(ROWS['day'] < 130).sum():,} rows" in note
    third = rarecast.train(service.store, like=model)
    assert third.recipe["data"]["columns"] == first.recipe["data"]["columns"]
    service.reload(third)


def test_new_columns_are_ignored_and_absent_ones_are_no_error(first):
    rows = NOW.drop("key", "z").with_columns(new=pl.col("x") ** 2, wanted=pl.col("x") ** 3)
    related = {"cards": cards().with_columns(size=pl.int_range(300) % 7)}
    model = rarecast.train(rows, like=first, related=related, types={"wanted": "number"})
    expected = {"day", "x", "wanted", "tier", "fraud", "reported"}
    assert set(model.recipe["data"]["columns"]) == expected


def test_an_argument_overrides_the_recipe_even_at_its_default(first):
    like = first.retune(threshold=0.4)
    model = rarecast.train(NOW, like=like, related=TABLES, threshold="f1", label_delay=30)
    options = model.recipe["options"]
    assert (options["threshold"], options["label_time"]) == ("f1", None)
    assert "reported" not in model.recipe["data"]["columns"]


def test_flags_override_the_recipe(first, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    first.save("m")
    NOW.with_columns(z=pl.col("z").sign()).write_csv("t.csv")
    cards().write_csv("cards.csv")
    line = "train t.csv --like m --related cards=cards.csv --types z=category --threshold 0.2 -o m"
    command(capsys, *line.split())
    model = rarecast.load("m")
    assert (model.threshold, model.recipe["data"]["columns"]["z"]) == (0.2, "category")


def test_what_is_lacking_is_named(first, capsys):
    with pytest.raises(ValueError, match="--related cards=DATA"):
        rarecast.train(NOW, like=first)
    rows = lightgbm.Dataset(NOW.select("x").to_numpy(), (NOW["fraud"] == "fraud").to_numpy())
    booster = lightgbm.train({"objective": "binary", "verbose": -1}, rows, 2)
    with pytest.raises(ValueError, match="has no recipe"):
        rarecast.train(NOW, like=rarecast.from_lightgbm(booster))
    with pytest.raises(ValueError, match="target"):
        rarecast.train(NOW)
    assert main(["train", "t.csv", "-o", "m"]) == 2
    assert "--like" in capsys.readouterr().err
