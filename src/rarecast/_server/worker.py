"""What one worker answers with, and how it changes to a new model without losing a request."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic

from starlette.exceptions import HTTPException

from rarecast._core.errors import DataError, ModelFileError, UsageError
from rarecast._online.deployment import Deployment
from rarecast._online.memory import Memory
from rarecast._online.replica import Replica
from rarecast._online.scorer import OnlineScorer
from rarecast._server.generations import Generations
from rarecast._server.turns import Turns
from rarecast._store.database import StoreError
from rarecast._workflows.serve import Settings, reload, warm_up

_POLL_SECONDS = 0.1
_RETRY_SECONDS = 2
_RELOAD_SECONDS = 300  # how long a reload waits for the other workers
_LOG = logging.getLogger("uvicorn.error")


@dataclass(frozen=True)
class Running:
    """A deployment that is ready to answer."""

    deployment: Deployment
    scorer: OnlineScorer  # with a store, it only describes the model: the replica's scorers score
    replica: Replica | None

    @classmethod
    def of(cls, deployment: Deployment, *, needs_store: bool = True) -> "Running":
        """Read the store, and score trial records. Unless it is needed, the store may be down."""
        model = deployment.model
        scorer = OnlineScorer(model, Memory(model, deployment.lookups), deployment.allow)
        replica = None if deployment.store is None else Replica(deployment)
        with suppress(*() if needs_store else [StoreError]):
            if replica:
                replica.catch_up()
            for trial in replica.scorers if replica else [scorer]:
                warm_up(trial)
        return cls(deployment, scorer, replica)


class Worker:
    """Holds the `Running` deployment. It is used only on the event loop."""

    def __init__(self, settings: Settings, generations: Generations) -> None:
        self._settings, self._generations = settings, generations
        self._generation = generations.latest()
        self.running = Running.of(generations.read(self._generation), needs_store=False)
        self._changing = asyncio.Lock()
        self._turns: Turns | None = None

    @property
    def turns(self) -> Turns:
        """What does the requests that use the store."""
        if self.running.replica is None:
            raise HTTPException(404, "This route needs a store. Start the service with --store.")
        if self._turns is None:
            self._turns = Turns(self.running.replica)
        return self._turns

    async def follow(self) -> None:
        """Take up each generation that another worker publishes, until cancelled."""
        generations = self._generations
        generations.mark(self._generation)
        if self.running.replica:
            _ = self.turns  # its thread keeps up with the store from now on
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if generations.latest(self._generation) > self._generation:
                try:
                    await self._take_up_latest()
                except Exception as error:
                    _LOG.error("The new model cannot be used yet (%s).", type(error).__name__)
                    await asyncio.sleep(_RETRY_SECONDS)

    async def _take_up_latest(self) -> None:
        generations = self._generations
        async with self._changing:
            if (latest := generations.latest(self._generation)) > self._generation:
                running = await asyncio.to_thread(lambda: Running.of(generations.read(latest)))
                self._switch(running, latest)

    async def reload(self) -> Deployment:
        """Read the models again, and return once every worker answers with them."""
        settings, generations = self._settings, self._generations
        async with self._changing:
            try:
                running = await asyncio.to_thread(lambda: Running.of(reload(settings)))
                generation = self._publish(running.deployment)
            except StoreError:
                raise
            except (DataError, ModelFileError, UsageError, OSError) as error:
                raise HTTPException(422, f"{error} The model in use stays in place.") from None
            self._switch(running, generation)
        deadline = monotonic() + _RELOAD_SECONDS
        while not generations.is_everywhere(generation):
            if monotonic() > deadline:
                raise HTTPException(503, "Some workers cannot use the new model yet. See the log.")
            await asyncio.sleep(_POLL_SECONDS / 4)
        return running.deployment

    def _publish(self, deployment: Deployment) -> int:
        generations = self._generations
        while True:
            with suppress(FileExistsError):
                generations.publish(deployment, new := generations.latest(self._generation) + 1)
                return new

    def _switch(self, running: Running, generation: int) -> None:
        self.running, self._generation = running, generation
        if running.replica:
            self.turns.replica = running.replica
        self._generations.mark(generation)
