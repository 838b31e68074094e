"""One worker's hold on a store: its models' memories of it, kept in step with what is committed."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from msgspec import structs
from polars.exceptions import PanicException

from rarecast._online.deployment import Deployment
from rarecast._online.layout import tables_of
from rarecast._online.memory import Memory
from rarecast._online.rows import RowMaker
from rarecast._online.scorer import OnlineScorer
from rarecast._store.database import ConflictError, StoreError
from rarecast._store.format import Row
from rarecast._store.store import Store

_MAX_BACKLOG = 200_000  # changes; with more, reading the whole store again is quicker
_MAX_CONFLICTS = 20


class Done(NamedTuple):
    """What a request comes to, once its rows are committed."""

    result: Any  # or the exception to raise
    rows: Sequence[Row] = ()
    replaced: Sequence[Row] = ()  # the earlier versions of those that have a number


Work = Callable[["Replica"], Done]
"""Works out a request from the replica as it stands, and changes nothing."""


class Replica:
    """Runs requests against a store, in turns. One thread at a time may use it."""

    def __init__(self, deployment: Deployment) -> None:
        assert deployment.store is not None
        self.deployment, self.store = deployment, Store(deployment.store)
        self.scorers: list[OnlineScorer] = []  # of the model in use, and of any challenger
        self.maker: RowMaker
        self._seen = 0  # the memories hold every change up to this one
        self._last: Row | None = None  # the row of that change
        self._has_failed = False  # whether the store may have been another since

    def catch_up(self) -> None:
        """Take in what other workers have written."""
        total = self.store.changes()
        if self.scorers and total == self._seen and not self._has_failed:
            return
        if not (self.scorers and 0 <= total - self._seen <= _MAX_BACKLOG and self._is_continued()):
            self._load(total)
        elif rows := self.store.changed_since(self._seen):
            for row in rows:
                self.put(row.number, row)
            for record in self.store.by_number(self._joined_to(rows)):
                self.put(record.number, record)
            self._seen, self._last = max(total, rows[-1].change), rows[-1]
        else:
            self._seen = total
        self._has_failed = False

    def _is_continued(self) -> bool:
        """Say whether the store has the last change that was seen, as a restored backup has not."""
        if (last := self._last) is None:
            return True
        rows = self.store.by_number([last.number])
        return any(row.change >= last.change and last.id in (row.id, None) for row in rows)

    def _joined_to(self, rows: Sequence[Row]) -> set[int]:
        """Return the records in memory that get other cells from these related rows."""
        return {n for scorer in self.scorers for row in rows for n in scorer.memory.joined_to(row)}

    def _load(self, total: int) -> None:
        self.scorers, deployment = [], self.deployment
        if (layout := self.store.layout()) is None:
            raise StoreError(f"The store {self.store.name} has been emptied. Restart the service.")
        last = self.store.changed_since(total - 1, limit=1)
        tables = [tables_of(artifact) for artifact in deployment.artifacts]
        self.maker = RowMaker(self.store, layout, tables[-1] | tables[0])
        models = [artifact.model for artifact in deployment.artifacts]
        memories = [Memory.load(model, self.store, layout) for model in models]
        self.scorers = [
            OnlineScorer(*pair, deployment.allow) for pair in zip(models, memories, strict=True)
        ]
        self._seen, self._last = total, next(iter(last), None)

    def put(self, number: int, row: Row) -> None:
        """Give every memory a row."""
        for scorer in self.scorers:
            scorer.memory.put(number, row, self.maker.layout)

    def forget(self, number: int, row: Row) -> None:
        """Take a row from every memory."""
        for scorer in self.scorers:
            scorer.memory.forget(number, row)

    def turn(self, works: Sequence[Work]) -> list[Any]:
        """Do one or more of the first requests, commit their rows at once, and return the results.

        Each request sees the rows of those before it.
        """
        for _ in range(_MAX_CONFLICTS):
            try:
                self.catch_up()
                return self._attempt(works)
            except ConflictError:
                continue
            except StoreError:
                self._has_failed = True
                raise
        raise StoreError(
            f"The store {self.store.name} cannot be used: others keep changing these rows."
        )

    def _attempt(self, works: Sequence[Work]) -> list[Any]:
        results, rows, replaced = [], list[Row](), list[Row]()
        touched: set[object] = set()
        try:
            for work in works:
                done = self._outcome_of(work)
                keys = {k for row in done.rows for k in ((row.source, row.id), row.number) if k}
                if not touched.isdisjoint(keys):  # it must wait until the other is committed
                    break
                touched |= keys
                results.append(done.result)
                replaced += done.replaced
                for row in done.rows:
                    rows.append(row)
                    self.put(row.number or self._seen + len(rows), row)
            total = self.store.commit(rows) if rows else self._seen
        except BaseException:
            self._undo(rows, replaced)
            raise
        # If another worker wrote meanwhile, the new rows have other numbers than were expected.
        if total != self._seen + len(rows) or self._joined_to(rows):
            self._undo(rows, replaced)  # and leave them to `catch_up`
        elif rows:
            last = structs.replace(rows[-1], number=rows[-1].number or total, change=total)
            self._seen, self._last = total, last
        return results

    def _outcome_of(self, work: Work) -> Done:
        try:
            return work(self)
        except (StoreError, ConflictError):
            raise
        except (Exception, PanicException) as error:
            return Done(error)

    def _undo(self, rows: Sequence[Row], replaced: Sequence[Row]) -> None:
        for number, row in reversed(list(enumerate(rows, self._seen + 1))):
            if not row.number:
                self.forget(number, row)
        for row in replaced:
            self.put(row.number, row)
