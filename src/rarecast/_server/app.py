"""The ASGI application of one worker: its routes, and the guard around each."""

import asyncio
import logging
import sys
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from time import perf_counter
from typing import TypeVar

import msgspec
from polars.exceptions import PanicException
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from rarecast._core.errors import DataError
from rarecast._online import feedback
from rarecast._online.predictions import Answered, Asked, IdTakenError, predict
from rarecast._server.access import TOKEN_VARIABLE, BearerToken
from rarecast._server.messages import (
    MAX_BODY_BYTES,
    PredictResponse,
    Reloaded,
    body_too_large,
    decode_events,
    decode_labels,
    decode_request,
)
from rarecast._server.metrics import ServiceMetrics, exposition
from rarecast._server.openapi import describe_service
from rarecast._server.worker import Running, Worker
from rarecast._store.database import StoreError

T = TypeVar("T")
Endpoint = Callable[[Request], Awaitable[Response]]

_SHORT_BODY_BYTES, _INLINE_BYTES = 64 * 2**10, 4 * 2**10
# A short request gives up the GIL in every kernel. Beside a long request, it would wait Python's
# usual 5 ms each time to get the GIL back.
_SWITCH_SECONDS = 1e-4
_ROUTES = (
    "Use POST /predict, /labels, /events or /reload, or GET /queue, /health, /metrics or "
    "/openapi.json."
)
_LOG = logging.getLogger("uvicorn.error")


def create_app(worker: Worker, token: BearerToken | None) -> Starlette:
    """Return the application."""
    service = _Service(worker, token)
    routes = [
        Route("/predict", service.guarded(service.predict), methods=["POST"]),
        Route("/labels", service.guarded(service.labels), methods=["POST"]),
        Route("/events", service.guarded(service.events), methods=["POST"]),
        Route("/reload", service.guarded(service.reload), methods=["POST"]),
        Route("/queue", service.guarded(service.queue)),
        Route("/health", service.guarded(service.health, is_public=True)),
        Route("/metrics", service.guarded(service.metrics)),
        Route("/openapi.json", service.guarded(service.openapi)),
    ]
    handlers = dict.fromkeys((404, 405), service.no_route)
    app = Starlette(routes=routes, exception_handlers=handlers, lifespan=service.lifespan)
    app.router.redirect_slashes = False
    return app


