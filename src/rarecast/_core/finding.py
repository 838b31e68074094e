"""Findings: what a reader should know about the data or the model, in plain words."""

import warnings
from collections.abc import Collection, Iterable
from typing import Literal

from msgspec import Struct

from rarecast._core.errors import DataWarning


class Finding(Struct, frozen=True):
    """One observation. Programs rely on ``code``; docs/reference/findings.md lists every one."""

    code: str
    level: Literal["info", "warning", "refusal"]  # a refusal never reaches a report
    message: str
    model: str | None = None  # the model that the finding is about, in a report on several

    def __str__(self) -> str:
        return f"{self.message} [{self.code}]"


def about_model(
    name: str, models: Collection[object], findings: Iterable[Finding]
) -> list[Finding]:
    """Mark findings as being about one of several models. With one model, leave them unmarked."""
    if len(models) == 1:
        return list(findings)
    return [Finding(f.code, f.level, f'Model "{name}": {f.message}', name) for f in findings]


def relevant_to(name: str, findings: Iterable[Finding]) -> list[Finding]:
    """Leave out the findings that are about other models."""
    return [finding for finding in findings if finding.model in (None, name)]


def warn_of(findings: Iterable[Finding], depth: int = 1) -> None:
    """Emit a DataWarning for each finding whose severity is "warning".

    The warning points at the user's line, which is ``depth`` calls above the caller.
    """
    for finding in findings:
        if finding.level == "warning":
            warnings.warn(str(finding), DataWarning, stacklevel=depth + 2)
