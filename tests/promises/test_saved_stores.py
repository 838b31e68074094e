"""A store of every format opens whole, and a service goes on from where it was."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

import rarecast
from tests.server.in_process import Service

SAVED = Path(__file__).parent


@pytest.mark.parametrize("folder", sorted(SAVED.glob("store_*")), ids=lambda folder: folder.name)
def test_a_saved_store_opens_whole(folder, tmp_path):
    store = shutil.copy(folder / "history.store", tmp_path)
    expected = json.loads((folder / "expected.json").read_text())
    history = pl.read_csv(SAVED / "format_2" / "history.csv")
    records = pl.read_csv(SAVED / "format_2" / "rows.csv").drop("fraud").to_dicts()
    table = rarecast.read_table(store)
    assert table["fraud"][: history.height].to_list() == history["fraud"].to_list()
    last_rows = table[history.height - 1 :].select(list(expected["table"][0]))
    assert json.loads(last_rows.write_json()) == expected["table"]

    model = rarecast.load(SAVED / "format_2" / "history.rarecast")
    service = Service(model, store=store, blocks=["flagged"], audit=0.5)
    assert service.predict(records[:20]) == expected["answers"]
    found = [answer["probability"] for answer in service.predict(records[20:30])]
    offline = model.predict_proba(records[20:30], history=table)[:, 1]
    assert found == pytest.approx(offline, abs=1e-12)
