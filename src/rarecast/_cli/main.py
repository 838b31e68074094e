"""The entry point: every way a command can end becomes a message and an exit status."""

import io
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress

import click

from rarecast import __version__
from rarecast._cli.backtest import backtest
from rarecast._cli.demo import demo
from rarecast._cli.evaluate import evaluate
from rarecast._cli.export import export
from rarecast._cli.inspect import inspect
from rarecast._cli.monitor import monitor
from rarecast._cli.predict import predict
from rarecast._cli.retune import retune
from rarecast._cli.serve import serve
from rarecast._cli.terminal import print_message
from rarecast._cli.train import compare, train
from rarecast._core.errors import DataError, ModelFileError, UsageError
from rarecast._core.outputs import clean_termination
from rarecast._store.database import without_password

FAILED, BAD_USAGE = 1, 2
INTERRUPTED, PIPE_CLOSED = 130, 141  # what a shell reports for SIGINT and SIGPIPE
_ADDRESS = re.compile("postgres(ql)?://.*", re.IGNORECASE | re.DOTALL)


class _OrderedGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    "rarecast",
    cls=_OrderedGroup,
    commands=[
        demo,
        inspect,
        train,
        compare,
        backtest,
        predict,
        evaluate,
        monitor,
        retune,
        serve,
        export,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="New here? Run `rarecast demo`. For a command's options, `rarecast COMMAND --help`.",
)
@click.version_option(__version__, message="rarecast %(version)s")
def cli() -> None:
    """Get true probabilities, a fitting threshold and the evidence for a rare yes/no outcome."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names that the terminal cannot encode
    try:
        with clean_termination():
            return _run(list(sys.argv[1:] if arguments is None else arguments))
    except KeyboardInterrupt:
        print_message("error", "Interrupted.")
        return INTERRUPTED
    except BrokenPipeError:
        return PIPE_CLOSED
    except BaseException as error:  # a panic in Polars is not an Exception
        if sys.flags.dev_mode or isinstance(error, SystemExit):
            raise
        print_message("error", _explain(error))
        return BAD_USAGE if isinstance(error, UsageError) else FAILED
    finally:
        _drop_unwritable_output()


def _run(arguments: list[str]) -> int:
    if not arguments:
        context = cli.make_context("rarecast", [], resilient_parsing=True)
        click.echo(context.get_help(), err=True)
        return BAD_USAGE
    try:
        with cli.make_context("rarecast", arguments) as context:
            cli.invoke(context)
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "rarecast"
        message = _without_passwords(error.format_message(), arguments)
        print_message("error", f"{message} See `{command} --help`.")
        return BAD_USAGE
    return 0


def _without_passwords(message: str, arguments: list[str]) -> str:
    """Cut short any database's address, as Click quotes the arguments that it refuses."""
    for found in filter(None, map(_ADDRESS.search, arguments)):
        for written in (found[0], repr(found[0])[1:-1]):
            message = message.replace(written, without_password(found[0]))
    return message


def _explain(error: BaseException) -> str:
    if isinstance(error, DataError | ModelFileError | UsageError | ImportError):
        return str(error).replace(".\n", ". ")  # several refusals have a line each
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror}." if error.strerror else str(error)
    if isinstance(error, MemoryError):
        return "Out of memory. Try fewer threads (--n-jobs) or fewer columns (--ignore)."
    return (
        f"Unexpected {type(error).__name__}: {error}. This is a fault in rarecast; "
        "set PYTHONDEVMODE=1 to see where it arose."
    )


def _drop_unwritable_output() -> None:
    """Keep Python from flushing to a closed pipe or full disk at exit, and saying so."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
