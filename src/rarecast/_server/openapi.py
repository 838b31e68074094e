"""The OpenAPI description of the service, with one model's columns and none of their values."""

from typing import Any

from msgspec.json import schema_components

from rarecast import __version__
from rarecast._core.column import Column
from rarecast._online.deployment import Deployment
from rarecast._online.feedback import Ranking, Receipt, SentLabel
from rarecast._online.records import RecordReader
from rarecast._online.scorer import OnlineScorer
from rarecast._server.messages import (
    MAX_BODY_BYTES,
    MAX_HISTORY,
    MAX_RECORDS,
    PredictResponse,
    Reloaded,
)

Json = dict[str, Any]

_STRING = {"type": "string"}
_OPTIONAL_STRING = {"type": ["string", "null"]}
_KINDS: dict[str, Json] = {
    "number": {"type": ["number", "boolean", "null"], "description": "A number; true is 1."},
    "category": _OPTIONAL_STRING | {"description": "A category. Case and padding are ignored."},
    "text": _OPTIONAL_STRING | {"description": "Free text."},
    "date": _OPTIONAL_STRING | {"description": "A date.", "examples": ["2025-01-31 14:30:00"]},
    "time": _OPTIONAL_STRING | {"description": "A time of day.", "examples": ["14:30"]},
}
_LABEL_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}
_REFERENCE = "#/components/schemas/{name}"
_WHEN_NULL = {
    "probability": "Null if the record cannot be scored. Its warnings say why.",
    "prediction": "Null if the probability is, or if the threshold rule cannot decide.",
    "rate": "The expected events for each unit of exposure. Null if the probability is.",
    "action": "The action of least expected cost. Null if the prediction is.",
    "reasons": "Null with no probability, and with adverse where fewer raise the risk.",
}
_ERRORS = {
    "400": "The body is not JSON.",
    "408": "The request did not arrive in time.",
    "413": f"The body has over {MAX_BODY_BYTES:,} bytes, or too many records.",
    "415": "The body is compressed.",
    "422": "The request or one of its records cannot be used.",
}
_OF_STORES = {
    "409": "A row has the id of an earlier one, and other values.",
    "503": "The store cannot be used just now. It is safe to send the request again.",
}


def describe_service(scorer: OnlineScorer, deployment: Deployment, needs_token: bool) -> Json:
    """Return the OpenAPI document."""
    guarded = {"401": _response("The bearer token is missing or wrong.", "Error")}
    guarded = guarded if needs_token else {}
    causes = _ERRORS | (_OF_STORES if deployment.store else {})
    errors = {status: _response(text, "Error") for status, text in causes.items()} | guarded

    def operation(name: str, request: str | None, answer: str, response: str) -> Json:
        body = {"requestBody": {"required": True, "content": _content(request)}} if request else {}
        responses = {"200": _response(answer, response)} | errors
        return {"operationId": name, **body, "responses": responses}

    period = {"name": "period", "in": "query", "schema": _STRING}
    queue = operation("queue", None, "The period's leading records.", "Ranking")
    of_stores = {
        "/labels": {"post": operation("labels", "Labels", "They are stored.", "Receipt")},
        "/events": {"post": operation("events", "Events", "They are stored.", "Receipt")},
        "/queue": {"get": queue | {"parameters": [period]}},
    }
    text = {"description": "Prometheus' text format.", "content": {"text/plain": {}}}
    this = {"description": "This document.", "content": {"application/json": {}}}
    health = {"security": [], "responses": {"200": _response("The service is ready.", "Health")}}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "rarecast scoring service",
            "version": __version__,
            "description": f"Scores records with the model {deployment.served.digest}.",
        },
        "paths": {
            "/predict": {"post": operation("predict", "Request", "The predictions.", "Response")},
            **(of_stores if deployment.store else {}),
            "/reload": {"post": operation("reload", None, "The new model is in use.", "Reloaded")},
            "/health": {"get": {"operationId": "health"} | health},
            "/metrics": {"get": {"operationId": "metrics", "responses": {"200": text} | guarded}},
            "/openapi.json": {
                "get": {"operationId": "openapi", "responses": {"200": this} | guarded}
            },
        },
        "security": [{"bearer": []}] if needs_token else [],
        "components": {
            "schemas": _request_schemas(scorer, deployment) | _response_schemas(scorer, deployment),
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
        },
    }


