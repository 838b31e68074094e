"""Scoring a request's records once: each is stored with its answer, and a retry gets that again."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import msgspec
from msgspec import UNSET, structs

from rarecast._core.column import Column
from rarecast._core.errors import DataError
from rarecast._core.time.duration import DAY
from rarecast._findings.history import HISTORY_SHORT
from rarecast._online.deployment import FLAGGED
from rarecast._online.labels import now_on, own_outcome, relabelled
from rarecast._online.records import RawRecord, Records
from rarecast._online.replica import Done, Replica
from rarecast._online.rows import are_unrelated, codes_in, differing
from rarecast._online.scorer import Prediction
from rarecast._store.cells import stored_cell
from rarecast._store.format import RECORDS, Cells, Outcome, Row, Score, StoredAnswer
from rarecast._tables.names import quoted

_OF_DETAILS = ("reasons", "warnings", "rate", "rank")


class IdTakenError(DataError):
    """A row has the id of another."""


class Asked(NamedTuple):
    """What a client asks for."""

    records: Sequence[RawRecord]
    reasons: int = 0
    adverse: bool = False
    history: Sequence[RawRecord] | None = None


class Answered(NamedTuple):
    """A prediction for each record, the model that made them, and those that are no retry."""

    model: str
    predictions: list[Prediction]
    fresh: list[Prediction]


def predict(asked: Asked, replica: Replica) -> Done:
    """Answer a request.

    A record that gets no probability is stored too, as it is history for later ones. It has no
    answer yet, so it is scored if it is sent again.
    """
    records = replica.scorers[0].read(asked.records)
    sent = _rows_of(asked.records, records, replica)
    known = known_rows(sent, records, replica)
    firsts = {row.id: index for index, row in reversed(list(enumerate(sent)))}
    for index, row in enumerate(sent):
        for earlier in filter(None, (known.get(row.id), sent[firsts[row.id]])):
            if earlier is not row:
                _check_same(earlier, row, records.locate(index), replica)
    new = sorted(i for id_, i in firsts.items() if not (id_ in known and known[id_].answer))
    replaced = [known[sent[index].id] for index in new if sent[index].id in known]
    rows = [_merged(sent[index], known.get(sent[index].id), replica) for index in new]
    if len(new) < len(sent):
        asked = asked._replace(records=[asked.records[index] for index in new])
        records = records.take(new)
    try:
        with _without(replaced, replica):
            rows, fresh = _scored(asked, records, rows, replica)
    except DataError as error:
        if error.code != HISTORY_SHORT.code:
            raise
        return Done(error, rows, replaced)  # or the history could never become whole
    given = {row.id: prediction for row, prediction in zip(rows, fresh, strict=True)}
    models = {row.answer.score.model for row in known.values() if row.answer}
    predictions = [
        structs.replace(
            given.get(row.id) or _given_before(known[row.id], replica), id=shown_id(row, replica)
        )
        for row in sent
    ]
    digest = models.pop() if len(models) == 1 and not fresh else replica.deployment.served.digest
    labelled = _newly_labelled(sent, known)
    replaced += [known[row.id] for row in labelled]
    return Done(Answered(digest, predictions, fresh), [*rows, *labelled], replaced)


def _newly_labelled(sent: Sequence[Row], known: Mapping[str | None, Row]) -> list[Row]:
    """Return the answered records that have come again with a label."""
    changed = {}
    for row in sent:
        old = known.get(row.id)
        if old and old.answer and (outcome := _with_label(old.outcome, row.outcome)) != old.outcome:
            changed[row.id] = structs.replace(old, outcome=outcome)
    return list(changed.values())


def _with_label(old: Outcome, sent: Outcome) -> Outcome:
    if sent.event is None:
        return old
    return relabelled(old, sent.event, sent.label_time, is_dated=sent.label_time is not None)


def _rows_of(raw: Sequence[RawRecord], records: Records, replica: Replica) -> list[Row]:
    maker, roles = replica.maker, replica.deployment.served.artifact.roles
    cells = [maker.cells(RECORDS, *pair) for pair in zip(raw, records.cells, strict=True)]
    places = [records.locate(index) for index in range(len(raw))]
    ids = (
        list(map(maker.own_id, raw, places))
        if maker.layout.id
        else maker.ids(cells, maker.time_name)
    )
    is_timed = bool(roles and roles.labels.time)
    return [
        Row(RECORDS, id_, own, own_outcome(record, own, place, maker, is_timed=is_timed))
        for id_, own, record, place in zip(ids, cells, raw, places, strict=True)
    ]


def known_rows(sent: Sequence[Row], records: Records, replica: Replica) -> dict[str | None, Row]:
    """Find the rows that the store has already: by their ids, or else as rows of a file."""
    known = replica.store.by_id(sent[0].source, {str(row.id) for row in sent}) if sent else {}
    memory = replica.scorers[0].memory
    for row, cells in zip(sent, records.cells, strict=True):
        if row.id not in known and (
            numbers := memory.possible_copies(row, cells, replica.maker.layout)
        ):
            unclaimed = set(numbers) - {other.number for other in known.values()}
            if copy := _filed_copy(row, unclaimed, replica):
                known[row.id] = copy
    return known


def _filed_copy(row: Row, numbers: set[int], replica: Replica) -> Row | None:
    """Return a row that came from a file with no id, and is this one."""
    maker = replica.maker
    table = maker.tables[row.source]
    names = maker.names(row.source, [column for column in table.read if column != table.time])
    copies = (old for old in replica.store.by_number(numbers) if old.id is None)
    return next(
        (
            old
            for old in copies
            if not differing(old.cells, row.cells, [*names, *codes_in(old.cells, row.cells)])
        ),
        None,
    )


def _check_same(earlier: Row, row: Row, place: str, replica: Replica) -> None:
    """Refuse a record that has another's id. A stored one that has no answer may be corrected."""
    names = replica.maker.names(RECORDS, replica.maker.tables[RECORDS].read)
    changed, may_change = (
        differing(earlier.cells, row.cells, names),
        earlier.number and not earlier.answer,
    )
    if changed and (not may_change or are_unrelated(earlier.cells, row.cells, names)):
        raise IdTakenError(
            f"{place} has the id of an earlier record, but another {quoted(changed[0])}. Send a "
            "retry unchanged, and give each record an id of its own."
        )


