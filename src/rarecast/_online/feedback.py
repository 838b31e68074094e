"""What a store takes and gives besides predictions: labels, related rows, and a queue's ranking."""

from collections.abc import Sequence

from msgspec import Struct, structs

from rarecast._core.errors import DataError, did_you_mean
from rarecast._core.label import Label
from rarecast._core.names.identifiers import identifier
from rarecast._online.labels import label_time, read_label, relabelled
from rarecast._online.layout import remembered_columns
from rarecast._online.predictions import IdTakenError, known_rows, shown_id
from rarecast._online.records import RawRecord, RecordReader, Records
from rarecast._online.replica import Done, Replica
from rarecast._online.rows import differing, id_text
from rarecast._policies.order import NO_ENTITY
from rarecast._store.format import RECORDS, Row
from rarecast._tables.names import listed, quoted


class SentLabel(Struct, forbid_unknown_fields=True):
    """A record's label, and when it became known; by default, now."""

    id: int | str | float
    label: Label
    time: str | int | float | None = None


class Receipt(Struct):
    """How many labels or rows are now stored, and how many of those changed the store."""

    accepted: int
    new: int


class Place(Struct):
    """A record in a queue."""

    rank: int
    id: str | int
    probability: float | None


class Ranking(Struct):
    """The records that lead a period so far, which are no more than the queue holds."""

    queue: list[Place]


def add_labels(labels: Sequence[SentLabel], replica: Replica) -> Done:
    """Store all the labels, or refuse them all."""
    ids = [id_text(label.id, f"labels[{index}]") for index, label in enumerate(labels)]
    known = replica.store.by_id(RECORDS, set(ids))
    if unknown := [index for index, id_ in enumerate(ids) if id_ not in known]:
        places = ", ".join(f"labels[{index}]" for index in unknown[:10])
        more = f" and {len(unknown) - 10:,} more" if unknown[10:] else ""
        raise DataError(
            f"{places}{more}: the store has no record with that id. Use the id that /predict gave, "
            "and leave out the labels of records that it never had."
        )
    rows, classes = dict(known), replica.maker.layout.classes
    for index, (id_, sent) in enumerate(zip(ids, labels, strict=True)):
        row, place = rows[id_], f"labels[{index}]"
        event = read_label(sent.label, classes, place)
        if classes.says_more(sent.label):
            raise DataError(
                f"{place}: found {quoted(sent.label)}, but the store keeps only whether there was "
                f'an event, as "{classes.positive}" or "{classes.negative}". Send one of those, '
                "and keep the counts or the ways of ending in a table of your own."
            )
        reported = label_time(sent.time, row.cells, place, replica.maker)
        outcome = relabelled(row.outcome, event, reported, is_dated=sent.time is not None)
        rows[id_] = structs.replace(row, outcome=outcome)
    changed = [row for id_, row in rows.items() if row != known[id_]]
    return Done(Receipt(len(labels), len(changed)), changed, [known[row.id] for row in changed])


def add_events(source: str, sent: Sequence[RawRecord], replica: Replica) -> Done:
    """Store all of a related table's new rows, or refuse them all."""
    maker, names = replica.maker, [name for name in replica.maker.tables if name != RECORDS]
    if source not in names:
        known = f"Its tables are {listed(names)}." if names else "It was trained with none."
        raise DataError(
            f'"table": the model has no related table {quoted(source)}.'
            f"{did_you_mean(source, names) or f' {known}'}"
        )
    table, records = maker.tables[source], _read_events(source, sent, replica)
    assert table.key is not None
    cells = [maker.cells(source, *pair) for pair in zip(sent, records.cells, strict=True)]
    if table.time:
        ids = maker.ids(cells, next(iter(maker.names(source, [table.time])), None))
    else:
        keys = (identifier(read[table.key.name], table.key) for read in records.cells)
        ids = [id_text(key, records.locate(index)) for index, key in enumerate(keys)]
    rows = [Row(source, id_, own) for id_, own in zip(ids, cells, strict=True)]
    stored = known_rows(rows, records, replica)
    compared = maker.names(source, [column for column in table.read if column != table.key])
    new: dict[str | None, Row] = {}
    for index, row in enumerate(rows):
        old = stored.get(row.id) or new.setdefault(row.id, row)
        if not table.time and (changed := differing(old.cells, row.cells, compared)):
            raise IdTakenError(
                f"{records.locate(index)} has the key of an earlier row, but another "
                f"{quoted(changed[0])}. A table with no time has one row for each key. To "
                f"replace its rows, start the service with --related {source}=DATA."
            )
    filed = {id_: old for id_, old in stored.items() if old.id is None}
    claimed = [structs.replace(old, id=id_) for id_, old in filed.items()]
    return Done(Receipt(len(rows), len(new)), [*new.values(), *claimed], list(filed.values()))


def _read_events(source: str, sent: Sequence[RawRecord], replica: Replica) -> Records:
    """Read related rows. Nobody would see a warning, so any fault in them is an error."""
    table = replica.maker.tables[source]
    needed = [column.name for column in (table.key, table.time) if column]
    used = remembered_columns(replica.deployment.model).get(source, ())
    optional = {c.name for c in table.read} - {*needed, *(column.name for column in used)}
    records = RecordReader("records", table.read, optional).read(sent, replica.deployment.allow)
    for index, (cells, unreadable) in enumerate(
        zip(records.cells, records.unreadable, strict=True)
    ):
        for name in [*unreadable, *(name for name in needed[-1:] if cells[name] is None)]:
            raise DataError(
                f"{records.locate(index)}, column {quoted(name)}: found no value of the kind that "
                "training had. Fix the value."
            )
    return records


def ranking(period: str | None, replica: Replica) -> Done:
    """Rank a period's records so far. An entity has one place, that of its riskiest record."""
    key, size = replica.scorers[0].queue_of(period)
    count = size
    while True:
        rows = replica.store.queue(key, count)
        leaders: dict[object, Row] = {}
        for row in rows:
            assert row.entry is not None
            entity = row.entry.entity
            leaders.setdefault(("row", row.number) if entity == NO_ENTITY else entity, row)
        if len(leaders) >= size or len(rows) < count:
            break
        count *= 4
    places = enumerate(list(leaders.values())[:size], 1)
    return Done(
        Ranking([Place(rank, shown_id(row, replica), row.outcome.logged) for rank, row in places])
    )
