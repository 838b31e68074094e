"""How often training reads its table."""

from datetime import datetime

import polars as pl
import pytest

import rarecast
from rarecast._cli.transactions import synthetic_payments
from rarecast._tables.formats.csv.file import CsvFile

pytestmark = pytest.mark.filterwarnings("ignore::rarecast.DataWarning")


def test_a_training_with_every_option_makes_nine_passes(tmp_path, monkeypatch):
    payments = synthetic_payments(400, 100, start=datetime(2025, 1, 1), seed=1)
    payments.with_columns(
        region=pl.col("card").str.tail(1),
        note=pl.format("paid at the till {} with a card as usual", pl.col("amount") // 50),
        weight=1.0,
    ).write_csv(tmp_path / "t.csv")
    passes, chunks = [], CsvFile.chunks

    def counted(*arguments):
        yield from chunks(*arguments)
        passes.append(arguments[1])  # a look at the first block alone does not come here

    monkeypatch.setattr(CsvFile, "chunks", counted)
    model = rarecast.train(
        tmp_path / "t.csv",
        "fraud",
        time="timestamp",
        entities=["card", "terminal"],
        label_delay="3d",
        sample_weight="weight",
        types={"note": "text", "region": "category"},
        by="region",
        threshold="top=5,per=1d,one_per=card",
        test_size=0.2,
        learner="logistic",
    )
    assert "refitted" in [finding.code for finding in model.report.findings]
    assert 5 < len(passes) <= 9, passes
