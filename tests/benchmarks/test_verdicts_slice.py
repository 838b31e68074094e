"""A quick slice of benchmarks/verdicts.py."""

import polars as pl
import pytest

from benchmarks import verdicts

CASES = [("none", 300, 1), ("ranking, odds up", 300, 1)]
CASES += [(fault, 1200, 0.25) for fault in ("odds down", "ranking")]


@pytest.mark.filterwarnings("ignore::rarecast.DataWarning")
@pytest.mark.usefixtures("few_resamples")
def test_one_round_meets_every_target_and_other_verdicts_would_not(monkeypatch):
    monkeypatch.setattr(verdicts, "TRUTH_ROWS", 20_000)
    monkeypatch.setattr(verdicts, "LEARNERS", ("logistic",))
    results = pl.DataFrame(list(verdicts.one_round(7, CASES)), infer_schema_length=None)
    assert set(results["command"]) == {"evaluate", "retune", "train", "backtest"}
    assert [share for share in verdicts.shares(results) if not share[-1]] == []

    reversed_ = results.with_columns(
        pl.col("verdict").replace({"yes": "no", "no": "yes"}),
        pl.col("remedy").replace({"retune": "train again", "train again": "retune"}),
    )
    assert not any(is_met for *_, is_met in verdicts.shares(reversed_))
