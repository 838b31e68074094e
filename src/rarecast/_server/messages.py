"""The JSON of requests and responses, and the limits on a request."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Sized
from itertools import accumulate
from typing import Annotated, TypeVar

import msgspec
from msgspec import UNSET, Meta, Raw, Struct, UnsetType
from starlette.exceptions import HTTPException

from rarecast._online.feedback import SentLabel
from rarecast._online.predictions import Asked
from rarecast._online.records import NotScalar, RawRecord, Scalar
from rarecast._online.scorer import Prediction
from rarecast._tables.names import quoted

T = TypeVar("T")

MAX_BODY_BYTES = 8 * 2**20
MAX_RECORDS = 10_000
MAX_HISTORY = 50_000
MAX_NESTING = 32  # levels of lists and objects under a key that the model does not use

_FORM = (
    'Send {"records": [{"column": value, ...}]}, and optionally "reasons", "adverse" and "history".'
)
_LABELS_FORM = 'Send {"labels": [{"id": ID, "label": LABEL}]}, each optionally with a "time".'
_EVENTS_FORM = 'Send {"table": NAME, "records": [{"column": value, ...}]}.'
_SPLIT = "Split them into several requests"


class _Envelope(Struct, forbid_unknown_fields=True):
    """A request whose records are not decoded yet, so that they can be counted first."""

    records: list[Raw]
    reasons: Annotated[int, Meta(ge=0)] = 0
    adverse: bool = False
    history: list[Raw] | None = None


class _LabelsBody(Struct, forbid_unknown_fields=True):
    labels: list[SentLabel]


class _EventsBody(Struct, forbid_unknown_fields=True):
    table: str
    records: list[Raw]


class Reloaded(Struct):
    """The digests of the model that is now in use, and of any challenger."""

    model: str
    shadow: str | UnsetType = UNSET


class PredictResponse(Struct):
    """The model's digest, and a prediction for each record, in order."""

    model: str
    predictions: list[Prediction]


