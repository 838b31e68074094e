"""A quick slice of benchmarks/sweep.py: one round, which holds every pair of options."""

import numpy as np
import pytest

import rarecast
from benchmarks import sweep


def test_a_round_holds_every_pair_of_options():
    met = set().union(*map(sweep.pairs_of, sweep.covering(np.random.default_rng(0))))
    sizes = [len(values) for values in sweep.OPTIONS.values()]
    assert len(met) == (sum(sizes) ** 2 - sum(size**2 for size in sizes)) // 2


@pytest.mark.usefixtures("few_resamples")
def test_one_round_passes_every_check_and_faulty_results_would_not(monkeypatch):
    monkeypatch.setattr(sweep, "FRESH_ROWS", 10_000)
    results = sweep.sweep(rounds=1, rows=2000, seed=7)
    assert [title for title, *_, passed in sweep.checks(results) if not passed] == []
    faults = {"covered": False, "floor_missed": True, "alike": False}
    faults |= {"falls": True, "segment_found": True}
    off = [
        each | faults | {name: each[name] + 0.3 for name in ("auc_error", "level_error")}
        for each in results
    ]
    refused = [{"options": each["options"], "refused": True} for each in results]
    assert not any(passed for *_, passed in sweep.checks(off + refused))


def test_a_refusal_of_a_sound_table_is_counted(monkeypatch, capsys):
    def refuse(*_, **__):
        raise rarecast.DataError("needless")

    monkeypatch.setattr(rarecast, "train", refuse)
    monkeypatch.setattr(sweep, "FRESH_ROWS", 100)
    options = {name: values[0] for name, values in sweep.OPTIONS.items()}
    assert sweep.run((options, False, 100, (0, 0, 0))) == {"options": options, "refused": True}
    assert "needless" in capsys.readouterr().err
