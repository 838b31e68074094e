"""Each row's rank in its queue, for a table of any length.

A short table is ranked in memory. A long table goes through temporary files, in pieces that fit:
split by entity to find each entity's riskiest row, and then by place in the queues to rank those
rows.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rarecast._core.arrays import Ints
from rarecast._core.hashing import draw
from rarecast._policies.order import (
    CANDIDATE,
    Candidates,
    entity_or_row,
    ranked,
    riskiest_by_entity,
)

MAX_ROWS_IN_MEMORY = 1_000_000
_SAMPLES_A_PIECE = 200


def queue_ranks(batches: Iterable[Candidates]) -> Ints:
    """Return the rank of every row, or 0 where it is not its entity's riskiest.

    The batches come in the table's order, which sets their rows' positions.
    """
    pieces = _in_pieces(batches)
    first = next(pieces)
    if len(first) < MAX_ROWS_IN_MEMORY:
        ranks = np.zeros(len(first), np.int64)
        rows, rank = ranked(riskiest_by_entity(first))
        ranks[rows["position"]] = rank
        return ranks
    with TemporaryDirectory(prefix="rarecast-") as folder:
        return _ranks_on_disk(chain([first], pieces), Path(folder))


def _in_pieces(batches: Iterable[Candidates]) -> Iterator[Candidates]:
    """Set the positions, and join the batches until they fill the memory allowed."""
    held, start, end = [np.empty(0, CANDIDATE)], 0, 0
    for batch in batches:
        batch = batch.copy()  # a batch that came from a cluster may be read-only
        batch["position"] = np.arange(end, end + len(batch))
        held.append(batch)
        end += len(batch)
        if end - start >= MAX_ROWS_IN_MEMORY:
            yield np.concatenate(held)
            held, start = held[:1], end
    yield np.concatenate(held)


def _ranks_on_disk(pieces: Iterable[Candidates], folder: Path) -> Ints:
    total, files = 0, []
    for index, piece in enumerate(pieces):
        total += len(piece)
        files.append(folder / f"read-{index}")
        riskiest_by_entity(piece).tofile(files[-1])  # so that no entity can overfill a file
    count, samples = len(files), []
    files = _regrouped(files, folder / "entity", count, partial(_by_entity, count))
    for file in files:
        rows, _ = ranked(riskiest_by_entity(np.fromfile(file, CANDIDATE)))
        rows.tofile(file)
        samples.append(_order_keys(rows[:: max(1, MAX_ROWS_IN_MEMORY // _SAMPLES_A_PIECE)]))
    sample = np.sort(np.concatenate(samples))
    cuts = sample[len(sample) * np.arange(1, count) // count]
    files = _regrouped(
        files, folder / "order", count, lambda rows: cuts.searchsorted(_order_keys(rows))
    )
    with TemporaryFile() as backing:  # the mapping outlives the handle
        ranks = np.memmap(backing, np.int64, "w+", shape=total)
    last_period, last_rank = None, 0
    for rows in filter(len, _taken(files)):
        rows, rank = ranked(rows)
        rank[rows["period"] == last_period] += last_rank  # a period may run on from the last file
        ranks[rows["position"]] = rank
        last_period, last_rank = rows["period"][-1], rank[-1]
    return np.asarray(ranks)


def _regrouped(
    files: list[Path], stem: Path, count: int, file_of: Callable[[Candidates], Ints]
) -> list[Path]:
    """Move the rows into other files."""
    targets = [stem.with_name(f"{stem.name}-{index}") for index in range(count)]
    for rows in _taken(files):
        chosen = file_of(rows)
        order = np.argsort(chosen, kind="stable")
        groups = np.split(rows[order], chosen[order].searchsorted(np.arange(1, count)))
        for target, group in zip(targets, groups, strict=True):
            with target.open("ab") as file:
                group.tofile(file)
    return targets


def _taken(files: list[Path]) -> Iterator[Candidates]:
    for file in files:
        rows = np.fromfile(file, CANDIDATE)
        file.unlink()
        yield rows


def _by_entity(count: int, rows: Candidates) -> Ints:
    return (draw(0, "queue", entity_or_row(rows) ^ rows["period"]) * count).astype(np.int64)


def _order_keys(rows: Candidates) -> NDArray[Any]:
    """Return byte strings that sort as `ranked` does."""
    period = rows["period"].view(np.uint64) ^ np.uint64(1 << 63)
    # The bits of a negative float rise as it falls; those of a positive one are turned round.
    bits = (rows["priority"] + 0.0).view(np.uint64)
    falling = np.where(rows["priority"] < 0, bits, bits ^ np.uint64((1 << 63) - 1))
    keys = np.column_stack([period, falling, rows["position"].view(np.uint64)])
    return keys.astype(">u8").view("S24")[:, 0]
