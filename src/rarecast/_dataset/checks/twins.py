"""Twins, the rows that agree in some columns, and the search for columns that mark a customer.

Twins belong together if they share their label, and if neither chance nor a smooth effect of those
columns explains that.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

import numpy as np

from rarecast._core.arrays import Floats, Ints
from rarecast._core.column import Column
from rarecast._dataset.profile import DataProfile, is_person_id
from rarecast._rows.row_key import RowKey, cell_keys, joint_keys

_MIN_KEYS, MIN_EVENT_KEYS = 50, 5  # fewer are the levels of a category
# A key is common if it has this share of the rows, and this many times an event's usual twins.
_COMMON_SHARE, _COMMON_FACTOR = 0.01, 10
# Shares of the events that repeat an earlier event.
SOME_REPEATS, MANY_REPEATS, _OVERSAMPLED = 0.02, 0.1, 0.2
_MIN_ODDS = 4  # the odds that a row is an event, given that all its twins are events
MIN_AGREEMENT = 0.75  # the share of an event's twins that are events, for a recurring customer
# The agreement needed for a customer whose label changes, and the number of rows beyond which a key
# more likely names a shop.
_SOME_AGREEMENT, _MAX_CUSTOMER_ROWS = 0.2, 50
_BUSY_ROWS = 10
_MIN_DISTINCT = 0.3  # the share of the rows that independent columns must be able to tell apart
_MARKED_APART = 0.6  # the share of the customers that one exact trait must tell apart
COARSER = 0.9  # one key replaces another if it leaves under this share of the event groups
_PROBES, MAX_COMPARED = 64, 20_000  # events whose closest event is sought, and among how many
_MIN_STANDARD_ERRORS = 3  # by which pairs of one person's events must exceed chance

_BIRTH = re.compile(r"(?i)birth|(^|[\W_])dob$")


class Twins:
    """The sampled rows, counted by their values in some columns."""

    def __init__(
        self, search: "TwinSearch", columns: Sequence[Column], group: Ints | None = None
    ) -> None:
        self._search, self.columns = search, tuple(columns)
        event, self._cells = search.event, [search.cells[column] for column in columns]
        keys = joint_keys(self._cells)
        if group is not None:  # twins within a group are kept together already, so they count once
            within = joint_keys([keys, group, event.astype(np.int64)])
            first = np.unique(within, return_index=True)[1]
            event, keys, self._cells = event[first], keys[first], [c[first] for c in self._cells]
        keys, examples, index = np.unique(keys, return_index=True, return_inverse=True)
        events, non_events = np.bincount(index, event), np.bincount(index, ~event)
        usual = np.median(events[events > 0]) * _COMMON_FACTOR * search.keep_rate
        is_common = non_events > max(_COMMON_SHARE * non_events.sum(), usual)
        untimed = tuple(column for column in columns if column != search.time)
        # A value that names no one has both labels, or very many rows. A busy customer has neither.
        names_no_one = is_common & ((events > 0) | (non_events > MANY_REPEATS * non_events.sum()))
        self.key = RowKey(untimed, search.time in columns, keys[names_no_one])
        self.distinct, self._all_events = len(keys), events.sum()
        self._common_share = non_events[names_no_one].sum() / non_events.sum()
        # By key: every event, the sampled non-events, and the table's rows that those stand for.
        self._events, self._non_events = events[~is_common], non_events[~is_common]
        self._rows = self._events + self._non_events / search.keep_rate
        self._are_few_and_busy = _busy_keys_have_one_label(
            events.astype(np.float64), non_events / search.keep_rate
        )
        self.examples = examples[~is_common]  # a row that has each key
        self._is_pure = (self._events > 1) & (self._non_events == 0)

    @cached_property
    def _repeats(self) -> float:
        """The number of events that repeat another, under keys whose rows are mostly events."""
        return float((self._events[2 * self._events > self._rows] - 1).sum())

    @property
    def repeat_share(self) -> float:
        """The share of the events that repeat another."""
        return float(self._repeats / self._all_events)

    @property
    def event_groups(self) -> float:
        """The number of events, counting each set of twins once."""
        return int(self._search.event.sum()) * (1 - self.repeat_share)

    @cached_property
    def are_copies(self) -> bool:
        """Whether whole rows repeat with their labels, in some part of the table at least."""
        return (
            self._is_pure.sum() >= MIN_EVENT_KEYS
            and self.repeat_share >= SOME_REPEATS
            and self._is_beyond_chance
            and (len(self.columns) > 1 or not self._is_smooth)
        )

    @property
    def are_recurring(self) -> bool:
        """Whether the keys are those of customers who have nearly one label each."""
        if self.repeat_share < MANY_REPEATS or self._common_share > 0.5:
            return False
        events, rows = self._events[self._rows > 1], self._rows[self._rows > 1]
        agreement = np.average((events - 1) / (rows - 1), weights=events)
        is_often = (2 * events > rows).sum() >= MIN_EVENT_KEYS or self._are_few_and_busy
        if agreement < MIN_AGREEMENT or not is_often:
            return False
        return self._is_beyond_chance and not self._is_smooth

    @property
    def are_snapshots(self) -> bool:
        """Whether the keys have few rows each, and their events come together far beyond chance."""
        events, rows = self._events, self._rows
        if (events > 1).sum() < 2 * MIN_EVENT_KEYS or self._common_share > 0.5:
            return False
        twins = np.average(rows - 1, weights=events)
        agreement = np.average(events - 1, weights=events) / twins
        return bool(
            twins <= _MAX_CUSTOMER_ROWS
            and agreement >= max(_SOME_AGREEMENT, _MIN_ODDS * self._nearby_rate)
            and self.distinct >= _MIN_KEYS
        )

    @property
    def are_alike(self) -> bool:
        """Whether the keys have few rows each, and their events come together beyond chance."""
        events, rows = self._events, self._rows
        if (events > 1).sum() < MIN_EVENT_KEYS or len(events) < _MIN_KEYS:
            return False
        excess_pairs = events * (events - 1 - self._nearby_rate * (rows - 1))
        return bool(
            np.average(rows - 1, weights=events) <= _MAX_CUSTOMER_ROWS
            and excess_pairs.sum() > _MIN_STANDARD_ERRORS * np.linalg.norm(excess_pairs)
        )

    @property
    def are_only_of_events(self) -> bool:
        """Whether many events are copied and the non-events are not, and no weights undo that."""
        event, weight = self._search.event, self._search.weight
        if weight is not None and weight[event].mean() < (1 - _OVERSAMPLED) * weight[~event].mean():
            return False
        with_twin = self._non_events[self._non_events > 1].sum() / max(self._non_events.sum(), 1)
        by_chance = (self._non_events[self._events > 0] > 0).mean()
        copied = (with_twin - by_chance) / self._search.keep_rate
        return bool(self.repeat_share >= _OVERSAMPLED and copied < self.repeat_share / 4)

    @property
    def _is_beyond_chance(self) -> bool:
        """Whether twins share labels, and are more than independent columns would give."""
        if self.distinct < _MIN_KEYS or not self._share_labels:
            return False
        if len(self.columns) == 1:
            return True
        shuffled = joint_keys(map(np.random.default_rng(0).permutation, self._cells))
        enough = max(_MIN_DISTINCT * len(shuffled), self.distinct + self._repeats / 2)
        return len(np.unique(shuffled)) >= enough

    @property
    def _order(self) -> Ints:
        """The keys, in the order of their values."""
        return np.lexsort([cells[self.examples] for cells in reversed(self._cells)])

    @property
    def _nearby_rate(self) -> float:
        """The event rate of the keys just above the events' keys: what the values alone explain."""
        order = self._order
        weights, following = self._events[order[:-1]], order[1:]
        return float(weights @ self._events[following] / (weights @ self._rows[following]))

    @property
    def _is_smooth(self) -> bool:
        """Whether the keys just above the events' keys are mostly events too: a smooth effect."""
        order = self._order
        following = order[1:][(2 * self._events > self._rows)[order[:-1]]]
        return bool(2 * self._events[following].sum() >= self._rows[following].sum())

    @property
    def _share_labels(self) -> bool:
        """Whether a row whose twins are all events is nearly always an event too."""
        exceptions = ((self._events > 0) & (self._non_events == 1)).sum() / self._search.keep_rate
        odds = _MIN_ODDS * max(1, _MIN_ODDS * self._search.odds)
        return bool(self._events[self._is_pure].sum() >= odds * exceptions)


