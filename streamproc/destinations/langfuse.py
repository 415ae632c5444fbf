"""Scores for Langfuse, to `POST /api/public/scores`: as a list, or singly to a server older than 4.59."""

import base64
import re
from collections.abc import Mapping, Sequence
from typing import Any

import orjson
from xxhash import xxh3_128_hexdigest

from streamproc.destinations.destination import JSON_HEADERS, Destination
from streamproc.destinations.scores import Score
from streamproc.http.sync_client import EndpointResponse

_ENVIRONMENT = re.compile(r"(?!langfuse)[a-z0-9_-]{1,40}")  # Langfuse rejects a score with any other


class Langfuse(Destination):
    name = "langfuse"
    trace_id_format = "any string"

    def build_url(self) -> str:
        return self.require_setting(self.settings.langfuse_url, "LANGFUSE_BASE_URL").rstrip("/") + "/api/public/scores"

    def build_headers(self) -> Mapping[str, str]:
        public_key = self.require_setting(self.settings.langfuse_public_key, "LANGFUSE_PUBLIC_KEY")
        secret_key = self.require_setting(self.settings.langfuse_secret_key, "LANGFUSE_SECRET_KEY").get_secret_value()
        return JSON_HEADERS | {
            "authorization": "Basic " + base64.b64encode(f"{public_key}:{secret_key}".encode()).decode()
        }

    def format_trace_id(self, score: Score) -> str | None:
        return score.trace_id

    def encode_scores(self, scores: Sequence[Score]) -> bytes:
        return orjson.dumps([_build_entry(score) for score in scores])

    def send_scores(self, scores: Sequence[Score]) -> EndpointResponse:
        if self.accepts_lists:
            response = super().send_scores(scores)
            if response.status != 400 or len(scores) > 1:
                return response
        entry = _build_entry(scores[0])
        del entry["timestamp"]  # added together with lists
        response = self._endpoint.send_request(orjson.dumps(entry))
        self.accepts_lists &= response.is_rejected
        return response

    def count_rejected(self, response: EndpointResponse) -> int:
        rejected = response.parse_json().get("rejected")
        return max(0, rejected) if type(rejected) is int else 0


def _build_entry(score: Score) -> dict[str, Any]:
    entry = {
        "id": xxh3_128_hexdigest(orjson.dumps([score.trace_id, score.span_id, score.name, score.judge_id])),
        "traceId": score.trace_id,
        "name": score.name,
        "dataType": "CATEGORICAL" if score.is_verdict else "NUMERIC",
        "value": score.label if score.is_verdict else score.value,
        "comment": score.explanation,
        "metadata": score.metadata | ({"label": score.label} if score.label else {}),
        "timestamp": score.time.isoformat(),
    }
    if _ENVIRONMENT.fullmatch(environment := score.environment.lower()):
        entry["environment"] = environment
    return entry | {"observationId": score.span_id} if score.span_id else entry
