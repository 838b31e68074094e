"""The command that does the whole job on a synthetic table."""

import shlex
from datetime import datetime
from pathlib import Path

import click

from rarecast._cli import options
from rarecast._cli.terminal import watch_warnings
from rarecast._core.errors import UsageError
from rarecast._render.escapes import visible

_FILES = {
    "transactions.csv": "a month of synthetic card payments, labelled in the column fraud",
    "next_month.csv": "the month after, also labelled",
    "model.rarecast": "the model, trained on the first month",
    "report.html": "the evidence for it: open this in a browser",
    "scored.csv": "next month's probabilities and alerts, with two reasons each",
}
_NEXT = (
    "rarecast evaluate {next_month} --model {model} --by channel",
    "rarecast retune {model} --threshold min_recall=0.8 -o {eager}",
    "rarecast compare {transactions} --target fraud --ignore transaction_id",
    "rarecast train YOURS.csv --target COLUMN -o yours.rarecast --report yours.html",
)


@click.command(cls=options.Command)
@click.option(
    "-o",
    "--out",
    metavar="FOLDER",
    default="rarecast-demo",
    show_default=True,
    help="Where to write.",
)
def demo(out: str) -> None:
    """Do the whole job on a synthetic table of card payments."""
    from rarecast._api.train import train
    from rarecast._cli import steps
    from rarecast._cli.transactions import synthetic_transactions
    from rarecast._tables.writing import write_table

    folder = Path(out).expanduser()
    paths = transactions, next_month, model_file, page, scored = [folder / name for name in _FILES]
    first = synthetic_transactions(30_000, start=datetime(2025, 3, 1), first_id=1, seed=0)
    second = synthetic_transactions(30_000, start=datetime(2025, 4, 1), first_id=30_001, seed=1)
    _make_folder(folder, first.columns)
    steps.check_outputs([str(path) for path in paths], [])
    write_table([first], transactions)
    write_table([second], next_month)

    with watch_warnings(strict=False) as warnings:
        model = train(
            transactions,
            "fraud",
            ignore=["transaction_id"],
            threshold="cost_fp=10,cost_fn=100",
            progress=True,
        )
        model.save(model_file)
        steps.named(model.report, str(model_file), str(transactions)).save(page)
        model.predict_file(next_month, scored, keep=["transaction_id", "amount"], reasons=2)
        steps.deliver(model.report, warnings, reports=(), as_json=False)

    names = {path.stem: shlex.quote(str(path)) for path in (*paths, folder / "eager.rarecast")}
    lines = [
        *("", f"Wrote to {folder}:"),
        *(f"  {name:<18}{meaning}" for name, meaning in _FILES.items()),
        *("", "Try next:"),
        *(f"  {command.format(**names)}" for command in _NEXT),
    ]
    click.echo("\n".join(map(visible, lines)))


def _make_folder(folder: Path, columns: list[str]) -> None:
    """Make the folder. Existing files are replaced only if an earlier demo wrote them."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot make the folder {folder}: {error.strerror}.") from None
    table, header = folder / "transactions.csv", f"{','.join(columns)}\n".encode()
    if table.is_file():
        with table.open("rb") as file:
            if file.read(len(header)) == header:
                return
    if taken := [name for name in _FILES if (folder / name).exists()]:
        raise UsageError(
            f"{folder / taken[0]} exists and is not from an earlier demo. Choose another folder "
            "with --out."
        )
