"""The command that does the whole job on synthetic tables."""

import shlex
from collections.abc import Iterable
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rarecast._cli.terminal import Warnings, watch_warnings
from rarecast._core.cloud.address import location
from rarecast._core.errors import UsageError
from rarecast._render.escapes import visible

if TYPE_CHECKING:
    import polars as pl

_MONTHS = {
    "transactions.csv": "a month of synthetic card payments, labelled in the column fraud",
    "next_month.csv": "the month after, also labelled",
    "model.rarecast": "the model, trained on the first month",
    "report.html": "the evidence for it: open this in a browser",
    "scored.csv": "next month's probabilities and alerts, with two reasons each",
}
_QUEUE = {
    "payments.csv": "ten weeks of raw synthetic payments, whose labels take a week",
    "today.csv": "the day after, with no labels",
    "queue.rarecast": "a model that learns from each card's and each terminal's past",
    "queue.html": "the evidence for it, day by day",
    "queue.csv": "today's payments, with the ten cards to check ranked",
}
_ACTIONS = {
    "chargebacks.csv": "when each fraud among those payments was reported",
    "actions.rarecast": "a model that allows for late reports, and approves, reviews or blocks",
    "actions.html": "the evidence for it, with the money that it saves",
    "actions.csv": "today's payments, each with its action",
}
_SECONDS = "%Y-%m-%d %H:%M:%S"
_FILES = _MONTHS | _QUEUE | _ACTIONS
# Each action's cost for a genuine payment, and for a fraud.
_COSTS: dict[str, list[float | str]] = {
    "approve": [0, "15 + amount"],
    "review": [4, "4 + 0.05 * amount"],
    "block": ["10 + 0.1 * amount", 0],
}
_NEXT = (
    "rarecast evaluate {next_month} --model {model} --by channel",
    "rarecast retune {model} --threshold min_recall=0.8 -o {eager}",
    "rarecast compare {transactions} --target fraud --ignore transaction_id",
    "rarecast train YOURS.csv --target COLUMN -o yours.rarecast --report yours.html",
)


@click.command()
@click.option(
    "-o",
    "--out",
    metavar="FOLDER",
    default="rarecast-demo",
    show_default=True,
    help="Where to write.",
)
def demo(out: str) -> None:
    """Do the whole job on synthetic card payments: as a frozen table, and as they arrive."""
    from rarecast._cli import steps
    from rarecast._cli.transactions import synthetic_payments, synthetic_transactions

    if not isinstance(folder := location(out), Path):
        raise UsageError(f"{out} is an address, and the demo needs a local folder. Name one.")
    first = synthetic_transactions(30_000, start=datetime(2025, 3, 1), first_id=1, seed=0)
    second = synthetic_transactions(30_000, start=datetime(2025, 4, 1), first_id=30_001, seed=1)
    # With few terminals, a handful of tampered ones would hold too much of the fraud to judge by.
    payments = synthetic_payments(2500, 71, start=datetime(2025, 3, 3), seed=0, terminals=5000)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot make the folder {folder}: {error.strerror}.") from None
    _refuse_others_files(folder, _MONTHS, first.columns)
    _refuse_others_files(folder, _QUEUE | _ACTIONS, payments.columns)
    steps.check_outputs([str(folder / name) for name in _FILES], [])

    with watch_warnings(strict=False) as warnings:
        click.echo("1. A frozen table, with a cost for each kind of error\n")
        _score_a_month(folder, first, second, warnings)
        click.echo("\n2. Payments as they arrive, and a queue of ten cards a day\n")
        _queue_a_day(folder, payments, warnings)
        click.echo("\n3. Chargebacks that come late, and three actions with their costs\n")
        _act_on_a_day(folder, payments, warnings)

    names = {
        Path(name).stem: shlex.quote(str(folder / name)) for name in (*_MONTHS, "eager.rarecast")
    }
    lines = [
        *("", f"Wrote to {folder}:"),
        *(f"  {name:<18}{meaning}" for name, meaning in _FILES.items()),
        *("", "Try next:"),
        *(f"  {command.format(**names)}" for command in _NEXT),
    ]
    click.echo("\n".join(map(visible, lines)))


