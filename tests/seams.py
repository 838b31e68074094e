"""The private code that tests of public behaviour need, named in one place.

A test goes through the interface in docs/reference/python.md wherever that shows the behaviour as
sharply and about as quickly. Only unit tests of kernels, solvers and formats import private
modules.
"""

from contextlib import contextmanager
from functools import partial

import pytest

from rarecast._assessment import assess
from rarecast._cli.main import main
from rarecast._monitoring import assessment
from tests.server.in_process import Service

__all__ = ["main", "scorer_of", "set_limits", "short_bootstrap"]

_LIMITS = {
    "cells_scored_at_once": "_api.classifier._CELLS_SCORED_AT_ONCE",
    "csv_block_bytes": "_tables.formats.csv.file.BLOCK_BYTES",
    "exact_rows": "_scoring.collectors._MAX_EXACT_ROWS",
    "history_task_rows": "_history.partitions._TASK_ROWS",
    "overlap_events": "_evaluation.overlap._MAX_EVENTS",
    "pooling_steps": "_scoring.collectors._STEPS_PER_UNIT",
    "profiled_levels": "_dataset.profile._MAX_LEVELS",
    "profiled_non_events": "_dataset.profile._NON_EVENTS",
    "text_characters": "_training.features.text._MAX_CHARACTERS_OF_CLASS",
    "unpacked_bytes": "_tables.limits.MAX_UNPACKED_BYTES",
}


def set_limits(monkeypatch, **limits):
    """Change block sizes and row limits, so that a small table takes a long one's path."""
    for name, value in limits.items():
        monkeypatch.setattr(f"rarecast.{_LIMITS[name]}", value)


@contextmanager
def short_bootstrap():
    """Draw few resamples for the intervals of a model's own report."""
    with pytest.MonkeyPatch.context() as patch:
        quick = partial(assess.evaluate_scored, n_resamples=20)
        patch.setattr(assess, "evaluate_scored", quick)
        patch.setattr(assessment, "evaluate_scored", quick)
        yield


def scorer_of(model, history=None, allow=(), related=None):
    """Return what scores the service's requests for a `Model`, without starting a server."""
    return Service(model, history, allow, related)