_ENVELOPE = msgspec.json.Decoder(_Envelope)
_RECORD = msgspec.json.Decoder(dict[str, Scalar])
_CELLS, _CELL = msgspec.json.Decoder(dict[str, Raw]), msgspec.json.Decoder(Scalar)
_STRING_OR_OTHER = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[^][{}"]++')  # anything but a bracket
_NOT_FINITE = re.compile(rb"NaN|Infinity")


def body_too_large() -> HTTPException:
    """Return the refusal of a body of over ``MAX_BODY_BYTES``."""
    limit = f"the limit of {MAX_BODY_BYTES // 2**20} MiB"
    return HTTPException(413, f"The body is larger than {limit}. Split it into several requests.")


def decode_request(body: bytes) -> Asked:
    """Decode the body of /predict, or raise the HTTPException that says what is wrong with it."""
    return _decoded(_asked, body, _FORM)


def decode_labels(body: bytes) -> list[SentLabel]:
    """Do the same for /labels."""
    labels = _decoded(lambda b: msgspec.json.decode(b, type=_LabelsBody), body, _LABELS_FORM).labels
    _check_count("labels", labels, MAX_RECORDS, _SPLIT)
    return labels


def decode_events(body: bytes) -> tuple[str, list[RawRecord]]:
    """Do the same for /events. Return the table's name and its rows."""
    return _decoded(_events, body, _EVENTS_FORM)


def _decoded(decode: Callable[[bytes], T], body: bytes, form: str) -> T:
    body = body.removeprefix(BOM_UTF8)
    try:
        return decode(body)
    except msgspec.ValidationError as error:
        raise HTTPException(422, f"The body: {str(error)[:200]}. {form}") from None
    except msgspec.DecodeError as error:
        raise HTTPException(400, _why_not_json(body, error, form)) from None
    except UnicodeDecodeError:  # from older releases of msgspec
        raise HTTPException(400, f"The body cannot be read (it is not UTF-8). {form}") from None
    except RecursionError:
        raise _too_deep("The body") from None


def _too_deep(place: str) -> HTTPException:
    message = (
        f"{place} is nested too deeply: the limit is {MAX_NESTING} levels under a record's key. "
        "Leave out the keys that the model does not use."
    )
    return HTTPException(422, message)


def _why_not_json(body: bytes, error: msgspec.DecodeError, form: str) -> str:
    byte = re.search(r"\(byte (\d+)\)", str(error))
    if not byte or not (word := _NOT_FINITE.match(body, int(byte[1]))):
        return f"The body cannot be read ({error}). {form}"
    return (
        f"{_place_of_constant(body) or f'The body, byte {byte[1]}'}: {word[0].decode()} is not "
        'valid JSON. Send null for a missing value, and "inf" or "-inf" for an infinite one.'
    )


def _place_of_constant(body: bytes) -> str | None:
    """Find the first cell that is NaN or Infinity, which Python's own parser accepts."""
    constant = object()
    try:
        fields = json.loads(body, parse_constant=lambda _: constant)
    except (ValueError, RecursionError):
        return None
    places = (
        f"{name}[{row}], column {quoted(key)}"
        for name, records in (fields.items() if isinstance(fields, dict) else ())
        if name in ("records", "history") and isinstance(records, list)
        for row, record in enumerate(records)
        if isinstance(record, dict)
        for key, cell in record.items()
        if cell is constant
    )
    return next(places, None)


def _check_count(name: str, rows: Sized, limit: int, remedy: str) -> None:
    if len(rows) > limit:
        message = f'"{name}" has {len(rows):,} rows, and the limit is {limit:,}. {remedy}.'
        raise HTTPException(413, message)


def _events(body: bytes) -> tuple[str, list[RawRecord]]:
    events = msgspec.json.decode(body, type=_EventsBody)
    _check_count("records", events.records, MAX_RECORDS, _SPLIT)
    return events.table, _records("records", events.records)


def _asked(body: bytes) -> Asked:
    asked = _ENVELOPE.decode(body)
    _check_count("records", asked.records, MAX_RECORDS, _SPLIT)
    remedy = "Send only the rows of the records' entities"
    _check_count("history", asked.history or (), MAX_HISTORY, remedy)
    if asked.adverse and not asked.reasons:
        raise HTTPException(422, '"adverse" ranks the reasons. Give their number as "reasons".')
    history = None if asked.history is None else _records("history", asked.history)
    return Asked(_records("records", asked.records), asked.reasons, asked.adverse, history)


def _records(name: str, encoded: list[Raw]) -> list[RawRecord]:
    records: list[RawRecord] = []
    for record in encoded:
        try:
            records.append(_RECORD.decode(record))
        except msgspec.ValidationError:
            records.append(_cell_by_cell(record, f"{name}[{len(records)}]"))
    return records


def _cell_by_cell(encoded: Raw, place: str) -> RawRecord:
    """Decode a record that holds lists or objects too, without building those nested values."""
    try:
        cells = _CELLS.decode(encoded)
    except msgspec.ValidationError:
        message = f'{place} is not an object. Write it as {{"column": value, ...}}.'
        raise HTTPException(422, message) from None
    record = dict[str, Scalar | NotScalar]()
    for key, cell in cells.items():
        try:
            record[key] = _CELL.decode(cell)
        except msgspec.ValidationError:
            if _is_too_deep(bytes(cell)):
                raise _too_deep(f"{place}, column {quoted(key)}") from None
            record[key] = NotScalar()
    return record


def _is_too_deep(value: bytes) -> bool:
    if value.count(b"[") + value.count(b"{") <= MAX_NESTING:
        return False
    steps = (1 if bracket in b"[{" else -1 for bracket in _STRING_OR_OTHER.sub(b"", value))
    return any(depth > MAX_NESTING for depth in accumulate(steps))
