"""Findings: what a reader should know about the data or the model, in plain words."""

import warnings
from collections.abc import Iterable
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


def warn_of(findings: Iterable[Finding], depth: int = 1) -> None:
    """Raise those that are warnings, at the user's line: ``depth`` calls above the caller."""
    for finding in findings:
        if finding.level == "warning":
            warnings.warn(str(finding), DataWarning, stacklevel=depth + 2)
