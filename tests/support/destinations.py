"""One loopback server that emulates an OTLP receiver, Langfuse, Phoenix and Opik.

It validates requests against the types of langfuse 5.4, arize-phoenix 23.5 and opik 2.2, and rejects unknown fields.
"""

import base64
from collections import defaultdict
from typing import Annotated, Literal

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from pydantic import UUID7, AwareDatetime, BaseModel, Field, TypeAdapter, ValidationError

from tests.support.loopback_server import LoopbackServer, Response


class StrictModel(BaseModel, extra="forbid", strict=True):
    name: Annotated[str, Field(min_length=1)]


class LangfuseV416Score(StrictModel):
    """Version 4.16 takes one score in a request, without a timestamp."""

    id: str
    trace_id: str = Field(alias="traceId")
    observation_id: str | None = Field(None, alias="observationId")
    data_type: Literal["NUMERIC", "CATEGORICAL"] = Field(alias="dataType")
    value: float | str
    comment: str
    metadata: dict
    environment: Annotated[str, Field(pattern="^[a-z0-9_-]{1,40}$")] = "default"

    def model_post_init(self, _):
        assert isinstance(self.value, str) == (self.data_type == "CATEGORICAL")
        assert not self.environment.startswith("langfuse")


class LangfuseScore(LangfuseV416Score):
    timestamp: AwareDatetime


class PhoenixAnnotation(StrictModel):
    trace_id: Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
    annotator_kind: Literal["LLM", "CODE", "HUMAN"]
    result: dict[Literal["label", "score", "explanation"], str | float]
    identifier: str
    metadata: dict


class OpikScore(StrictModel):
    id: UUID7
    project_name: str
    value: float
    category_name: str | None
    reason: str | None
    source: Literal["sdk"]


def _parse_events(body):
    (resource,) = ExportLogsServiceRequest.FromString(body).resource_logs
    return [
        {"event": record.event_name, "trace_id": record.trace_id.hex(), "span_id": record.span_id.hex()}
        | {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in record.attributes}
        for record in resource.scope_logs[0].log_records
    ]


def _build_parser(model, wrapper_key=None):
    adapter = TypeAdapter(dict[Literal[wrapper_key], list[model]] if wrapper_key else list[model])

    def parse_body(body):
        document = adapter.dump_python(adapter.validate_json(body), mode="json")
        return document[wrapper_key] if wrapper_key else document

    return parse_body


def _parse_single_score(body):
    return [LangfuseV416Score.model_validate_json(body).model_dump(mode="json")]


_BASIC = "Basic " + base64.b64encode(b"pk:sk").decode()
_JSON, _PROTOBUF = "application/json", "application/x-protobuf"
_ROUTES = {
    "POST /v1/logs": ("otlp", _parse_events, 200, {"authorization": "Bearer o=k", "content-type": _PROTOBUF}),
    "POST /api/public/scores": (
        "langfuse",
        _build_parser(LangfuseScore),
        202,
        {"authorization": _BASIC, "content-type": _JSON},
    ),
    "POST /v1/trace_annotations": (
        "phoenix",
        _build_parser(PhoenixAnnotation, "data"),
        200,
        {"authorization": "Bearer px", "content-type": _JSON},
    ),
    "PUT /api/v1/private/traces/feedback-scores": (
        "opik",
        _build_parser(OpikScore, "scores"),
        204,
        {"authorization": "op", "comet-workspace": "team", "content-type": _JSON},
    ),
}


class Destinations(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.received = defaultdict(list)
        self.is_langfuse_v416 = False
        self.overrides = {}
        """By destination, a function from a request's body to a `Response`, or to None for the default response."""

    @property
    def env(self):
        return {
            "OTEL_EXPORTER_OTLP_ENDPOINT": self.url,
            "OTEL_EXPORTER_OTLP_HEADERS": "Authorization=Bearer%20o=k, x-other=1",
            "LANGFUSE_BASE_URL": f"{self.url}/",
            "LANGFUSE_PUBLIC_KEY": "pk",
            "LANGFUSE_SECRET_KEY": "sk",
            "PHOENIX_ENDPOINT": self.url,
            "PHOENIX_API_KEY": "px",
            "OPIK_URL_OVERRIDE": f"{self.url}/api",
            "OPIK_API_KEY": "op",
            "OPIK_WORKSPACE": "team",
        }

    def handle(self, request, send):
        send(self._build_response(request))

    def _build_response(self, request):
        if not (route := _ROUTES.get(f"{request.method} {request.path}")):
            return Response(404, {})
        name, parse_body, status, headers = route
        if name == "langfuse" and self.is_langfuse_v416:
            parse_body, status = _parse_single_score, 200
        if name in self.overrides and (response := self.overrides[name](request.body)):
            return response
        if not headers.items() <= request.headers.items():
            return Response(401, {})
        if len(request.body) > 1_000_000:
            return Response(413, {})
        try:
            self.received[name] += parse_body(request.body)
        except ValidationError as error:
            return Response(400, {"message": str(error)})
        return Response(status, b"")
