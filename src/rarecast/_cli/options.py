"""Options that several commands share. An option left unset keeps the library's default."""

import json
import re
from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])
Decorator = Callable[[F], F]

_ACTIONS = "rarecast.actions"  # where --action leaves its value for --threshold
_UNQUOTED_COMMA = re.compile(r',(?=(?:[^"]*"[^"]*")*[^"]*\Z)')


def given(**options: Any) -> dict[str, Any]:
    """Keep the options that were set."""
    return {name: value for name, value in options.items() if value not in (None, ())}


def take(options: dict[str, Any], *names: str) -> dict[str, Any]:
    """Remove the named options, and return the ones among them that were set."""
    return given(**{name: options.pop(name) for name in names})


def together(*options: Decorator[Any]) -> Decorator[Any]:
    """Apply several options as one, listed in this order."""

    def apply(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def column(name: str, help: str, **settings: Any) -> Decorator[Any]:
    """Declare an option that names a column."""
    return click.option(name, metavar="COL", help=help, **settings)


def _pairs(read: Callable[[str], Any]) -> Callable[..., Any]:
    def convert(ctx: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> Any:
        pairs: dict[str, Any] = {}
        for text in texts:
            name, equals, written = text.rpartition("=")
            if not equals:
                raise click.BadParameter(f"{text!r} is not of the form {option.metavar}.")
            pairs[name] = read(written)
        return pairs or None

    return convert


def _literal(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _directions(ctx: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> Any:
    return _pairs(lambda text: _literal(text.removeprefix("+")))(ctx, option, texts)


def _auto_or(number: "click.ParamType[Any]") -> Callable[..., Any]:
    def convert(context: click.Context, option: click.Parameter, text: str | None) -> Any:
        return text if text in (None, "auto") else number.convert(text, option, context)

    return convert


def _header(context: click.Context, option: click.Parameter, text: str | None) -> int | None:
    words = {None: None, "none": False, "false": False, "true": True}
    key = text and text.lower()
    return words[key] if key in words else click.INT(text, option, context)


def _actions(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> None:
    actions = context.meta[_ACTIONS] = {}
    for text in texts:
        name, _, written = text.partition("=")
        if len(costs := _UNQUOTED_COMMA.split(written)) != 2:
            raise click.BadParameter(f"{text!r} is not of the form {option.metavar}.")
        if name.strip() in actions:
            raise click.BadParameter(f"{name.strip()!r} is given twice.")
        actions[name.strip()] = costs


def _rule(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if context.meta[_ACTIONS] and text is not None:
        raise click.UsageError("--action and --threshold each give a rule. Give one of the two.")
    return context.meta[_ACTIONS] or text


def _by_table(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> Any:
    by_name = context.meta[option.name] = {}
    for text in texts:
        name, _, value = text.partition("=")
        if not (name and value):
            raise click.BadParameter(f"{text!r} is not of the form {option.metavar}.")
        if name in by_name:
            raise click.BadParameter(f"{name!r} is given twice.")
        by_name[name] = value
    return by_name or None


def _relations(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> Any:
    tables = _by_table(context, option, texts) or {}
    keys, times = context.meta["related_on"], context.meta["related_time"]
    pairs = {name: on.split("=", 1) if "=" in on else on for name, on in keys.items()}
    entries = {
        name: given(data=tables.get(name), on=pairs.get(name), time=times.get(name))
        for name in {**tables, **keys, **times}
    }
    return entries or None


READING = (
    *("types", "encoding", "separator", "decimal", "thousands"),
    *("date_order", "missing", "sheet", "header", "allow"),
)

# fmt: off
allow = click.option("--allow", metavar="CODE", multiple=True,
                     help="Overrule the refusal that has this code. Repeatable.")

reading_without_types = together(
    click.option("--encoding", metavar="NAME", help="The text encoding.  [default: detect]"),
    click.option("--separator", metavar="CHAR",
                 help="The mark between fields, or 'tab'.  [default: detect]"),
    click.option("--decimal", metavar="CHAR", help="The decimal mark.  [default: detect]"),
    click.option("--thousands", metavar="CHAR", help="The thousands mark.  [default: detect]"),
    click.option("--date-order", type=click.Choice(["dmy", "mdy", "ymd"]),
                 help="The order in dates such as 01/02/2024.  [default: detect]"),
    click.option("--missing", metavar="TEXT", multiple=True,
                 help="A spelling of a missing value. Repeatable."),
    click.option("--sheet", metavar="NAME", help="A workbook's sheet, or its number."),
    click.option("--header", metavar="LINE|none", callback=_header,
                 help="The line that holds the column names.  [default: detect]"),
    allow,
)
reading = together(
    click.option("--types", metavar="COL=KIND", multiple=True, callback=_pairs(str),
                 help="Read a column as number, category, date, time or text. Repeatable."),
    reading_without_types,
)

threshold = together(
    click.option("--threshold", metavar="RULE", callback=_rule,
                 help="A number, or a rule: f1, fbeta=2, mcc, youden, accuracy, min_precision=0.8, "
                      "min_recall=0.9, max_fpr=0.01, max_flag_rate=0.01, cost_fp=5,cost_fn=100, "
                      "top=100,per=1d,one_per=COL,cost_fn=COL."),
    click.option("--action", metavar="NAME=COST,COST", multiple=True, callback=_actions,
                 is_eager=True, expose_value=False,
                 help="An action, and its costs for a non-event and for an event, as in "
                      "review=4,4+0.05*amount. Repeat it, with doing nothing first."),
)
calibration = click.option(
    "--calibration", type=click.Choice(["auto", "sigmoid", "beta", "isotonic", "none"]),
    help="How scores are mapped to probabilities.",
)
random_state = click.option("--random-state", type=click.IntRange(min=0), metavar="SEED",
                            help="Seeds every random draw; 0 unless given.")
roles = together(
    click.option("--pos-label", metavar="LABEL",
                 help="The label of the event.  [default: 1, true, yes, or else the rarer]"),
    column("--sample-weight", "A column of sampling weights."),
    column("--groups", "A column that ties rows together, such as a customer."),
)
target = column("--target", "The column that holds the outcome.", required=True)
recipe = together(
    column("--ignore", "A column not to learn from. Repeatable.", multiple=True),
    threshold,
    roles,
    column("--time", "A column of dates: validate on later rows, and learn its cycles."),
    column("--entities", "A column of things that recur, such as a card: learn from each one's "
           "earlier rows. Repeatable.", multiple=True),
    click.option("--related", metavar="NAME=DATA", multiple=True, callback=_relations,
                 help="Another table to learn from, such as logins. Repeatable."),
    click.option("--related-on", metavar="NAME=COL", multiple=True, callback=_by_table,
                 is_eager=True, expose_value=False,
                 help="That table's key; NAME=OURS=THEIRS if the two columns' names differ."),
    click.option("--related-time", metavar="NAME=COL", multiple=True, callback=_by_table,
                 is_eager=True, expose_value=False,
                 help="That table's time. Without one, it needs one row for each key."),
    click.option("--label-delay", metavar="DURATION",
                 help="How long a label takes to be known, such as 7d; 0 for at once."),
    column("--label-time", "A column of when each label became known, in place of --label-delay."),
    column("--blocked", "A column that is true where an earlier decision hid the outcome."),
    column("--logged", "A column of the probabilities that the model then in use gave."),
    column("--audited", "A column that is true where a row to block was let through at random."),
    column("--exposure", "A column of each row's time at risk. The target may then be a count."),
    column("--duration", "A column of the time to each row's event or end of follow-up."),
    click.option("--horizon", type=float, metavar="TIME",
                 help="The time within which an event counts, in the unit of --duration."),
    click.option("--competing", metavar="LABEL", multiple=True,
                 help="The label of another end, which rules the event out. Repeatable."),
    column("--by", "Report on each value of this column, and on how they differ."),
    click.option("--learner", type=click.Choice(["auto", "lightgbm", "additive", "logistic"]),
                 help="The kind of model."),
    click.option("--learner-params", metavar="NAME=VALUE", multiple=True,
                 callback=_pairs(_literal), help="A setting of the learner. Repeatable."),
    click.option("--monotone", metavar="COL=1|-1", multiple=True, callback=_directions,
                 help="The risk never falls (1) or rises (-1) as this number grows. Repeatable."),
    click.option("--sampling", type=click.Choice(["auto", "guided", "uniform", "none"]),
                 help="How non-events are drawn."),
    click.option("--negatives-per-positive", metavar="RATIO|auto", callback=_auto_or(click.FLOAT),
                 help="Non-events drawn for each event."),
    click.option("--n-bags", metavar="N|auto", callback=_auto_or(click.INT),
                 help="The number of samples to fit and average."),
    calibration,
    click.option("--test-size", metavar="SHARE|auto", callback=_auto_or(click.FLOAT),
                 help="The share of rows to measure the report on; 0 for out-of-fold figures.  "
                      "[default: auto; 0.2 in compare, 0 in backtest]"),
    random_state,
)
refit = click.option("--refit/--no-refit", default=None,
                     help="After the test, fit again with the test rows.  [default: refit]")
history = together(
    click.option("--history", metavar="DATA",
                 help="Earlier rows, with their labels, for a model that has entities."),
    click.option("--related", metavar="NAME=DATA", multiple=True, callback=_by_table,
                 help="A related table that the model kept. Repeatable."),
)

n_jobs = click.option("--n-jobs", type=int, metavar="N", help="Threads.  [default: every core]")
computing = together(
    n_jobs,
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
    click.option("--workers", type=click.IntRange(min=1), metavar="N",
                 help="Run on a local Dask cluster of this many processes."),
    click.option("--progress/--no-progress", default=True,
                 help="Draw progress bars, in a terminal.  [default: progress]"),
)

strict = click.option("--strict", is_flag=True, help="Exit with 1 if there is any warning.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")
reporting = together(
    click.option("--report", "reports", metavar="FILE", multiple=True,
                 help="Write a report: .html, .json or .md. Repeatable."),
    as_json,
    strict,
)
# fmt: on
