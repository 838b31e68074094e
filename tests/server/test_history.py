"""A request's history beside the service's, where some of the model's columns are optional."""

import pytest
from msgspec import structs

from rarecast import scan_table
from rarecast._storage.archive import load_model
from rarecast._workflows.serve import online_scorer
from tests.server.service import HISTORY, SAVED, records_in


@pytest.fixture(scope="module")
def scorer():
    """Serve a model whose history features do not use its input "balance"."""
    model = load_model(SAVED / "format_2" / "history.rarecast").model
    amount = next(column for column in model.columns if column.name == "amount")
    features = tuple(
        structs.replace(each, column=amount) if "balance" in each.name else each
        for each in model.history.features
    )
    model = structs.replace(model, history=structs.replace(model.history, features=features))
    return online_scorer(model, scan_table(HISTORY))[0]


def test_rows_are_matched_on_the_columns_that_they_all_have(scorer):
    records, rows = records_in(HISTORY.with_name("rows.csv")), records_in(HISTORY)
    slim = [{name: cell for name, cell in row.items() if name != "balance"} for row in rows]
    expected = scorer.score(records, 0, None)
    assert scorer.score(records, 0, slim[1:]) == expected
    assert scorer.score(records, 0, [rows[0], *slim[1:]]) == expected
