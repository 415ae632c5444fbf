"""The OpenAPI description: what FastAPI generates, plus the ingest routes that it does not serve."""

from functools import cache
from typing import Any, Literal

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from streamproc.core.contracts.decision import Decision
from streamproc.core.contracts.feedback import Feedback
from streamproc.core.contracts.trace import Trace
from streamproc.web.feedback import MAX_FEEDBACK_RECORDS
from streamproc.web.ingest import MAX_BATCH_RECORDS, MAX_WAIT_S


class Violation(BaseModel):
    path: str
    message: str


class Problem(BaseModel):
    error: str
    violations: list[Violation] = []


class Accepted(BaseModel):
    trace_id: str
    status: Literal["accepted"]
    decision: Decision | None = None
    """In a batch sent with `wait`; null if the wait timed out."""


class Rejected(Problem):
    status: Literal["rejected"]
    line: int


class BatchAnswer(BaseModel):
    accepted: int
    rejected: int
    results: list[Accepted | Rejected]


def _build_reference(model: type[BaseModel]) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{model.__name__}"}


def _build_json_response(description: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _build_records_body(model: type[BaseModel]) -> dict[str, Any]:
    record = _build_reference(model)
    return {
        "required": True,
        "content": {
            "application/json": {"schema": {"anyOf": [record, {"type": "array", "items": record}]}},
            "application/x-ndjson": {"schema": {"type": "string"}},
        },
    }


_ERROR_DESCRIPTIONS = {
    "400": "The request is not valid.",
    "401": "A token is required.",
    "403": "The token lacks the scope, or the Host or Origin is not allowed.",
    "413": "The body is too large, before or after decompression.",
    "415": "The encoding or the type of the body is not supported.",
    "503": "Kafka or the store is unavailable, or the queue is full. Retry after Retry-After seconds.",
}
_OTLP_CONTENT = {
    "application/json": {"schema": {"type": "object"}},
    "application/x-protobuf": {"schema": {"type": "string", "format": "binary"}},
}
_POST_TRACES = {
    "summary": "Submit traces",
    "description": f"One trace, or up to {MAX_BATCH_RECORDS:,} as an array or JSON Lines. Requires the ingest scope.",
    "operationId": "submit_traces",
    "parameters": [
        {
            "name": "wait",
            "in": "query",
            "description": "Seconds to wait for the decision. Requires the read scope too.",
            "schema": {"type": "number", "minimum": 0, "maximum": MAX_WAIT_S},
        }
    ],
    "requestBody": _build_records_body(Trace),
    "responses": {
        "200": _build_json_response("The decision, if it arrived within `wait`.", _build_reference(Decision)),
        "202": _build_json_response(
            "Kafka acknowledged every trace.", {"anyOf": [_build_reference(Accepted), _build_reference(BatchAnswer)]}
        ),
        "207": _build_json_response(
            "Kafka acknowledged the valid traces; the others were rejected.", _build_reference(BatchAnswer)
        ),
    },
}
_POST_FEEDBACK = {
    "summary": "Submit end users' feedback",
    "description": f"Up to {MAX_FEEDBACK_RECORDS:,} records, as JSON or JSON Lines. Requires the ingest scope.",
    "operationId": "submit_feedback",
    "requestBody": _build_records_body(Feedback),
    "responses": {
        "202": _build_json_response("Kafka acknowledged every record.", _build_reference(BatchAnswer)),
        "207": _build_json_response(
            "Kafka acknowledged the valid records; the others were rejected.", _build_reference(BatchAnswer)
        ),
    },
}
_POST_SPANS = {
    "summary": "Submit OpenTelemetry spans",
    "description": "OTLP/HTTP: an ExportTraceServiceRequest. Requires the ingest scope.",
    "operationId": "submit_spans",
    "requestBody": {"content": _OTLP_CONTENT},
    "responses": {
        "200": {
            "description": "An OTLP export response. Kafka acknowledged the request.",
            "content": _OTLP_CONTENT,
        },
        **{
            code: {"description": f"A google.rpc.Status. {text}", "content": _OTLP_CONTENT}
            for code, text in _ERROR_DESCRIPTIONS.items()
        },
    },
}
_POST_LOGS = _POST_SPANS | {
    "summary": "Submit OpenTelemetry log records",
    "description": "OTLP/HTTP: an ExportLogsServiceRequest. Only GenAI events are kept. Requires the ingest scope.",
    "operationId": "submit_logs",
}


def extend_openapi(app: FastAPI) -> None:
    generate_document = app.openapi

    @cache
    def build_document() -> dict[str, Any]:
        document = generate_document()
        ingest_paths = {
            "/traces": {"post": _POST_TRACES.copy()},
            "/feedback": {"post": _POST_FEEDBACK.copy()},
            "/v1/traces": {"post": _POST_SPANS.copy()},
            "/v1/logs": {"post": _POST_LOGS.copy()},
        }
        document["paths"] = ingest_paths | document["paths"]
        error_responses = {
            code: _build_json_response(text, _build_reference(Problem)) for code, text in _ERROR_DESCRIPTIONS.items()
        }
        for operations in document["paths"].values():
            for operation in operations.values():
                operation["responses"] = error_responses | operation["responses"]
                operation["responses"].pop("422", None)  # returned as 400
        _, ingest_schemas = models_json_schema(
            [(model, "validation") for model in (Trace, Feedback, Problem, BatchAnswer)],
            ref_template="#/components/schemas/{model}",
        )
        components = document.setdefault("components", {})
        components["schemas"] = ingest_schemas["$defs"] | components.get("schemas", {})
        components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}, {}]
        return document

    app.openapi = build_document  # type: ignore[method-assign]