def _score_a_month(
    folder: Path, first: "pl.DataFrame", second: "pl.DataFrame", warnings: Warnings
) -> None:
    from rarecast._api.train import train
    from rarecast._cli import steps
    from rarecast._tables.writing import write_table

    transactions, next_month, model_file, page, scored = (folder / name for name in _MONTHS)
    write_table([first], transactions)
    write_table([second], next_month)
    model = train(
        transactions,
        "fraud",
        ignore=["transaction_id"],
        threshold="cost_fp=10,cost_fn=100",
        test_size=0.3,
        progress=True,
    )
    model.save(model_file)
    steps.named(model.report, str(model_file), str(transactions)).save(page)
    model.predict_file(next_month, scored, keep=["transaction_id", "amount"], reasons=2)
    steps.deliver(model.report, warnings, reports=(), as_json=False)


def _queue_a_day(folder: Path, payments: "pl.DataFrame", warnings: Warnings) -> None:
    import polars as pl

    from rarecast._api.train import train
    from rarecast._cli import steps
    from rarecast._tables.writing import write_table

    history, today, model_file, page, queue = (folder / name for name in _QUEUE)
    time = pl.col("timestamp")
    midnight = time.max().dt.truncate("1d")
    is_today, is_known = time >= midnight, time < midnight - timedelta(days=7)
    known = payments.with_columns(pl.when(is_known).then("fraud"))
    as_text = time.dt.to_string(_SECONDS)
    write_table([known.filter(~is_today).with_columns(as_text)], history)
    write_table([known.filter(is_today).with_columns(as_text).drop("fraud")], today)
    model = train(
        history,
        "fraud",
        time="timestamp",
        entities=["card", "terminal"],
        label_delay="7d",
        learner="lightgbm",
        threshold="top=10,per=1d,one_per=card",
        progress=True,
    )
    model.save(model_file)
    steps.named(model.report, str(model_file), str(history)).save(page)
    model.predict_file(today, queue, history=history, keep=["timestamp", "card"], reasons=2)
    steps.deliver(model.report, warnings, reports=(), as_json=False)


def _act_on_a_day(folder: Path, payments: "pl.DataFrame", warnings: Warnings) -> None:
    import polars as pl

    from rarecast._api.train import train
    from rarecast._cli import steps
    from rarecast._cli.transactions import synthetic_chargebacks
    from rarecast._tables.writing import write_table

    chargebacks, model_file, page, acted = (folder / name for name in _ACTIONS)
    midnight = payments.select(pl.col("timestamp").max().dt.truncate("1d")).item()
    reports = synthetic_chargebacks(payments, seed=0).filter(pl.col("reported") < midnight)
    write_table([reports.with_columns(pl.selectors.datetime().dt.to_string(_SECONDS))], chargebacks)
    known = (
        payments.filter(pl.col("timestamp") < midnight)
        .join(reports, on=["timestamp", "card"], how="left", maintain_order="left")
        .with_columns(fraud=pl.col("reported").is_not_null())
    )
    model = train(
        known,
        "fraud",
        time="timestamp",
        entities=["card", "terminal"],
        label_time="reported",
        learner="logistic",
        threshold=_COSTS,
        test_size=0,
        progress=True,
    )
    model.save(model_file)
    steps.named(model.report, str(model_file), None).save(page)
    model.predict_file(folder / "today.csv", acted, history=known, keep=["timestamp", "card"])
    steps.deliver(model.report, warnings, reports=(), as_json=False)


def _refuse_others_files(folder: Path, names: Iterable[str], columns: list[str]) -> None:
    """Refuse to replace files, unless the first file's header shows that a demo wrote them."""
    paths, header = [folder / name for name in names], f"{','.join(columns)}\n".encode()
    if paths[0].is_file():
        with paths[0].open("rb") as file:
            if file.read(len(header)) == header:
                return
    if taken := [path for path in paths if path.exists()]:
        raise UsageError(
            f"{taken[0]} exists and is not from an earlier demo. Choose another folder with --out."
        )
