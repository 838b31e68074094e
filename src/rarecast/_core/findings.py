"""Findings: what a reader should know about the data or the model, in plain words."""

from typing import Literal

from msgspec import Struct


class Finding(Struct, frozen=True):
    """One observation. Programs rely on ``code``; docs/findings.md lists every one."""

    code: str
    level: Literal["info", "warning"]
    message: str

    def __str__(self) -> str:
        return f"{self.message} [{self.code}]"
