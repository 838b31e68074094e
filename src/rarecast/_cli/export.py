"""The command that writes a model as ONNX or SQL."""

import click

from rarecast._cli import options
from rarecast._cli.options import given
from rarecast._cli.terminal import watch_warnings, wrote
from rarecast._export.sql.dialects import DEFAULT_DIALECT, DIALECTS


@click.command()
@click.argument("model")
@click.option("-o", "--out", metavar="FILE", required=True, help="A name ending in .onnx or .sql.")
@click.option(
    "--dialect",
    metavar="NAME",
    help=f"For SQL: {', '.join(DIALECTS)}.  [default: {DEFAULT_DIALECT}]",
)
@click.option("--table", metavar="NAME", help="For SQL: the table to score.  [default: input]")
@options.allow
@options.strict
def export(
    model: str,
    out: str,
    dialect: str | None,
    table: str | None,
    allow: tuple[str, ...],
    strict: bool,
) -> None:
    """Write a model as ONNX or SQL, to score without Python.

    The export takes the raw columns, and gives `probability` and `flagged`.
    """
    from rarecast._core.outputs import check_output
    from rarecast._export.files import export_model
    from rarecast._storage.archive import load_model

    with watch_warnings(strict) as warnings:
        check_output(out, [model])
        frozen = load_model(model).model
        warnings.add(export_model(frozen, out, allow=allow, **given(dialect=dialect, table=table)))
        wrote(out)