def _merged(row: Row, old: Row | None, replica: Replica) -> Row:
    """Return the row to store. It takes the place of an earlier copy that has no answer."""
    cells = _with_defaults(old.cells | row.cells if old else row.cells, replica)
    if old is None:
        return structs.replace(row, cells=cells)
    outcome = _with_label(old.outcome, row.outcome)
    return structs.replace(
        old, id=row.id, cells=cells, outcome=structs.replace(outcome, served=True)
    )


def _with_defaults(cells: Cells, replica: Replica) -> Cells:
    """Add what training will need and scoring did not: a date of now, and a weight of 1."""
    maker, added = replica.maker, Cells()
    if (time := maker.layout.time) and time.kind == "date" and maker.time_name not in cells:
        added[maker.time_name] = stored_cell(now_on(time, maker) / DAY, time)
    if weight := maker.layout.weight:
        added |= dict.fromkeys(maker.names(RECORDS, [Column(weight, "number")]), 1.0)
    return added | cells if added else cells


@contextmanager
def _without(copies: Sequence[Row], replica: Replica) -> Iterator[None]:
    """Hide the records' own stored copies, which may have earlier times."""
    for row in copies:
        replica.forget(row.number, row)
    try:
        yield
    finally:
        for row in copies:
            replica.put(row.number, row)


def _scored(
    asked: Asked, records: Records, rows: Sequence[Row], replica: Replica
) -> tuple[list[Row], list[Prediction]]:
    """Score the records, carry out any blocks, and return the rows with their answers."""
    deployment, scorer = replica.deployment, replica.scorers[0]
    records = replace(records, rows=rows)
    predictions = scorer.predictions(records, asked.reasons, asked.history, asked.adverse)
    entries, shadows = scorer.entries(records, predictions), _shadow_scores(asked, records, replica)
    answered = []
    for row, prediction, entry, shadow in zip(rows, predictions, entries, shadows, strict=True):
        if prediction.probability is not None:
            outcome = structs.replace(row.outcome, logged=prediction.probability)
            if _action(prediction, replica) in deployment.blocks:
                is_audited = replica.maker.draw(str(row.id)) < (deployment.audit or 0.0)
                outcome = structs.replace(outcome, blocked=not is_audited, audited=is_audited)
                if is_audited:
                    _let_through(prediction, replica)
            details = {name: getattr(prediction, name) for name in _OF_DETAILS}
            details = {name: value for name, value in details.items() if value not in ([], UNSET)}
            answer = StoredAnswer(_score(deployment.served.digest, prediction), details, shadow)
            row = structs.replace(row, outcome=outcome, answer=answer, entry=entry)
        if deployment.audit is not None:
            prediction.audited = row.outcome.audited
        answered.append(row)
    return answered, predictions


def _action(prediction: Prediction, replica: Replica) -> object:
    if prediction.action is not UNSET:
        return prediction.action
    return FLAGGED if prediction.prediction == replica.deployment.model.classes.positive else None


def _let_through(prediction: Prediction, replica: Replica) -> None:
    model = replica.deployment.model
    prediction.prediction = model.classes.negative
    prediction.action = next(iter(model.decision.parsed.actions), UNSET)


def _score(model: str, prediction: Prediction) -> Score:
    action = None if prediction.action is UNSET else prediction.action
    return Score(model, prediction.probability, prediction.prediction, action)


def _shadow_scores(asked: Asked, records: Records, replica: Replica) -> Sequence[Score | None]:
    """Score the records with any challenger. What it cannot score costs the caller nothing."""
    if (shadow := replica.deployment.shadow) is None:
        return [None] * len(records.cells)
    scorer = replica.scorers[1]
    try:
        own = replace(scorer.read(asked.records), rows=records.rows)
        return [_score(shadow.digest, p) for p in scorer.predictions(own, 0, asked.history)]
    except DataError:
        return [Score(shadow.digest)] * len(records.cells)


def _given_before(row: Row, replica: Replica) -> Prediction:
    assert row.answer is not None
    score, deployment = row.answer.score, replica.deployment
    fields: dict[str, object] = {"probability": score.probability, "prediction": score.prediction}
    fields |= {"reasons": [], "warnings": []} | row.answer.details
    if score.action is not None or deployment.model.decision.parsed.actions:
        fields["action"] = score.action
    if deployment.audit is not None or row.outcome.audited:
        fields["audited"] = row.outcome.audited
    return msgspec.convert(fields, Prediction)


def shown_id(row: Row, replica: Replica) -> str | int:
    """Return a record's id as a number if it was sent as one, and else as text."""
    name = replica.maker.id_name
    return int(str(row.id)) if name and type(row.cells.get(name)) in (int, float) else str(row.id)
