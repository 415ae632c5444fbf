"""`POST /traces`: one trace, an array of them, or JSON Lines."""

import asyncio
import codecs
import io
import re
from typing import Any, NamedTuple
from urllib.parse import parse_qs

import orjson

from streamproc.common.json_framing import split_json_records
from streamproc.core.contracts.records import get_partition_key
from streamproc.core.limits import MAX_TRACE_BYTES
from streamproc.core.validation.trace_parser import InvalidTrace, parse_trace
from streamproc.metrics.ingest import HTTP_TRACES
from streamproc.web.asgi_request import AsgiRequest, HttpError, HttpResponse
from streamproc.web.auth import Principal
from streamproc.web.decision_feed import DecisionFeed
from streamproc.web.publisher import Publisher

MAX_BATCH_RECORDS = 20_000
MAX_WAIT_S = 60

_JSON_LINES_MEDIA_TYPES = (
    b"application/x-ndjson",
    b"application/jsonl",
    b"application/x-jsonlines",
    b"application/jsonlines",
)
_ARRAY = re.compile(b"(?:" + codecs.BOM_UTF8 + rb")?\s*\[")
_SECOND_RECORD = re.compile(rb"[\r\n]\{")
_RECORDS_PER_YIELD = 250
# The memory of a record of a batch, beyond its copy of the bytes: its result, and the future of its decision.
_RECORD_BYTES, _WAITING_RECORD_BYTES = 800, 2000
# Each record can have 100 violations, so an unlimited response could be far larger than its request.
_MAX_DETAILED_REJECTIONS = 1000
_ACCEPTED, _REJECTED = HTTP_TRACES.labels("accepted"), HTTP_TRACES.labels("rejected")


class ValidatedTrace(NamedTuple):
    body: bytes
    trace_id: str
    decision_key: str
    content_hash: str


class TraceIngest:
    def __init__(self, publisher: Publisher, feed: DecisionFeed) -> None:
        self._publish = publisher.publish_records
        self._feed = feed

    async def handle_post(self, request: AsgiRequest, principal: Principal) -> HttpResponse:
        wait_s = _parse_wait_seconds(request.scope["query_string"], principal) if request.scope["query_string"] else 0
        body = await request.read_body()
        if _ARRAY.match(body) or request.headers.get(b"content-type", b"").startswith(_JSON_LINES_MEDIA_TYPES):
            return await self._handle_batch(request, body, wait_s)
        try:
            trace, content_hash, value = parse_trace(body)
        except InvalidTrace as error:
            if error.reason in ("not_json", "too_large", "too_deep") and _SECOND_RECORD.search(body):
                return await self._handle_batch(request, body, wait_s)
            _REJECTED.inc()
            return HttpResponse(413 if error.reason == "too_large" else 400, orjson.dumps(_build_rejection(error)))
        trace_id, decision = trace["trace_id"], None
        decision_key = get_partition_key(trace) if wait_s else ""
        del trace  # parsed, it can take 40 times the bytes that count against the limit on buffered requests
        if wait_s:
            (decision,) = await self._publish_and_await_decisions(
                [ValidatedTrace(value, trace_id, decision_key, content_hash)], wait_s
            )
        else:
            await self._publish("raw-traces", ((value, trace_id),))
        _ACCEPTED.inc()
        if decision:
            return HttpResponse(200, decision)
        return HttpResponse(202, orjson.dumps({"trace_id": trace_id, "status": "accepted"}))

    def build_error_response(self, request: AsgiRequest, error: HttpError) -> HttpResponse:
        return error.to_response()

    async def _handle_batch(self, request: AsgiRequest, body: bytes, wait_s: float) -> HttpResponse:
        valid_traces, results = await _parse_batch(request, body, _WAITING_RECORD_BYTES if wait_s else _RECORD_BYTES)
        if not results and not _ARRAY.match(body):
            raise HttpError(400, "the body is empty")
        if valid_traces and wait_s:
            accepted = (result for result in results if result["status"] == "accepted")
            for result, decision in zip(
                accepted, await self._publish_and_await_decisions(valid_traces, wait_s), strict=True
            ):
                result["decision"] = decision and orjson.Fragment(decision)
        elif valid_traces:
            await self._publish("raw-traces", [(trace.body, trace.trace_id) for trace in valid_traces])
        rejected_count = len(results) - len(valid_traces)
        _ACCEPTED.inc(len(valid_traces))
        _REJECTED.inc(rejected_count)
        summary = {"accepted": len(valid_traces), "rejected": rejected_count, "results": results}
        if rejected_count and not valid_traces:
            return HttpResponse(
                400, orjson.dumps({"error": f"every record was rejected: {results[0]['error']}", **summary})
            )
        return HttpResponse(207 if rejected_count else 202, orjson.dumps(summary))

    async def _publish_and_await_decisions(self, traces: list[ValidatedTrace], wait_s: float) -> list[bytes | None]:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + wait_s
        async with self._feed.watch_decisions(
            [(trace.decision_key, trace.content_hash) for trace in traces]
        ) as decisions:
            await self._publish("raw-traces", [(trace.body, trace.trace_id) for trace in traces])
            await asyncio.wait(decisions, timeout=max(0, deadline - loop.time()))
            return [decision.result() if decision.done() else None for decision in decisions]


