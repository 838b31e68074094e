from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rarecast import DataError
from rarecast._core.hashing import draw
from rarecast._core.runner import Threads
from rarecast._dataset.split import TEST, plan_group_time_split, plan_split
from rarecast._rows.targets import Targets
from rarecast._scan import Batches


def rows(events, others, seed=0, **roles):
    event = np.random.default_rng(seed).permutation(np.arange(events + others) < events)
    return Targets(np.arange(events + others), event, **roles)


def test_draws_are_uniform_and_independent_between_purposes_seeds_and_neighbours():
    keys = np.arange(50_000)
    first = draw(0, "a", keys)
    assert stats.kstest(first, "uniform").pvalue > 0.001
    for other in (draw(0, "b", keys), draw(1, "a", keys), draw(0, "a", keys + 1)):
        assert abs(np.corrcoef(first, other)[0, 1]) < 0.02


@given(st.integers(7, 200), st.sampled_from([0, 0.2, 0.3]), st.integers(0, 99))
def test_every_fold_gets_its_share_of_the_events(events, test_size, seed):
    table = rows(events, 500, seed)
    fold_ids = plan_split(table, 1, 5, test_size, seed).fold_ids(table)[table.event]
    assert np.ptp(np.bincount(fold_ids[fold_ids != TEST], minlength=5)) <= 1
    assert abs((fold_ids == TEST).sum() - test_size * events) <= 2


def test_a_row_keeps_its_slot_in_any_batch():
    table = rows(40, 960)
    split = plan_split(table, 1, 5, 0.2, 3)
    pieces = [split.fold_ids(table.take(part)) for part in np.array_split(np.arange(1000), 7)]
    assert np.array_equal(np.concatenate(pieces), split.fold_ids(table))


@given(st.integers(0, 99))
def test_a_group_stays_on_one_side(seed):
    group = np.random.default_rng(seed).integers(0, 60, 1000)
    table = rows(80, 920, seed, group=group)
    fold_ids = plan_split(table, 1, 5, 0.2, seed).fold_ids(table)
    assert len(set(zip(group, fold_ids, strict=True))) == len(set(group))
    assert set(fold_ids[table.event]) == {TEST, 0, 1, 2, 3, 4}


@given(st.integers(0, 99), st.sampled_from([12, 10_000]))
def test_nothing_later_teaches_or_validates(seed, distinct):
    time = np.random.default_rng(seed).integers(0, distinct, 1000).astype(float)
    table = rows(120, 880, seed, time=time)
    split = plan_split(table, 1, 5, 0.2, seed)
    fold_ids = split.fold_ids(table)
    assert time[fold_ids != TEST].max() < time[fold_ids == TEST].min()
    assert (fold_ids == TEST).mean() == pytest.approx(0.2, abs=0.06)
    assert len(split.validated) >= 4
    for fold in split.validated:
        assert time[split.train_mask(table, fold_ids, fold)].max() < time[fold_ids == fold].min()


def test_one_time_for_all_leaves_nothing_to_test_on():
    with pytest.raises(DataError, match="no later rows"):
        plan_split(rows(20, 80, time=np.zeros(100)), 1, 5, 0.2, 0)


@given(st.integers(0, 99), st.sampled_from([30, 1000]))
def test_by_groups_and_time_unseen_rows_are_later_and_from_other_groups(seed, lifetime):
    rng = np.random.default_rng(seed)
    group = rng.integers(0, 200, 2000)
    time = rng.integers(0, 1000 - lifetime + 1, 200)[group] + rng.uniform(0, lifetime, 2000)
    table = rows(200, 1800, seed, group=group, time=time)
    batch = SimpleNamespace(targets=table, rows=len(table))
    source = SimpleNamespace(rows=Batches("", [0], lambda *_: [batch], Threads()))
    split = plan_group_time_split(source, table, plan_split(table, 1, 5, 0.2, seed), 0.2)
    fold_ids = split.fold_ids(table)
    for fold, unseen in [(None, fold_ids == TEST), *((k, fold_ids == k) for k in split.validated)]:
        seen = split.train_mask(table, fold_ids, fold)
        assert time[seen].max() < time[unseen].min()
        assert not set(group[seen]) & set(group[unseen])
    assert split.train_mask(table, fold_ids, None).mean() > (0.75 if lifetime == 30 else 0.55)
