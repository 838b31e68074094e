"""Results on standard output, and warnings on standard error."""

import shutil
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Literal

import click

from rarecast._core.errors import DataWarning
from rarecast._core.finding import Finding
from rarecast._findings.models import option_ignored
from rarecast._render.escapes import visible

_MAX_WIDTH = 100


def width() -> int:
    """Return the columns to wrap text at; output to a file does not depend on the window."""
    in_terminal = sys.stdout is not None and sys.stdout.isatty()
    return min(shutil.get_terminal_size().columns, _MAX_WIDTH) if in_terminal else _MAX_WIDTH


def print_message(severity: Literal["warning", "error"], message: str) -> None:
    """Write one line to standard error."""
    label = click.style(f"{severity}:", fg="red" if severity == "error" else "yellow", bold=True)
    with suppress(OSError):  # there is nowhere left to say so
        click.echo(f"{label} {visible(message)}", err=True)


def wrote(*paths: str) -> None:
    """Name the files written, apart from the results."""
    if paths:
        click.echo(visible(f"Wrote {', '.join(paths)}"), err=True)


class Warnings:
    """Shows each warning once, whether it arrives as a Python warning, a finding or both."""

    def __init__(self) -> None:
        self.about_data = 0
        self._shown: set[str] = set()

    def add(self, findings: Iterable[Finding]) -> None:
        """Show the findings that are warnings."""
        for finding in findings:
            if finding.level == "warning":
                self.show(str(finding), DataWarning)

    def ignore(self, keywords: Iterable[str], reason: str) -> None:
        """Say that some options have no effect, and why."""
        self.add(option_ignored(keyword, reason) for keyword in keywords)

    def show(self, message: Warning | str, category: type[Warning], *_: object) -> None:
        """Stand in for ``warnings.showwarning``."""
        if str(message) not in self._shown:
            self._shown.add(str(message))
            self.about_data += issubclass(category, DataWarning)
            print_message("warning", str(message))


@contextmanager
def watch_warnings(strict: bool) -> Iterator[Warnings]:
    """Show warnings as plain lines. When strict, fail once the work is done if any concern data."""
    seen = Warnings()
    with warnings.catch_warnings(action="always", category=DataWarning):
        warnings.showwarning = seen.show  # type: ignore[assignment]
        yield seen
    if strict and seen.about_data:
        print_message(
            "error", f"The work is done, but --strict allows no warnings ({seen.about_data})."
        )
        raise click.exceptions.Exit(1)