def _parse_wait_seconds(query: bytes, principal: Principal) -> float:
    try:
        wait_s = float(parse_qs(query.decode("latin-1"), keep_blank_values=True).get("wait", ["0"])[-1])
    except ValueError:
        wait_s = -1
    if not 0 <= wait_s <= MAX_WAIT_S:
        raise HttpError(400, f"wait must be a number of seconds from 0 to {MAX_WAIT_S}")
    if wait_s:
        principal.require_scope("read")
    return wait_s


async def _parse_batch(
    request: AsgiRequest, body: bytes, overhead_bytes: int
) -> tuple[list[ValidatedTrace], list[dict[str, Any]]]:
    valid_traces: list[ValidatedTrace] = []
    results: list[dict[str, Any]] = []
    # Each trace has this key. Reserving first refuses a request before any work, and not halfway through it.
    reserved_count = min(body.count(b'"prompt_version"'), MAX_BATCH_RECORDS)
    request.reserve_bytes(len(body) + reserved_count * overhead_bytes)
    for record_count, (line, record) in enumerate(split_json_records(io.BytesIO(body), MAX_TRACE_BYTES), start=1):
        if record_count > MAX_BATCH_RECORDS:
            raise HttpError(413, f"the body has more than {MAX_BATCH_RECORDS:,} records; none was accepted")
        if record_count > reserved_count:
            request.reserve_bytes(overhead_bytes)
        if not record_count % _RECORDS_PER_YIELD:
            await asyncio.sleep(0)  # yield to other requests
        if isinstance(record, str):
            results.append({"status": "rejected", "line": line, "error": record})
            continue
        try:
            trace, content_hash, value = parse_trace(record)
        except InvalidTrace as error:
            results.append({"status": "rejected", "line": line, **_build_rejection(error)})
            if record_count - len(valid_traces) > _MAX_DETAILED_REJECTIONS:
                del results[-1]["violations"]
            await asyncio.sleep(0)  # listing violations is slow
            continue
        valid_traces.append(ValidatedTrace(value, trace["trace_id"], get_partition_key(trace), content_hash))
        results.append({"trace_id": trace["trace_id"], "status": "accepted"})
        del trace  # before the next is parsed, or other requests run
    return valid_traces, results


def _build_rejection(error: InvalidTrace) -> dict[str, Any]:
    return {
        "error": "schema validation failed" if error.reason == "schema" else str(error),
        "violations": [violation._asdict() for violation in error.violations],
    }
