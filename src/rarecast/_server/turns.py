"""Doing a worker's requests against its store, in turns.

The requests that arrive during one commit make up the next turn, and share its commit. A turn runs
on a thread, so that the event loop goes on. Short requests to a local file that is in good order
are the exception: handing them over would take a fifth as long as doing them.
"""

import asyncio
import logging
from collections import deque
from contextlib import suppress
from threading import Event, Lock, Thread
from time import monotonic
from typing import Any

from polars.exceptions import PanicException

from rarecast._online.replica import Replica, Work
from rarecast._store.database import StoreError

_MAX_TURN = 64  # requests
_IDLE_SECONDS = 1  # how often a worker with no requests looks at the store
_PATIENCE_SECONDS = 30  # a request that has waited so long gets a 503
_LOG = logging.getLogger("uvicorn.error")

_Waiting = tuple[Work, "asyncio.Future[Any]"]


class Turns:
    """Takes requests from the event loop. ``replica`` may be replaced at any time."""

    def __init__(self, replica: Replica) -> None:
        self.replica, self._loop = replica, asyncio.get_running_loop()
        self._waiting, self._arrived, self._busy = deque[_Waiting](), Event(), Lock()
        self._last_used, self._is_scheduled = replica, False
        self._failure: StoreError | None = None
        self._began: float | None = None  # the turn under way
        Thread(target=self._run, daemon=True).start()

    async def do(self, work: Work, *, is_short: bool = False) -> Any:
        """Return a request's result, once its rows are committed."""
        future = self._loop.create_future()
        is_quick = is_short and self.replica.store.is_local and not self._failure
        is_next = self._is_scheduled or not (self._waiting or self._busy.locked())
        self._waiting.append((work, future))
        if not (is_quick and is_next):
            self._is_scheduled = False
            self._arrived.set()
        elif not self._is_scheduled:
            self._is_scheduled = True
            self._loop.call_soon(self._run_here)
        timer = self._loop.call_later(_PATIENCE_SECONDS, self._give_up, future)
        try:
            return await future
        finally:
            timer.cancel()

    def check(self) -> None:
        """Raise StoreError if the store failed when it was last used, or does not answer."""
        began, failure = self._began, self._failure
        if began is not None and monotonic() - began > _PATIENCE_SECONDS:
            raise self._too_slow()
        if failure:
            raise StoreError(*failure.args)

    def _too_slow(self) -> StoreError:
        return StoreError(f"The store {self.replica.store.name} did not answer in time.")

    def _give_up(self, future: "asyncio.Future[Any]") -> None:
        _settle([(future, self._too_slow())])

    def _run_here(self) -> None:
        is_scheduled, self._is_scheduled = self._is_scheduled, False
        if is_scheduled and self._busy.acquire(blocking=False):
            try:
                _settle(self._next_turn())
            finally:
                self._busy.release()
        if self._waiting:
            self._arrived.set()

    def _run(self) -> None:
        while True:
            if not self._waiting or self._is_scheduled:
                self._arrived.wait(_IDLE_SECONDS)
            self._arrived.clear()
            with self._busy:
                settled = self._next_turn()
            with suppress(RuntimeError):  # the worker has stopped
                self._loop.call_soon_threadsafe(_settle, settled)

    def _next_turn(self) -> list[tuple["asyncio.Future[Any]", Any]]:
        if (replica := self.replica) is not self._last_used:
            self._last_used.store.close()
            self._last_used = replica
        taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), _MAX_TURN))]
        taken = [(work, future) for work, future in taken if not future.done()]
        results = self._turn(replica, [work for work, _ in taken])
        self._waiting.extendleft(reversed(taken[len(results) :]))
        return [(future, result) for (_, future), result in zip(taken, results, strict=False)]

    def _turn(self, replica: Replica, works: list[Work]) -> list[Any]:
        self._began, failure = monotonic(), None
        try:
            if self._failure and not works:  # a store that is full or locked can still be read
                replica.store.check_writing()
            return replica.turn(works)
        except StoreError as error:
            failure = error
            return [StoreError(*error.args) for _ in works]
        except (Exception, PanicException) as error:
            return [error] * len(works)
        finally:
            if bool(failure) != bool(self._failure):
                _LOG.warning("%s", failure or f"The store {replica.store.name} can be used again.")
            self._began, self._failure = None, failure


def _settle(results: list[tuple["asyncio.Future[Any]", Any]]) -> None:
    for future, result in results:
        if future.done():
            continue
        if isinstance(result, BaseException):
            future.set_exception(result)
        else:
            future.set_result(result)
