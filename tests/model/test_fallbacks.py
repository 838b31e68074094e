"""Each NumPy fallback against its kernel, and when a process uses them. test_kernels has trees."""

import json
import subprocess
import sys
from dataclasses import astuple
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rarecast
from rarecast._core.hashing import hash_texts
from rarecast._features.derivation import Derived, Deriver, Operation, cross_keys
from rarecast._features.text.scorer import TextScorer
from rarecast._features.text.terms import BUCKETS, Terms
from rarecast._learners.lightgbm.parser import forest_from_booster
from rarecast._model.additive import AdditiveTerms, Curve, Levels
from rarecast._model.ensemble import BagModel, Ensemble
from rarecast._model.trees.component import Trees
from rarecast._scoring.short_job import is_short
from tests.model.fallbacks import falling_back
from tests.model.models import artifact, model, rows
from tests.model.test_kernels import ODD_VALUES, edge_rows, fit, synthetic

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SAVED = Path(__file__).parents[1] / "promises"
SHORT_HISTORY = "monotone.rarecast"  # the rows saved with it do not reach back far enough
SCORER = TextScorer(np.random.default_rng(0).normal(size=BUCKETS).astype(np.float32), 0.5, 9)
LETTERS = "aaAbé1 \t.'\u0301\u200d\ufe0f\u0e01\u0e34漢\U0001f600\uffff"
TEXTS = st.lists(st.none() | st.text(LETTERS, max_size=30) | st.text(max_size=9), max_size=6)


def assert_same_bits(compute):
    expected = compute()
    with falling_back():
        found = compute()
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def odd_matrix(count=4000):
    rng = np.random.default_rng(0)
    values = [*ODD_VALUES, 0, 1, 2, 3, 1, 2, 3, *rng.uniform(-9e4, 9e4, 10), 19_782.5]
    usual = rng.uniform(0, 30_000, (count, 3))
    return np.vstack([rng.choice(values, (count, 3)), usual])


@pytest.mark.parametrize("operation", get_args(Operation))
def test_derived_features(operation):
    x = odd_matrix()
    if operation == "cross":
        features = [
            Derived("cross", each, np.unique(cross_keys(np.abs(x[:200]).clip(0, 9), each)))
            for each in ((0, 1), (0, 1, 2))
        ]
    elif operation in ("sum", "product"):
        features = [Derived(operation, (0, 1, 2)[:n], np.array([1, -1, 0.3][:n])) for n in (2, 3)]
    else:
        is_pair = operation in ("deviation", "difference", "ratio", "log_ratio")
        features = [Derived(operation, (0, 1)[: 1 + is_pair], np.array([0.1, -0.7, 1e300]))]
    assert_same_bits(lambda: [Deriver.pack(features).extend(x)])


def test_additive_terms_and_the_mean_of_bags():
    terms = (
        Curve(0, np.array([-1.0, 0.0, 1.0, 2.9, 2e4]), np.array([0.3, -1, -1, 0.1, 7]), 0.25),
        Curve(1, np.array([0.0, 5e-324]), np.array([-900.0, 900.0]), -0.5),
        Curve(1, np.array([2.0]), np.array([-899.0]), 0.0),
        Levels(2, np.array([0.1, -0.2, 0.7]), 0.4),
    )
    bags = (BagModel(0.1, (AdditiveTerms(terms),)), BagModel(-3.0, (AdditiveTerms(terms[::3]),)))
    ensemble, x = Ensemble(bags), odd_matrix()
    assert_same_bits(lambda: [ensemble.log_odds(x), *ensemble.contributions(x)])


@pytest.mark.parametrize("count", [1, 700])
def test_the_effects_of_trees(count):
    x, y = synthetic(0)
    forest = forest_from_booster(fit(x, y, 9))
    ensemble = Ensemble((BagModel(0.0, (Trees(forest),)),))
    assert_same_bits(lambda: ensemble.contributions(edge_rows(forest, x, count)))


@given(TEXTS)
def test_texts(texts):
    series = pl.Series(texts, dtype=pl.String)
    assert_same_bits(lambda: [*astuple(Terms.of(texts)), SCORER.scores(texts), hash_texts(series)])


def test_what_counts_as_short(tmp_path):
    frozen, frame = artifact().model, rows(1000)
    assert is_short(frozen, rarecast.scan_table(frame), has_reasons=True)
    assert not is_short(frozen, rarecast.scan_table(pl.concat([frame] * 300)), has_reasons=False)
    (tmp_path / "a.csv").write_text("a,b\n" + "1,2\n" * 50_000 + "1,2,3,4\n")
    assert not is_short(frozen, rarecast.scan_table(tmp_path / "a.csv"), has_reasons=False)


@pytest.mark.filterwarnings("ignore::rarecast.DataWarning")
def test_a_first_short_file_needs_no_numba_and_the_second_is_compiled(tmp_path):
    jobs = []
    for path in sorted(SAVED.glob("format_*/*.rarecast")):
        stored = json.loads(path.with_suffix(".json").read_text())
        history = stored.get("history") and str(path.with_name(stored["history"]))
        data = str(path.with_name(stored.get("rows", "rows.csv")))
        jobs.append((str(path), data, history))
    model().save(tmp_path / "m.rarecast")
    rows(3).write_csv(tmp_path / "a.csv")
    jobs.append((str(tmp_path / "m.rarecast"), str(tmp_path / "a.csv"), None))
    script = f"""
import sys
from rarecast._cli.main import main
from rarecast._core import jit
for index, (model, data, history) in enumerate({jobs}):
    jit._may_fall_back = True
    options = ["-o", f"{{index}}.parquet", "--reasons", "2"]
    options += ["--history", history] * bool(history)
    options += ["--allow", "history-short"] * model.endswith("{SHORT_HISTORY}")
    assert main(["predict", model, data, *options]) == 0
    assert "numba" not in sys.modules, model
assert main(["predict", model, data, "-o", "again.csv"]) == 0
assert "numba" in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    for index, (path, data, history) in enumerate(jobs):
        allow = ["history-short"] * path.endswith(SHORT_HISTORY)
        expected = rarecast.load(path).predict_table(data, history=history, reasons=2, allow=allow)
        assert pl.read_parquet(tmp_path / f"{index}.parquet").equals(expected), path
