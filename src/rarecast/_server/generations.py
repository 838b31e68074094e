"""The deployments that a service has had, which its workers share through its temporary folder.

A reload writes the next generation. Every worker then takes it up, and leaves a mark that it has.
"""

import os
import pickle
from dataclasses import dataclass
from pathlib import Path

from rarecast._online.deployment import Deployment


@dataclass(frozen=True)
class Generations:
    """The files of a service that has so many workers."""

    folder: Path
    workers: int

    def _file(self, generation: int) -> Path:
        return self.folder / f"deployment-{generation}.pickle"

    def latest(self, known: int = 0) -> int:
        """Return the last generation, looking on from one that is known."""
        while self._file(known + 1).exists():
            known += 1
        return known

    def read(self, generation: int) -> Deployment:
        """Return a generation's deployment."""
        deployment: Deployment = pickle.loads(self._file(generation).read_bytes())
        return deployment

    def publish(self, deployment: Deployment, generation: int) -> None:
        """Write a generation, whole. Raise FileExistsError if another worker has written it."""
        draft = self.folder / f"draft-{os.getpid()}"
        try:
            draft.write_bytes(pickle.dumps(deployment))
            os.link(draft, self._file(generation))
        finally:
            draft.unlink(missing_ok=True)

    def mark(self, generation: int) -> None:
        """Say that this worker now answers with a generation."""
        (self.folder / f"taken-{os.getpid()}-{generation}").touch()

    def is_everywhere(self, generation: int) -> bool:
        """Say whether every worker has taken up a generation, or a later one."""
        marks = (mark.name.split("-") for mark in self.folder.glob("taken-*"))
        pids = {int(pid) for _, pid, taken in marks if int(taken) >= generation}
        return sum(map(_is_alive, pids)) >= self.workers


def _is_alive(pid: int) -> bool:
    try:
        if os.name == "posix":  # elsewhere this signal would end the process
            os.kill(pid, 0)
    except OSError:
        return False
    return True
