"""Findings: what a reader should know about the data or the model, in plain words."""

import warnings
from collections.abc import Collection, Iterable
from typing import Literal

from msgspec import Struct

from rarecast._core.errors import DataWarning


class Finding(Struct, frozen=True):
    """One observation. Programs rely on ``code``; docs/findings.md lists every one."""

    code: str
    level: Literal["info", "warning"]
    message: str

    def __str__(self) -> str:
        return f"{self.message} [{self.code}]"


def model_opening(name: str, models: Collection[object]) -> str:
    """Return the words that open a message on one of several models; for a lone model, none."""
    return f'Model "{name}": ' if len(models) > 1 else ""


def bearing_on(name: str, models: Collection[str], findings: Iterable[Finding]) -> list[Finding]:
    """Leave out the findings that are about the other models."""
    others = tuple(model_opening(other, models) for other in models if other != name)
    return [finding for finding in findings if not finding.message.startswith(others)]


def option_ignored(keyword: str, reason: str) -> Finding:
    """Say that an option has no effect, and why."""
    message = f"{keyword} (--{keyword.replace('_', '-')}) is ignored: {reason}."
    return Finding("option-ignored", "warning", message)


def warn_of(findings: Iterable[Finding], depth: int = 1) -> None:
    """Raise those that are warnings, at the user's line: ``depth`` calls above the caller."""
    for finding in findings:
        if finding.level == "warning":
            warnings.warn(str(finding), DataWarning, stacklevel=depth + 2)
