"""The thread that does a worker's requests against its store, so that the event loop never waits.

The requests that arrive during one commit make up the next turn, and share its commit.
"""

import asyncio
import logging
from collections import deque
from contextlib import suppress
from threading import Condition, Thread
from time import monotonic
from typing import Any

from polars.exceptions import PanicException

from rarecast._online.ledger import Ledger, Work
from rarecast._store.database import StoreError

_MAX_TURN = 64  # requests
_IDLE_SECONDS = 1  # how often a worker with no requests looks at the store
_PATIENCE_SECONDS = 30  # a request that has waited so long gets a 503
_LOG = logging.getLogger("uvicorn.error")

_Waiting = tuple[Work, "asyncio.Future[Any]"]


class Turns:
    """Takes requests from the event loop. ``ledger`` may be replaced at any time."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self._loop = ledger, asyncio.get_running_loop()
        self._waiting, self._arrived = deque[_Waiting](), Condition()
        self._failure: StoreError | None = None
        self._began: float | None = None  # the turn under way
        Thread(target=self._run, daemon=True).start()

    async def do(self, work: Work) -> Any:
        """Return a request's result, once its rows are committed."""
        future = self._loop.create_future()
        timer = self._loop.call_later(_PATIENCE_SECONDS, _settle, [(future, self._too_slow())])
        with self._arrived:
            self._waiting.append((work, future))
            self._arrived.notify()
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
        return StoreError(f"The store {self.ledger.store.name} did not answer in time.")

    def _run(self) -> None:
        ledger = self.ledger
        while True:
            with self._arrived:
                self._arrived.wait_for(self._waiting.__len__, _IDLE_SECONDS)
                taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), _MAX_TURN))]
            if ledger is not self.ledger:
                ledger.store.close()
                ledger = self.ledger
            taken = [(work, future) for work, future in taken if not future.done()]
            results = self._turn(ledger, [work for work, _ in taken])
            self._waiting.extendleft(reversed(taken[len(results) :]))
            if settled := [
                (future, result) for (_, future), result in zip(taken, results, strict=False)
            ]:
                with suppress(RuntimeError):  # the worker has stopped
                    self._loop.call_soon_threadsafe(_settle, settled)

    def _turn(self, ledger: Ledger, works: list[Work]) -> list[Any]:
        self._began, failure = monotonic(), None
        try:
            if self._failure and not works:  # a store that is full or locked can still be read
                ledger.store.check_writing()
            return ledger.turn(works)
        except StoreError as error:
            failure = error
            return [StoreError(*error.args) for _ in works]
        except (Exception, PanicException) as error:
            return [error] * len(works)
        finally:
            if bool(failure) != bool(self._failure):
                _LOG.warning("%s", failure or f"The store {ledger.store.name} can be used again.")
            self._began, self._failure = None, failure


def _settle(results: list[tuple["asyncio.Future[Any]", Any]]) -> None:
    for future, result in results:
        if not future.done():
            (future.set_exception if isinstance(result, BaseException) else future.set_result)(
                result
            )
