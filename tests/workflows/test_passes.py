"""How often training and retuning read their tables."""

from datetime import datetime

import polars as pl
import pytest

import rarecast
from benchmarks.acting import cases, with_blocks
from rarecast._cli.transactions import synthetic_payments
from rarecast._tables.formats.csv.file import CsvFile

pytestmark = [
    pytest.mark.filterwarnings("ignore::rarecast.DataWarning"),
    pytest.mark.usefixtures("few_resamples"),
]


@pytest.fixture
def passes(monkeypatch):
    made, chunks = [], CsvFile.chunks

    def counted(*arguments):
        yield from chunks(*arguments)
        made.append(arguments[1])  # a look at the first block alone does not come here

    monkeypatch.setattr(CsvFile, "chunks", counted)
    return made


def test_a_training_with_every_option_makes_nine_passes(tmp_path, passes):
    payments = synthetic_payments(400, 100, start=datetime(2025, 1, 1), seed=1)
    payments.with_columns(
        region=pl.col("card").str.tail(1),
        note=pl.format("paid at the till {} with a card as usual", pl.col("amount") // 50),
        weight=1.0,
    ).write_csv(tmp_path / "t.csv")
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


def test_a_retuning_with_blocked_rows_repeats_only_its_scoring(tmp_path, passes):
    past, later = (cases(seed, 6000, 100, intercept=-3.5) for seed in (0, 1))
    past, later = (
        with_blocks(t, t["truth"].to_numpy(), 0.3).drop("truth", "audited", "reported", "day")
        for t in (past, later)
    )
    model = rarecast.train(past, "fraud", blocked="blocked", logged="logged", learner="logistic")
    later.write_csv(tmp_path / "t.csv")
    model.retune(tmp_path / "t.csv")
    assert len(passes) == 5, passes