def _request_schemas(scorer: OnlineScorer, deployment: Deployment) -> Json:
    fields = {
        "records": _list_of("Record") | {"maxItems": MAX_RECORDS},
        "reasons": {"type": "integer", "minimum": 0, "default": 0},
        "adverse": {"type": "boolean", "default": False},
    }
    schemas = {"Record": _record(scorer, scorer.reader)}
    if scorer.history_reader:
        fields["history"] = _list_of("HistoryRecord") | {"maxItems": MAX_HISTORY}
        schemas["HistoryRecord"] = _record(scorer, scorer.history_reader)
    request = _object(fields) | {"required": ["records"], "additionalProperties": False}
    if deployment.id:
        schemas["Record"]["properties"].setdefault(deployment.id, {"type": ["string", "integer"]})
        schemas["Record"]["required"] = [
            *dict.fromkeys([*schemas["Record"]["required"], deployment.id])
        ]
    if deployment.store:
        limit = {"maxItems": MAX_RECORDS}
        rows = {"type": "array", "items": {"type": "object"}} | limit
        schemas["Labels"] = _object({"labels": _list_of("SentLabel") | limit})
        schemas["Events"] = _object({"table": _STRING, "records": rows})
    return {"Request": request} | schemas


def _record(scorer: OnlineScorer, reader: RecordReader) -> Json:
    reader = scorer.as_sent(reader)
    return _object({column.name: _column(scorer, column) for column in reader.columns}) | {
        "required": [
            column.name for column in reader.columns if column.name not in reader.optional
        ],
        "description": "Other keys do not affect the score.",
    }


def _column(scorer: OnlineScorer, column: Column) -> Json:
    model = scorer.model
    if model.history and column == model.history.target:
        return _labels(scorer, None) | {"description": "The label; null until it is known."}
    if column.name in model.decision.parsed.cost_columns:
        return {"type": ["number", "null"], "description": "A number for the rule's costs."}
    levels = next(
        (feature.levels for feature in model.schema.inputs if feature.column == column), ()
    )
    if {"true", "false"}.intersection(levels):
        return _KINDS[column.kind] | {"type": ["string", "boolean", "null"]}
    if column.epoch:
        return _KINDS["date"] | {"type": ["string", "number", "null"]}
    if column.zones:
        return _KINDS["date"] | {"examples": ["2025-01-31T14:30:00Z"]}
    return _KINDS[column.kind] | ({"type": ["string", "integer", "null"]} if column.unit else {})


def _labels(scorer: OnlineScorer, *others: None) -> Json:
    labels = [scorer.model.classes.negative, scorer.model.classes.positive, *others]
    types = list(dict.fromkeys(_LABEL_TYPES.get(type(label), "null") for label in labels))
    return {"type": types if types[1:] else types[0], "enum": labels}


def _response_schemas(scorer: OnlineScorer, deployment: Deployment) -> Json:
    """Describe the classes that the service encodes, and add what depends on the model."""
    of_stores = [Receipt, Ranking, SentLabel] if deployment.store else []
    _, schemas = schema_components([PredictResponse, Reloaded, *of_stores], ref_template=_REFERENCE)
    for name, class_name in (("Response", "PredictResponse"), ("Warning", "RecordWarning")):
        schemas[name] = schemas.pop(class_name) | {"title": name}
    fields = schemas["Prediction"]["properties"]
    fields["probability"] |= {"minimum": 0, "maximum": 1}
    fields["prediction"] = _labels(scorer, None)
    actions = scorer.model.decision.parsed.actions
    fields["action"] = _OPTIONAL_STRING | {"enum": [*actions, None]}
    fields["warnings"] = _list_of("Warning")
    fields["rank"]["minimum"] = 1
    for name, description in _WHEN_NULL.items():
        fields[name]["description"] = description
    optional = {"rank": scorer.model.decision.competes, "action": actions, "id": deployment.store}
    optional |= {"rate": scorer.model.exposure, "audited": deployment.audit is not None}
    for name, is_given in optional.items():
        if is_given:
            schemas["Prediction"]["required"].append(name)
        else:
            del fields[name]
    return schemas | {"Health": _object({"status": _STRING}), "Error": _object({"error": _STRING})}


def _object(properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _reference(name: str) -> Json:
    return {"$ref": _REFERENCE.format(name=name)}


def _list_of(name: str) -> Json:
    return {"type": "array", "items": _reference(name)}


def _content(name: str) -> Json:
    return {"application/json": {"schema": _reference(name)}}


def _response(description: str, name: str) -> Json:
    return {"description": description, "content": _content(name)}
