"""Which columns of a training table have a role, and which may be learnt from."""

from collections.abc import Mapping, Sequence

from rarecast._core.arrays import Floats
from rarecast._core.column import STRING_KINDS, Column, FollowUp, LabelColumns, Roles
from rarecast._core.errors import DataError, UsageError
from rarecast._core.finding import Finding
from rarecast._core.runner import Runner
from rarecast._features.calendar import features_relative_to
from rarecast._features.inputs import Schema
from rarecast._findings.columns import INDEX_LEFT_OUT
from rarecast._history.related.joins import joined_for_training, joins_of
from rarecast._options import TrainOptions
from rarecast._roles.calendar_numbers import with_calendar_numbers
from rarecast._tables.names import listed
from rarecast._tables.table import Table


def with_joins(table: Table, options: TrainOptions, runner: Runner) -> Table:
    """Join the related tables that have no time, unless the table already has their columns."""
    keys = [*options.keys, *(relation.on for relation in options.related.values()), options.groups]
    # A key keeps its spelling, and an ignored column may hold anything.
    types = {
        **dict.fromkeys(options.ignore, "category"),
        **(table.options.types or {}),
        **options.types,
    }
    types |= dict.fromkeys(filter(None, [*keys, options.target]), "category")
    done = {join.name for join in joins_of(table)}
    for name, relation in options.related.items():
        try:
            table.find(relation.on)
        except DataError as error:
            raise DataError(
                f'The key of the related table "{name}" is not in the rows, or in a table with no '
                f"time that is named before it. {error}"
            ) from None
        if relation.time is None and name not in done:
            table = joined_for_training(table, name, relation, types, runner)
    return table


def read_columns(
    table: Table, options: TrainOptions, runner: Runner
) -> tuple[Roles, Sequence[Column], list[Finding]]:
    """Return the roles, the candidate inputs (including any entities), and the findings."""
    given = options.target, options.sample_weight, options.groups, options.time
    target, weight, group, time = named = [name and table.find(name) for name in given]
    entities = set(map(table.find, options.keys))
    if target in named[1:] or (weight and weight in named[2:]) or (group and group == time):
        raise UsageError(
            "target, sample_weight, groups and time name the same column twice. Give each its own."
        )
    for name in entities & {target, weight, time}:
        raise UsageError(f'"{name}" is an entity or a key, and has another role. Name what recurs.')
    of_labels = _label_names(table, options, {*named, *entities})
    exposure, duration = of_labels.get("exposure"), of_labels.get("duration")
    excluded = {
        target,
        weight,
        group,
        *of_labels.values(),
        *options.ignored_in(table),
        *_of_store(table),
    } - {*entities, exposure}
    wanted = {*excluded, *entities, time, exposure, *table.stated_kinds(options.types)}
    index = [name for name in table.index if name not in wanted]
    names = [name for name in table.columns if name not in excluded and name not in index]
    if not names:
        raise DataError(
            f"{table.name}: no column is left to learn from. Ignore fewer, or add some."
        )
    types = {
        table.find(n): kind for n, kind in options.types.items() if not table.only_related_has(n)
    }
    types |= dict.fromkeys(entities, "category")
    types |= dict.fromkeys(filter(None, (weight, exposure, duration)), "number")
    read = dict.fromkeys([*names, *filter(None, (weight, time, duration))])
    inferred, findings = table.infer(list(read), types, runner)
    monotone = filter(table.has, options.monotone)  # `find_directions` refuses unknown names
    kept = {*table.stated_kinds(types), *map(table.find, monotone)}
    columns = with_calendar_numbers(table, inferred, time, kept, runner, target)
    pairs = zip(inferred, columns, strict=True)
    if dated := [new.name for old, new in pairs if old.kind == "category" and new.kind == "date"]:
        # The notes on those columns called them codes.
        _, findings = table.infer(list(read), types | dict.fromkeys(dated, "date"), runner)
    by_name = {column.name: column for column in columns}
    delay = options.label_delay
    if time and by_name[time].kind in STRING_KINDS:
        raise DataError(
            f'{table.name}, column "{time}": time needs dates or numbers, and this holds text. '
            f'If these are dates, say so with types (--types "{time}=date"); or else write them as '
            "2024-03-31, or as numbers that grow."
        )
    if time and by_name[time].kind == "time" and (entities or delay or options.label_time):
        raise DataError(
            f'{table.name}, column "{time}": a time of day does not say which row came first. '
            "Give a column that has the date too."
        )
    roles = Roles(
        table.category(str(target)),
        by_name[weight] if weight else None,
        Column(group, "category") if group else None,
        by_name[time] if time else None,
        label_delay=delay.on("label_delay", by_name[time]).value if delay and time else None,
        labels=_label_columns(table, of_labels, by_name.get(str(time)), runner),
        exposure=by_name[exposure] if exposure else None,
        follow_up=FollowUp(by_name[duration], options.horizon, tuple(options.competing))
        if duration and options.horizon
        else None,
    )
    if index:
        findings.append(INDEX_LEFT_OUT(names=listed(index)))
    return roles, columns[: len(names)], [*table.findings, *findings]


def _of_store(table: Table) -> list[str]:
    """Return the columns that a store adds to its records, and their id."""
    names = [*table.store.added, table.store.names["id"]] if table.store else []
    return [table.find(name) for name in names if table.has(name)]


def _label_names(table: Table, options: TrainOptions, taken: set[str | None]) -> dict[str, str]:
    """Return the table's name for each column about the labels, by its keyword."""
    names: dict[str, str] = {}
    for keyword in ("label_time", "blocked", "logged", "audited", "exposure", "duration"):
        if (given := getattr(options, keyword)) is not None:
            if (name := table.find(given)) in {*taken, *names.values()}:
                raise UsageError(f'{keyword} names "{name}", which has another role. Give its own.')
            names[keyword] = name
    return names


def _label_columns(
    table: Table, names: Mapping[str, str], time: Column | None, runner: Runner
) -> LabelColumns:
    """Decide how to read them. The labels' times are of the same kind as the rows' times."""

    def read(keyword: str, kind: str) -> Column | None:
        if (name := names.get(keyword)) is None or kind == "category":
            return table.category(name) if name else None
        return table.infer([name], {name: kind}, runner)[0][0]

    return LabelColumns(
        read("label_time", time.kind) if time else None,
        blocked=read("blocked", "category"),
        logged=read("logged", "number"),
        audited=read("audited", "category"),
    )


def without_idle_time(schema: Schema, matrix: Floats, time: Column | None) -> tuple[Schema, Floats]:
    """Drop the time from the inputs if no feature comes of it, so that scoring does not need it."""
    if time is None or time not in schema.columns:
        return schema, matrix
    index = schema.columns.index(time)
    if any(index in feature.operands for feature in features_relative_to(index, schema, matrix)):
        return schema, matrix
    kept = [j for j in range(len(schema.inputs)) if j != index]
    return Schema(tuple(schema.inputs[j] for j in kept)), matrix.T[kept].T


def updated(columns: Sequence[Column], newer: Sequence[Column]) -> list[Column]:
    """Replace each column by the newer one of its name, if there is one."""
    by_name = {column.name: column for column in newer}
    return [by_name.get(column.name, column) for column in columns]
