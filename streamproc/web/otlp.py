"""`POST /v1/traces` and `POST /v1/logs`: OTLP over HTTP. The response uses the request's encoding."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import orjson
from google.protobuf.json_format import MessageToDict
from google.rpc import code_pb2
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest, ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from streamproc.core.limits import MAX_TRACE_BYTES
from streamproc.otlp.message_count_limit import MAX_MESSAGES, json_exceeds_message_limit, protobuf_exceeds_message_limit
from streamproc.otlp.requests import (
    ExportRequest,
    InvalidOtlpError,
    count_invalid_items,
    count_items,
    decode_request,
    remove_other_logs,
    split_request,
)
from streamproc.web.asgi_request import AsgiRequest, HttpError, HttpResponse
from streamproc.web.auth import Principal
from streamproc.web.publisher import Publisher

_PROTOBUF, _JSON = b"application/x-protobuf", b"application/json"
_REQUEST_TYPES: dict[str, type[ExportRequest]] = {
    "/v1/traces": ExportTraceServiceRequest,
    "/v1/logs": ExportLogsServiceRequest,
}
_RESPONSE_TYPES: dict[type, tuple[type, str]] = {
    ExportTraceServiceRequest: (ExportTraceServiceResponse, "spans"),
    ExportLogsServiceRequest: (ExportLogsServiceResponse, "log_records"),
}
_RPC_CODES = {401: code_pb2.UNAUTHENTICATED, 403: code_pb2.PERMISSION_DENIED, 503: code_pb2.UNAVAILABLE}
_MAX_INLINE_PARSE_BYTES = 256 * 1024


class OtlpIngest:
    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher
        self._parser_executor = ThreadPoolExecutor(1, "otlp-reader")  # bounds memory to one large request

    async def handle_post(self, request: AsgiRequest, principal: Principal) -> HttpResponse:
        media_type = request.media_type
        if media_type not in (_PROTOBUF, _JSON):
            raise HttpError(415, "Content-Type must be application/x-protobuf or application/json")
        body = await request.read_body()
        arguments = body, _REQUEST_TYPES[request.scope["path"]], media_type == _JSON
        if len(body) > _MAX_INLINE_PARSE_BYTES:
            parts, response = await asyncio.wrap_future(self._parser_executor.submit(_parse_request, *arguments))
        else:
            parts, response = _parse_request(*arguments)
        if parts:
            await self._publisher.publish_records("otlp-spans", [(part, None) for part in parts])
        if media_type == _JSON:
            return HttpResponse(200, orjson.dumps(MessageToDict(response)))
        return HttpResponse(200, response.SerializeToString(), _PROTOBUF)

    def build_error_response(self, request: AsgiRequest, error: HttpError) -> HttpResponse:
        status = Status(code=_RPC_CODES.get(error.status, code_pb2.INVALID_ARGUMENT), message=str(error))
        if request.media_type == _PROTOBUF:
            return HttpResponse(error.status, status.SerializeToString(), _PROTOBUF, error.headers)
        return HttpResponse(error.status, orjson.dumps(MessageToDict(status)), _JSON, error.headers)


def _parse_request(
    body: bytes, request_type: type[ExportRequest], is_json: bool
) -> tuple[list[bytes], ExportTraceServiceResponse | ExportLogsServiceResponse]:
    if json_exceeds_message_limit(body) if is_json else protobuf_exceeds_message_limit(body, request_type.DESCRIPTOR):
        raise HttpError(413, f"the request has more than {MAX_MESSAGES:,} spans, attributes and other messages")
    try:
        request = decode_request(body, request_type, is_json and bool(body))
        if isinstance(request, ExportLogsServiceRequest):
            remove_other_logs(request)
        parts = list(split_request(request, MAX_TRACE_BYTES)) if count_items(request) else []
    except InvalidOtlpError as error:
        raise HttpError(400, str(error)) from None
    valid_parts = [part for part in parts if len(part) <= MAX_TRACE_BYTES]
    rejected_counts = {
        "lack a 16-byte trace id or an 8-byte span id": count_invalid_items(request),
        f"exceed the limit of {MAX_TRACE_BYTES:,} bytes": len(parts) - len(valid_parts),
    }
    response_type, items = _RESPONSE_TYPES[request_type]
    if not any(rejected_counts.values()):
        return valid_parts, response_type()
    causes = (f"{count} {items.replace('_', ' ')} {reason}" for reason, count in rejected_counts.items() if count)
    rejection = {f"rejected_{items}": sum(rejected_counts.values()), "error_message": "; ".join(causes)}
    return valid_parts, response_type(partial_success=rejection)
