"""The JSON of requests and responses, and the limits on a request."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct
from starlette.exceptions import HTTPException

from rarecast._scoring.online import Prediction
from rarecast._scoring.records import RawRecord, Scalar
from rarecast._tables.names import quoted

MAX_BODY_BYTES = 8 * 2**20
MAX_RECORDS = 10_000
MAX_HISTORY = 50_000

_FORM = 'Send {"records": [{"column": value, ...}]}, and optionally "reasons" and "history".'


class _Envelope(Struct, forbid_unknown_fields=True):
    """A request whose records are not decoded yet, so that they can be counted first."""

    records: list[Raw]
    reasons: Annotated[int, Meta(ge=0)] = 0
    adverse: bool = False
    history: list[Raw] | None = None


class PredictRequest(Struct):
    """What a client asks for."""

    records: list[RawRecord]
    reasons: int
    history: list[RawRecord] | None


class PredictResponse(Struct):
    """The model's digest, and a prediction for each record, in order."""

    model: str
    predictions: list[Prediction]


_ENVELOPE = msgspec.json.Decoder(_Envelope)
_RECORD = msgspec.json.Decoder(dict[str, Scalar])
_CELLS, _CELL = msgspec.json.Decoder(dict[str, Raw]), msgspec.json.Decoder(Scalar)


def body_too_large() -> HTTPException:
    """Return the refusal of a body of over ``MAX_BODY_BYTES``."""
    limit = f"the limit of {MAX_BODY_BYTES // 2**20} MiB"
    return HTTPException(413, f"The body is larger than {limit}. Split it into several requests.")


def decode_request(body: bytes) -> PredictRequest:
    """Decode a body, or raise the HTTPException that says what is wrong with it."""
    try:
        return _decode(body)
    except msgspec.ValidationError as error:
        raise HTTPException(422, f"The body: {str(error)[:200]}. {_FORM}") from None
    except msgspec.DecodeError as error:
        raise HTTPException(400, f"The body cannot be read ({error}). {_FORM}") from None
    except RecursionError:
        message = f"The body is nested too deeply: a record holds only single values. {_FORM}"
        raise HTTPException(422, message) from None


def _decode(body: bytes) -> PredictRequest:
    asked = _ENVELOPE.decode(body)
    if asked.adverse:
        message = (
            '"adverse" is true, which this release does not offer. Leave it out, or send false.'
        )
        raise HTTPException(422, message)
    for name, records, limit, remedy in (
        ("records", asked.records, MAX_RECORDS, "Split them into several requests"),
        (
            "history",
            asked.history or (),
            MAX_HISTORY,
            "Send only the rows of the records' entities",
        ),
    ):
        if len(records) > limit:
            message = f'"{name}" has {len(records):,} rows, and the limit is {limit:,}. {remedy}.'
            raise HTTPException(413, message)
    history = None if asked.history is None else _records("history", asked.history)
    return PredictRequest(_records("records", asked.records), asked.reasons, history)


def _records(name: str, encoded: list[Raw]) -> list[RawRecord]:
    records: list[RawRecord] = []
    for each in encoded:
        try:
            records.append(_RECORD.decode(each))
        except msgspec.ValidationError:
            raise HTTPException(422, f"{name}[{len(records)}]{_fault(each)}") from None
    return records


def _fault(record: Raw) -> str:
    """Find the column that a record was refused for, which msgspec does not name."""
    if not _accepts(_CELLS, record):
        return ' is not an object. Write it as {"column": value, ...}.'
    cells = _CELLS.decode(record)
    name = next((name for name, cell in cells.items() if not _accepts(_CELL, cell)), None)
    return (
        f"{'' if name is None else f', column {quoted(name)}'}: a value is a list, an object or a "
        "number out of range. Give one number, string or boolean, or null."
    )


def _accepts(decoder: msgspec.json.Decoder[Any], encoded: Raw) -> bool:
    try:
        decoder.decode(encoded)
    except msgspec.ValidationError:
        return False
    return True
