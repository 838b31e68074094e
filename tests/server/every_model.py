"""An application that serves a folder's models, each under its name: one start-up for them all."""

import os
from pathlib import Path
from tempfile import mkdtemp

from starlette.applications import Starlette
from starlette.routing import Mount

from rarecast._server.app import create_app
from rarecast._server.generations import Generations
from rarecast._server.worker import Worker
from rarecast._workflows.serve import Settings, start


def worker_for(path):
    """Return a worker. If its model needs a store, that is beside the model."""
    allow = frozenset({"history-short"})  # the tests send records of any time
    settings, deployment, _ = start(Settings(str(path), allow=allow), None)
    generations = Generations(Path(mkdtemp(dir=path.parent)), 1)
    generations.publish(deployment, 0)
    return Worker(settings, generations)


def create():
    paths = Path(os.environ["MODELS"]).glob("*.rarecast")
    return Starlette(routes=[Mount(f"/{p.stem}", create_app(worker_for(p), None)) for p in paths])
