"""`POST /feedback`: one record, an array of them, or JSON Lines."""

import asyncio
import io
from typing import Any

import orjson

from streamproc.common.json_framing import split_json_records
from streamproc.core.validation.feedback_parser import MAX_FEEDBACK_BYTES, parse_feedback
from streamproc.core.validation.record_reader import InvalidRecordError
from streamproc.metrics.ingest import HTTP_FEEDBACK
from streamproc.web.asgi_request import AsgiRequest, HttpError, HttpResponse
from streamproc.web.auth import Principal
from streamproc.web.publisher import Publisher

MAX_FEEDBACK_RECORDS = 20_000

_MAX_BODY_BYTES = 1024 * 1024
_RECORD_OVERHEAD_BYTES = 800
_RECORDS_PER_YIELD = 250


class FeedbackIngest:
    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher

    async def handle_post(self, request: AsgiRequest, principal: Principal) -> HttpResponse:
        body = await request.read_body(_MAX_BODY_BYTES)
        records: list[tuple[bytes, str]] = []
        results: list[dict[str, Any]] = []
        for record_count, (line, record) in enumerate(split_json_records(io.BytesIO(body), MAX_FEEDBACK_BYTES), 1):
            if record_count > MAX_FEEDBACK_RECORDS:
                raise HttpError(413, f"the body has more than {MAX_FEEDBACK_RECORDS:,} records; none was accepted")
            request.reserve_bytes(_RECORD_OVERHEAD_BYTES)
            if not record_count % _RECORDS_PER_YIELD:
                await asyncio.sleep(0)  # yield to other requests
            try:
                if isinstance(record, str):
                    raise InvalidRecordError(record)
                trace_id = parse_feedback(record).trace_id
            except InvalidRecordError as error:
                results.append({"status": "rejected", "line": line, "error": str(error)})
            else:
                records.append((record, trace_id))
                results.append({"trace_id": trace_id, "status": "accepted"})
        if not results:
            raise HttpError(400, "the body has no feedback")
        if records:
            await self._publisher.publish_records("feedback", records)
        rejected_count = len(results) - len(records)
        HTTP_FEEDBACK.labels("accepted").inc(len(records))
        HTTP_FEEDBACK.labels("rejected").inc(rejected_count)
        summary = {"accepted": len(records), "rejected": rejected_count, "results": results}
        if not records:
            return HttpResponse(400, orjson.dumps({"error": results[0]["error"], **summary}))
        return HttpResponse(207 if rejected_count else 202, orjson.dumps(summary))

    def build_error_response(self, request: AsgiRequest, error: HttpError) -> HttpResponse:
        return error.to_response()
