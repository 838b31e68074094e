"""Running the application in Uvicorn's worker processes, which share one socket."""

import gc
import logging
import os
import pickle
import shutil
import signal
import sys
import traceback
from functools import partial
from multiprocessing import parent_process
from pathlib import Path
from socket import socket
from threading import Thread
from typing import TYPE_CHECKING

from starlette.applications import Starlette
from uvicorn import Config
from uvicorn.supervisors import Multiprocess

from rarecast._server.access import BearerToken
from rarecast._server.connections import TimedProtocol
from rarecast._server.folder import FOLDER_VARIABLE, locked_folder

if TYPE_CHECKING:
    from rarecast._online.deployment import Deployment
    from rarecast._workflows.serve import Settings

STARTUP_FAILURE = 3  # the exit status of a Uvicorn worker that could not start

_DRAIN_SECONDS = 30
_HUNG_SECONDS = 15  # a worker that is silent for this long is replaced
# Keep an idle connection longer than a proxy does, or the proxy may send a request just as the
# connection closes.
_IDLE_SECONDS = 620
_HANGUP = getattr(signal, "SIGHUP", None)


class _Supervisor(Multiprocess):
    def __init__(self, config: Config, listener: socket) -> None:
        survives_terminal = _HANGUP and signal.getsignal(_HANGUP) == signal.SIG_IGN  # under nohup
        super().__init__(config, [listener])
        if _HANGUP and survives_terminal:
            signal.signal(_HANGUP, signal.SIG_IGN)

    def handle_hup(self) -> None:
        """End with the terminal, as the other commands do. Uvicorn would restart the workers."""
        self.should_exit.set()

    def terminate_all(self) -> None:
        """Close this process's copy of the socket too, or new clients would wait on it in vain."""
        super().terminate_all()
        for listener in self.sockets:
            listener.close()


def run_workers(
    settings: "Settings",
    deployment: "Deployment",
    token: BearerToken | None,
    host: str,
    port: int,
    workers: int,
) -> None:
    """Serve until SIGTERM, SIGINT or SIGHUP, and then finish the open requests.

    The workers read a snapshot of the deployment, so one that replaces another serves the same
    model even if its file has changed.
    """
    from rarecast._server.generations import Generations

    with locked_folder() as folder:
        os.environ[FOLDER_VARIABLE] = str(folder)
        # Not sent as arguments: a worker that died while starting would leave this process
        # blocked on a full pipe.
        generations = Generations(folder, workers)
        generations.publish(deployment, 0)
        (snapshot := folder / "settings.pickle").write_bytes(pickle.dumps((settings, generations)))
        config = Config(
            partial(_worker_app, snapshot, token),
            http=TimedProtocol,
            factory=True,
            host=host,
            port=port,
            workers=workers,
            lifespan="on",
            ws="none",
            access_log=False,  # a client may put anything in a URL
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_IDLE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
            timeout_worker_healthcheck=_HUNG_SECONDS,
        )
        supervisor = _Supervisor(config, _bound_socket(config))
        supervisor.run()
    if any(worker.process.exitcode == STARTUP_FAILURE for worker in supervisor.processes):
        raise OSError("A worker failed to start. The lines above say why.")


def _worker_app(snapshot: Path, token: BearerToken | None) -> Starlette:
    Thread(target=_stop_with_parent, args=[snapshot.parent], daemon=True).start()
    if _HANGUP:  # the supervisor gets SIGHUP too, and lets the open requests finish
        signal.signal(_HANGUP, signal.SIG_IGN)
    # Imported late, as a worker answers its supervisor only once this module has loaded.
    from rarecast._server.app import create_app
    from rarecast._server.worker import Worker

    gc.freeze()  # or every full collection would pause the worker to walk the libraries' objects
    try:
        return create_app(Worker(*pickle.loads(snapshot.read_bytes())), token)
    except FileNotFoundError:
        cause = (
            f"The service's copy of the model, in {snapshot.parent}, was deleted. Restart the "
            "service, with TMPDIR set to a folder that nothing cleans."
        )
    except Exception as error:  # whose message may quote a record
        frames = "".join(traceback.format_tb(error.__traceback__))
        cause = f"The model or its store cannot be read: {type(error).__name__} at:\n{frames}"
    logging.getLogger("uvicorn.error").error("%s", cause)
    sys.exit(STARTUP_FAILURE)  # any other exit status would have the worker replaced for ever


def _stop_with_parent(folder: Path) -> None:
    """Wait for the supervisor to be killed, and then do what it would have done on SIGTERM."""
    if parent := parent_process():
        parent.join()
        # Remove the folder first, as this thread ends with the process. Open requests need nothing
        # from the folder.
        shutil.rmtree(folder, ignore_errors=True)
        os.kill(os.getpid(), signal.SIGTERM)


def _bound_socket(config: Config) -> socket:
    """Listen at once: until then, another server could take the port."""
    try:
        listener = config.bind_socket()
        listener.listen(config.backlog)
    except (SystemExit, OSError):  # on SystemExit, Uvicorn has logged the cause
        raise OSError(
            f"Cannot listen on {config.host}, port {config.port}. Give another --host or --port."
        ) from None
    return listener
