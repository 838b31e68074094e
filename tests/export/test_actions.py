"""An export gives the library's actions."""

import numpy as np
import polars as pl
import pytest

from rarecast._model.ensemble import BagModel
from tests.actions import ACTIONS
from tests.export import models
from tests.export.engines import library_scores

pytestmark = pytest.mark.filterwarnings("ignore::rarecast.DataWarning")


def test_every_engine_gives_the_same_actions_under_their_own_names(engine):
    names = ["approve", "'); DROP TABLE input; --", 'say "no" \\', "ΣΑΣ ${x}"]
    costs = ([str(cost).replace("amount", "stake") for cost in pair] for pair in ACTIONS.values())
    model = models.random_model(bags=2).retune(threshold=dict(zip(names, costs, strict=True)))
    rows = pl.concat([models.rows(400), models.rows(1).clear(1)])
    rows = rows.with_columns(stake=np.random.default_rng(0).uniform(-20, 60, 401))
    expected = library_scores(model, rows)["action"]
    assert set(expected) == {*names, None}
    found = engine.scores(model, rows)["action"]
    assert found.replace("", None).to_list() == expected.to_list()
    engine.check(model, rows)


@pytest.mark.parametrize("odds", [1 / 4, 1 / 9, 1 / 7, 3 / 7, 1 / 99, 1, 19])
def test_a_tie_goes_to_the_action_that_is_cheaper_for_an_event_and_then_to_the_last(engine, odds):
    """At these odds, passing and blocking a row are expected to cost the same."""
    block = [f"{odds} * x", 0]
    actions = {"wait": [1e6, 1e6], "stop": block, "block": block, "pass": [0, "x"]}
    schema = models.of_numbers()._model.schema
    model = models.model_of(schema, [BagModel(np.log(odds), ())]).retune(threshold=actions)
    rows = pl.DataFrame({"x": np.arange(1, 200) / 7})
    assert set(model.predict_table(rows)["action"]) == {"block"}
    assert set(engine.scores(model, rows)["action"]) == {"block"}


def test_a_row_without_a_cost_has_no_action(database):
    model = models.of_numbers().retune(threshold={"pass": [0, "x"], "block": [1, 0]})
    found = database.scores(model, pl.DataFrame({"x": [3.0, -1.0, None, np.inf]}))
    assert found["action"].to_list() == ["block", "pass", None, None]