class TwinSearch:
    """The sample's cells as keys, and the search among its columns."""

    def __init__(
        self,
        profile: DataProfile,
        features: Sequence[Column],
        ignored: Sequence[Column],
        time: Column | None,
    ) -> None:
        self._group, self._features, self._ignored = profile.targets.group, features, ignored
        self.event, self.weight = profile.targets.event, profile.targets.weight
        self.keep_rate, self.time = profile.keep_rate, time
        self.odds = self.event.sum() * self.keep_rate / (~self.event).sum()
        frame = profile.all_cells
        self.cells = {column: cell_keys(frame, column) for column in (*features, *ignored)}
        if time:
            assert profile.targets.time is not None
            self.cells[time] = profile.targets.time.view(np.int64)

    def twins(self, columns: Sequence[Column]) -> Twins:
        """Count the twins that a split could separate."""
        return Twins(self, columns, self._group)

    def people(
        self, columns: Sequence[Column], stated: Collection[str], copies: Twins | None
    ) -> Twins | None:
        """Return the twins by a person's id, or else date of birth, if their labels are alike."""
        ids = [column for column in columns if is_person_id(column) and column.name not in stated]
        births = [c for c in columns if c.kind == "date" and _BIRTH.search(c.name)]
        rows = joint_keys(self.cells[column] for column in copies.columns) if copies else None
        rows = rows if self._group is None else self._group
        for named in (ids, births):
            candidates = (Twins(self, [column], rows) for column in named)
            if alike := [twins for twins in candidates if twins.are_alike]:
                return min(alike, key=lambda twins: twins.distinct)  # a customer, not their loan
        return None

    def recurring(self) -> Iterator[Twins]:
        """Yield the keys of recurring customers: categories, other columns, then sets of them."""
        repeating = [column for column in self._features if self._repeats_among_events(column)]
        ids = filter(self._repeats_among_events, self._ignored)
        for column in sorted([*repeating, *ids], key=lambda column: column.kind != "category"):
            if self._is_selective(column) and (twins := self.twins([column])).are_recurring:
                yield twins
        traits = self._fixed_traits(repeating) if len(repeating) > 1 else []
        if len(traits) < 2:
            return
        if not (twins := self.twins(traits)).are_recurring:
            if twins.are_snapshots and self._may_be_snapshots(twins):
                yield twins
            return
        for column in traits:  # a column that varies within a customer may have agreed by chance
            if rest := [other for other in twins.columns if other != column]:
                fewer = self.twins(rest)
                if fewer.event_groups < COARSER * twins.event_groups and fewer.are_recurring:
                    twins = fewer
        yield twins

    def _may_be_snapshots(self, twins: Twins) -> bool:
        """Say whether the split is random, and one exact number or date marks a customer.

        Numbers that mark a customer only in combination are more likely the codes of teams and
        roles.
        """
        if self.time is not None:
            return False
        return any(
            self._is_selective(column)
            and len(np.unique(self.cells[column])) >= _MARKED_APART * twins.distinct
            for column in twins.columns
            if column.kind in ("number", "date")
        )

    def _repeats_among_events(self, column: Column) -> bool:
        cells = self.cells[column][self.event]
        return 1 < len(np.unique(cells)) <= (1 - MANY_REPEATS) * len(cells)

    def _is_selective(self, column: Column) -> bool:
        """Say whether most non-events have values that no event has. This spares a full count."""
        cells = self.cells[column]
        some = cells[~self.event][:: 1 + len(cells) // 1000]
        return bool(np.isin(some, cells[self.event]).mean() < 0.75)

    def _fixed_traits(self, columns: Sequence[Column]) -> list[Column]:
        """Return the columns in which the most alike pairs of events agree."""
        events = np.flatnonzero(self.event)[:MAX_COMPARED]
        probes = np.arange(len(events))[:: 1 + len(events) // _PROBES]
        likeness = np.zeros((len(probes), len(events)), np.float32)
        for column in columns:
            cells = self.cells[column][events]
            agree = cells[probes, None] == cells
            likeness -= agree * np.log(agree.mean(axis=1, keepdims=True, dtype=np.float32))
        likeness[np.arange(len(probes)), probes] = -1
        closest = np.argsort(-likeness.max(axis=1), kind="stable")[: 1 + len(probes) // 4]
        first, second = events[probes[closest]], events[likeness[closest].argmax(axis=1)]
        return [
            column
            for column in columns
            if (self.cells[column][first] == self.cells[column][second]).mean() >= 0.9
        ]


def _busy_keys_have_one_label(events: Floats, non_events: Floats) -> bool:
    """Say whether the keys of many rows lack the events that the keys of few rows lead to expect.

    One price may truly mean an event, but the other common prices then have their share too.
    """
    rows = events + non_events
    is_busy = rows >= _BUSY_ROWS * max(rows.min(), 1)
    is_quiet = is_busy & (events < non_events)
    if is_busy.mean() > MANY_REPEATS:
        return False
    expected = rows[is_quiet].sum() * events[~is_busy].sum() / rows[~is_busy].sum()
    return bool(expected > _BUSY_ROWS * max(events[is_quiet].sum(), 2))
