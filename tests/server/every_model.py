"""An application that serves a folder's models, each under its name: one start-up for them all."""

import os
from pathlib import Path

from starlette.applications import Starlette
from starlette.routing import Mount

from rarecast._server.app import create_app
from rarecast._storage.archive import load_model
from rarecast._workflows.serve import online_scorer


def create():
    paths = Path(os.environ["MODELS"]).glob("*.rarecast")
    allow = frozenset({"history-short"})  # the tests send records of any time
    scorers = {path.stem: online_scorer(load_model(path).model, None, allow)[0] for path in paths}
    mounts = [Mount(f"/{name}", create_app(each, name, None)) for name, each in scorers.items()]
    return Starlette(routes=mounts)