class _Service:
    def __init__(self, worker: Worker, token: BearerToken | None) -> None:
        self._worker, self._token, self._metrics = worker, token, ServiceMetrics()
        # Long requests take turns, which bounds memory, and short ones never wait behind them.
        self._long, self._short = ThreadPoolExecutor(1), ThreadPoolExecutor(2)

    @asynccontextmanager
    async def lifespan(self, app: Starlette) -> AsyncIterator[None]:
        sys.setswitchinterval(_SWITCH_SECONDS)
        following = asyncio.create_task(self._worker.follow())
        with self._long, self._short:
            yield
        following.cancel()

    async def predict(self, request: Request) -> Response:
        body, running = await _body(request), self._worker.running
        in_thread = asyncio.get_running_loop().run_in_executor
        if running.replica:
            asked = await self._decoded(decode_request, body)
            work, is_short = partial(predict, asked), len(body) <= _INLINE_BYTES
            return self._answer(await self._worker.turns.do(work, is_short=is_short), running)
        if len(body) > _SHORT_BODY_BYTES:
            return await in_thread(self._long, lambda: self._score(decode_request(body), running))
        asked = decode_request(body)
        # Handing a quick request to a thread would take longer than scoring it.
        if running.scorer.is_quick(len(asked.records), asked.reasons):
            return self._score(asked, running)
        return await in_thread(self._short, self._score, asked, running)

    def _score(self, asked: Asked, running: Running) -> Response:
        scored = running.scorer.score(asked.records, asked.reasons, asked.history, asked.adverse)
        return self._answer(Answered(running.deployment.served.digest, scored, scored), running)

    def _answer(self, answered: Answered, running: Running) -> Response:
        self._metrics.count_predictions(answered.fresh, running.deployment.model.classes.positive)
        return _json(PredictResponse(answered.model, answered.predictions))

    async def _decoded(self, decode: Callable[[bytes], T], body: bytes) -> T:
        if len(body) <= _SHORT_BODY_BYTES:
            return decode(body)
        return await asyncio.get_running_loop().run_in_executor(self._long, decode, body)

    async def labels(self, request: Request) -> Response:
        turns = self._worker.turns
        labels = await self._decoded(decode_labels, await _body(request))
        return _json(await turns.do(partial(feedback.add_labels, labels)))

    async def events(self, request: Request) -> Response:
        turns = self._worker.turns
        table, records = await self._decoded(decode_events, await _body(request))
        return _json(await turns.do(partial(feedback.add_events, table, records)))

    async def queue(self, request: Request) -> Response:
        period = request.query_params.get("period")
        return _json(await self._worker.turns.do(partial(feedback.ranking, period)))

    async def reload(self, request: Request) -> Response:
        if (await _body(request)).strip() not in (b"", b"{}"):
            raise HTTPException(
                422, "/reload reads the files that were named at the start. Send no body."
            )
        deployment = await self._worker.reload()
        shadow = deployment.shadow.digest if deployment.shadow else msgspec.UNSET
        return _json(Reloaded(deployment.served.digest, shadow))

    async def health(self, request: Request) -> Response:
        if self._worker.running.replica:
            self._worker.turns.check()
        return _json({"status": "ok"})

    async def metrics(self, request: Request) -> Response:
        try:
            return Response(await asyncio.to_thread(exposition), media_type=CONTENT_TYPE_LATEST)
        except ValueError:  # which is how prometheus_client says that its folder is not there
            message = (
                "The temporary folder with the metrics was deleted. Restart the service, with "
                "TMPDIR set to a folder that nothing cleans."
            )
            raise HTTPException(503, message) from None

    async def openapi(self, request: Request) -> Response:
        running = self._worker.running
        return _json(describe_service(running.scorer, running.deployment, self._token is not None))

    async def no_route(self, request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        self._metrics.count_request("other", error.status_code, 0.0)
        return _error(error.status_code, f"{error.detail}. {_ROUTES}", error.headers)

    def guarded(self, endpoint: Endpoint, *, is_public: bool = False) -> Endpoint:
        """Check the token, turn every error into JSON, and count the answer."""
        token = None if is_public else self._token

        async def answer(request: Request) -> Response:
            start = perf_counter()
            if token and not token.admits(request.headers.get("authorization", "")):
                message = (
                    "The bearer token is missing or wrong. Send the header "
                    f'"Authorization: Bearer TOKEN", with the service\'s {TOKEN_VARIABLE}.'
                )
                response = _error(401, message, {"WWW-Authenticate": "Bearer"})
            else:
                response = await _catching(endpoint, request)
            seconds = perf_counter() - start
            self._metrics.count_request(request.scope["path"], response.status_code, seconds)
            return response

        return answer


async def _catching(endpoint: Endpoint, request: Request) -> Response:
    try:
        return await endpoint(request)
    except HTTPException as error:
        return _error(error.status_code, error.detail)
    except DataError as error:
        return _error(409 if isinstance(error, IdTakenError) else 422, str(error))
    except StoreError as error:
        # /health needs no token, and so does not name the store.
        cause = "The store cannot be used." if request.scope["path"] == "/health" else error
        return _error(503, f"{cause} It is safe to send the request again.", {"Retry-After": "1"})
    except ClientDisconnect:
        return _error(400, "The connection closed before the body was complete. Send it again.")
    except (Exception, PanicException) as error:
        # Keep the error's message out of the log, as it may quote a record.
        frames = "".join(traceback.format_tb(error.__traceback__))
        _LOG.error("Unexpected %s at:\n%s", type(error).__name__, frames)
        return _error(500, "This is a fault in rarecast. The service's log says where it arose.")


async def _body(request: Request) -> bytes:
    """Read the body. Starlette's own limit would answer in plain text, and with no remedy."""
    if request.headers.get("content-encoding", "identity").strip().lower() not in ("identity", ""):
        raise HTTPException(415, "The body is compressed (Content-Encoding). Send plain JSON.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise body_too_large()
    chunks, size = [], 0
    async for chunk in request.stream():
        if (size := size + len(chunk)) > MAX_BODY_BYTES:
            raise body_too_large()
        chunks.append(chunk)
    return b"".join(chunks)


def _json(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(content), status, headers, "application/json")


def _error(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return _json({"error": message}, status, headers)
