"""A split by groups and time together: unseen rows are both later and from other groups.

Rows go by their own time and groups by chance, so that no outcome decides where a row lands. Dating
a group by its last row would train on the loans that ended early, which are the defaults.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rarecast._core.arrays import Bools, Ints
from rarecast._tables.table import Batch
from rarecast._training.outcomes import Outcomes
from rarecast._training.passes import Source
from rarecast._training.split import TEST, UNUSED, Split, period_starts, plan_split

_EARLY = 100  # added to the slot of a row that is too early to validate; even, for the pilot's sake


@dataclass(frozen=True, kw_only=True)
class PanelSplit(Split):
    """Folds of groups. Each validates its later rows on the other folds' earlier ones."""

    newcomers: Ints  # the groups that have no row before the test period

    @property
    def folds(self) -> int:
        """The number of folds."""
        return len(self.shares) - 1

    @property
    def validated(self) -> range:
        """Every fold."""
        return range(self.folds)

    def teaches(self, slots: Ints, fold: int | None) -> Bools:
        """Mark the rows that a fold's model learns from; with None, all the training rows."""
        if fold is None or not self.forward:
            return super().teaches(slots, fold)
        return np.asarray((slots >= _EARLY) & (slots != _EARLY + fold))

    def scored_by(self, slots: Ints) -> Ints:
        """Return the fold of each row's group."""
        return slots % _EARLY

    def slots(self, rows: Outcomes) -> Ints:
        """Place rows. Those on the wrong side of the test's start for their group go unused."""
        assert rows.time is not None
        side, late = self.sides(rows.unit), rows.time >= self.test_from
        side[np.isin(rows.unit, self.newcomers)] = TEST
        early = (side != TEST) & (rows.time < self.time_cuts.max(initial=-np.inf))
        return np.where(late == (side == TEST), side + _EARLY * early, UNUSED)


def plan_panel(source: Source, rows: Outcomes, by_time: Split, test_size: float) -> PanelSplit:
    """Test on the groups that are new in the test period; if those are few, on old ones too."""
    assert rows.time is not None
    late, newcomers = rows.time >= by_time.test_from, np.empty(0, np.int64)
    if late.any():
        sort = partial(_groups_of_batch, by_time.test_from)
        before, after = source.scan("Dating the groups", (), sort, _merge)
        newcomers = np.setdiff1d(after, before)
    suffice = 2 * np.isin(rows.unit[late], newcomers).sum() >= late.sum()
    cuts = period_starts(rows.time[rows.event & ~late], 2)
    validating = rows.take(~late & (rows.time >= cuts.max(initial=-np.inf)))
    folds, share = len(by_time.shares) - 1, 0.0 if suffice else test_size
    by_group = plan_split(replace(validating, time=None), 1.0, folds, share, by_time.seed)
    timed = replace(by_group, time_cuts=cuts, test_from=by_time.test_from)
    return PanelSplit(**vars(timed), newcomers=newcomers)


def _groups_of_batch(cut: float, rows: Outcomes, batch: Batch) -> tuple[Ints, Ints]:
    assert rows.time is not None
    return np.unique(rows.unit[rows.time < cut]), np.unique(rows.unit[rows.time >= cut])


def _merge(parts: Sequence[tuple[Ints, Ints]]) -> tuple[Ints, Ints]:
    before, after = (np.unique(np.concatenate(side)) for side in zip(*parts, strict=True))
    return before, after
