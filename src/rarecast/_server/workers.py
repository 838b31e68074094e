"""Running the application in Uvicorn's worker processes, which share one socket."""

import os
from functools import partial
from tempfile import TemporaryDirectory

from uvicorn.config import STARTUP_FAILURE, Config
from uvicorn.supervisors import Multiprocess

from rarecast._scoring.online import OnlineScorer
from rarecast._server.access import BearerToken
from rarecast._server.app import create_app
from rarecast._server.metrics import FOLDER_VARIABLE

_DRAIN_SECONDS = 30
_HUNG_SECONDS = 60  # a worker must also have imported its libraries within this time


class _Supervisor(Multiprocess):
    def terminate_all(self) -> None:
        """Close this process's copy of the socket too, or new clients would wait on it in vain."""
        super().terminate_all()
        for listener in self.sockets:
            listener.close()


def run_workers(
    scorer: OnlineScorer, digest: str, token: BearerToken | None, host: str, port: int, workers: int
) -> None:
    """Serve until SIGTERM or SIGINT, and then finish the open requests.

    Each worker is sent the scorer, so one that replaces another serves the same model and history
    even if their files have changed.
    """
    config = Config(
        partial(create_app, scorer, digest, token),
        factory=True,
        host=host,
        port=port,
        workers=workers,
        lifespan="on",
        ws="none",
        access_log=False,  # a client may put anything in a URL
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
        timeout_worker_healthcheck=_HUNG_SECONDS,
    )
    try:
        listener = config.bind_socket()
    except SystemExit:  # Uvicorn has logged the cause
        raise OSError(
            f"Cannot listen on {host}, port {port}. Give another --host or --port."
        ) from None
    with listener, TemporaryDirectory(prefix="rarecast-") as folder:
        os.environ[FOLDER_VARIABLE] = folder
        supervisor = _Supervisor(config, [listener])
        supervisor.run()
    if any(worker.exitcode == STARTUP_FAILURE for worker in supervisor.processes):
        raise OSError("A worker failed to start. The lines above say why.")
